// The operators and functions of expressions, on sizes where possible and otherwise on tensors.
#include "server/compiler/library/environment.h"

#include "server/compiler/operators/formulas.h"
#include "server/compiler/primitives/evaluate.h"

// The operations of Python's that no primitive is.
enum { FLOOR_DIVIDE = OP_COUNT, MODULO };

static const struct infix {
    const char *name;
    int operation;
    bool swaps, negates;
} infixes[] = {
    {"+", OP_ADD},
    {"-", OP_SUBTRACT},
    {"*", OP_MULTIPLY},
    {"/", OP_DIVIDE},
    {"//", FLOOR_DIVIDE},
    {"%", MODULO},
    {"min", OP_MINIMUM},
    {"max", OP_MAXIMUM},
    {"pow", OP_POWER},
    {"<", OP_LESS},
    {">", OP_LESS, .swaps = true},
    {"<=", OP_LESS_EQUAL},
    {">=", OP_LESS_EQUAL, .swaps = true},
    {"==", OP_EQUAL},
    {"!=", OP_EQUAL, .negates = true},
    {"and", OP_AND},
    {"or", OP_OR},
};

struct size_calculation {
    int operation;
    const struct expr *x, *y, *result;
};

static const struct expr *calculated_size(int operation, const struct expr *x,
                                          const struct expr *y) {
    switch (operation) {
    case OP_ADD: return expr_add(x, y);
    case OP_SUBTRACT: return expr_sub(x, y);
    case OP_MULTIPLY: return expr_mul(x, y);
    case FLOOR_DIVIDE: return y->low >= 0 ? expr_div(x, y) : NULL;
    case MODULO: return y->low >= 0 ? expr_mod(x, y) : NULL;
    case OP_AND:
    case OP_MINIMUM: return expr_min(x, y);
    case OP_OR:
    case OP_MAXIMUM: return expr_max(x, y);
    case OP_LESS: return expr_plus(expr_sub(y, x), -1);
    case OP_LESS_EQUAL: return expr_sub(y, x);
    default: return sameness(x, y);
    }
}

static void calculate_size(void *argument) {
    struct size_calculation *calculation = argument;
    calculation->result = calculated_size(calculation->operation, calculation->x, calculation->y);
}

// Null if the result is no size, or one too large or too long to follow.
static const struct expr *try_size(struct environment *e, int operation, struct datum x,
                                   struct datum y) {
    struct size_calculation calculation = {operation, x.size, y.size};
    bool divides = operation == FLOOR_DIVIDE || operation == MODULO;
    if (!x.size || !y.size || (divides && y.tensor && y.size->low <= 0) ||
        ((x.tensor || y.tensor) && !(is_followed(x.size) && is_followed(y.size))))
        return NULL;
    context_catch_refusal(e->context, calculate_size, &calculation);
    const struct expr *size = calculation.result;
    bool may_wrap = size && !x.tensor && !y.tensor && size->has_variables &&
                    (size->low == INT64_MIN || size->high == INT64_MAX);
    return may_wrap ? NULL : size;
}

// The primitives round a quotient towards zero, which is one too many where the signs differ.
static struct value *divide_down(struct builder *b, int operation, struct value *x,
                                 struct value *y) {
    struct value *nothing = zero(b, x->dtype), *rest = binary(b, OP_REMAINDER, x, y);
    struct value *is_inexact = unary(b, OP_NOT, equal(b, rest, nothing));
    struct value *differs = binary(b, OP_XOR, less(b, rest, nothing), less(b, y, nothing));
    struct value *is_over = binary(b, OP_AND, is_inexact, differs);
    if (operation == MODULO)
        return choose(b, is_over, add(b, rest, y), rest);
    struct value *quotient = dtype_is(x->dtype, CLASS_FLOAT)
                                 ? unary(b, OP_ROUND, divide(b, subtract(b, x, rest), y))
                                 : divide(b, x, y);
    return subtract(b, quotient, cast(b, is_over, x->dtype));
}

static struct value *calculate_tensor(struct builder *b, int operation, struct value *x,
                                      struct value *y) {
    if (operation == FLOOR_DIVIDE || operation == MODULO)
        return divide_down(b, operation, x, y);
    if (operation == OP_POWER && y->is_literal && y->shape.rank == 0)
        return power(b, x, scalar_load(y->dtype, constant_data(b->context, y), 0).real);
    return binary(b, operation, x, y);
}

static struct datum as_real_datum(struct environment *e, struct datum x) {
    if (!x.size)
        return x;
    return (struct datum){e->real, true, NULL, datum_tensor(e, x, e->real, (struct tuple){0})};
}

static struct datum calculate(struct environment *e, int operation, struct datum x,
                              struct datum y) {
    bool is_logic = operation == OP_AND || operation == OP_OR;
    x = is_logic ? as_truth(e, x) : as_number(e, x);
    y = is_logic ? as_truth(e, y) : as_number(e, y);
    if (y.size && expr_is(y.size, 0) && (operation == FLOOR_DIVIDE || operation == MODULO))
        refuse(e->context, "it divides by zero");
    if ((operation == OP_DIVIDE || operation == OP_POWER) && (x.size || x.is_weak)) {
        x = as_real_datum(e, x);
        y = as_real_datum(e, y);
    }
    struct datum type =
        is_logic ? (struct datum){DTYPE_BOOL, x.is_weak && y.is_weak} : common_type(e, x, y);
    bool is_truth = is_logic || (operation < OP_COUNT && operation_info(operation)->is_comparison);
    enum dtype dtype = is_truth ? DTYPE_BOOL : type.dtype;
    const struct expr *size = try_size(e, operation, x, y);
    size = size && (is_truth || size_fits(size, dtype)) ? size : NULL;
    if (size && !x.tensor && !y.tensor)
        return (struct datum){dtype, type.is_weak, size};
    struct value *left = datum_tensor(e, x, type.dtype, datum_shape(e, y));
    struct value *right = datum_tensor(e, y, type.dtype, datum_shape(e, x));
    struct value *tensor = calculate_tensor(e->b, operation, left, right);
    return size ? (struct datum){dtype, type.is_weak, size, tensor}
                : tensor_datum(e, tensor, dtype, type.is_weak);
}

struct datum apply_binary(struct environment *e, const char *name, struct datum x, struct datum y) {
    const struct infix *infix = infixes;
    while (!string_equal(infix->name, name))
        if (++infix == infixes + COUNT_OF(infixes))
            refuse(e->context, "there is no function '%s' of two operands", name);
    struct datum result;
    if (x.string && y.string && infix->operation == OP_EQUAL)
        result = exact_truth(size_of(e->b, string_equal(x.string, y.string) - 1));
    else
        result = calculate(e, infix->operation, infix->swaps ? y : x, infix->swaps ? x : y);
    return infix->negates ? apply_unary(e, "not", result) : result;
}

static enum operation function_named(const char *name) {
    for (enum operation operation = OP_NONE; operation < OP_COUNT; operation++)
        if (operation_info(operation)->function &&
            string_equal(operation == OP_ROUND ? "round" : operation_info(operation)->name, name))
            return operation;
    return string_equal(name, "-") ? OP_NEGATE : string_equal(name, "abs") ? OP_ABS : OP_NONE;
}

struct datum apply_unary(struct environment *e, const char *name, struct datum x) {
    if (string_equal(name, "not")) {
        x = as_truth(e, x);
        return (struct datum){DTYPE_BOOL, x.is_weak, opposite(x.size),
                              x.tensor ? unary(e->b, OP_NOT, x.tensor) : NULL};
    }
    if (string_equal(name, "truth")) {
        if (x.dtype != DTYPE_BOOL)
            refuse(e->context, "it takes a number for a condition, and logic doesn't work on bits\n"
                               "  compare it, as in x[i] != 0, or use %% and // for bits");
        return x;
    }
    enum operation operation = function_named(name);
    if (operation == OP_NONE && !string_equal(name, "sigmoid"))
        refuse(e->context, "there is no function '%s' of one operand", name);
    x = as_number(e, x);
    if (x.size && (operation == OP_FLOOR || operation == OP_CEIL || operation == OP_ROUND ||
                   (operation == OP_ABS && dtype_is(x.dtype, CLASS_UNSIGNED))))
        return x;
    if (x.size && (operation == OP_NEGATE || operation == OP_ABS)) {
        struct datum negated = calculate(e, OP_SUBTRACT, exact_number(size_of(e->b, 0)), x);
        return operation == OP_ABS ? calculate(e, OP_MAXIMUM, x, negated) : negated;
    }
    x = as_real_datum(e, x);
    x.tensor = operation == OP_NONE ? sigmoid(e->b, x.tensor) : unary(e->b, operation, x.tensor);
    return x;
}
