// Evaluates the tree of an expression.
#include "server/compiler/library/environment.h"

static struct datum real_number(struct environment *e, double value) {
    return (struct datum){DTYPE_DOUBLE, true, NULL, number(e->b, DTYPE_DOUBLE, value)};
}

static struct datum evaluate_attribute(struct environment *e, const char *name) {
    const struct attribute *attribute = given_attribute(e, name);
    switch (attribute->kind) {
    case ATTRIBUTE_INT: return exact_number(size_of(e->b, attribute->ints.at[0]));
    case ATTRIBUTE_FLOAT: return real_number(e, attribute->floats.at[0]);
    case ATTRIBUTE_STRING: return (struct datum){DTYPE_STRING, .string = attribute->strings.at[0]};
    default: refuse(e->context, "the attribute '%s' needs a subscript, as in %s[0]", name, name);
    }
}

static struct datum evaluate_name(struct environment *e, const char *name) {
    const struct binding *binding = find_binding(e, name);
    if (names_attribute(e, name))
        return evaluate_attribute(e, name);
    if (!binding)
        refuse(e->context, "'%s' is no index or attribute, and no size that the relation gives",
               name);
    if (binding->kind == BOUND_TYPE)
        refuse(e->context, "'%s' is an element type, not a number", name);
    if (binding->kind != BOUND_SIZE)
        refuse(e->context, "'%s' needs subscripts, as in %s[i]", name, name);
    const struct expr *size = binding->sizes.at[0];
    return exact_number(binding->is_index ? expr_variable(binding->axis, size) : size);
}

// Evaluates what matters only where `condition` holds.
static struct datum evaluate_where(struct environment *e, const struct expr *condition,
                                   const struct syntax *syntax) {
    push(e->context, &e->facts, condition);
    struct datum result = evaluate_expression(e, syntax);
    e->facts.count--;
    return result;
}

static bool always_holds(struct datum truth) {
    return !truth.tensor && expr_is_nonnegative(truth.size);
}

static bool never_holds(struct datum truth) {
    return !truth.tensor && expr_is_nonnegative(opposite(truth.size));
}

struct unchosen {
    struct environment e;
    const struct syntax *syntax;
    struct datum type; // that of the chosen value, and then of both
};

static void find_common_type(void *argument) {
    struct unchosen *unchosen = argument;
    struct environment *e = &unchosen->e;
    struct datum other = evaluate_where(e, size_of(e->b, -1), unchosen->syntax);
    unchosen->type = common_type(e, unchosen->type, as_number(e, other));
}

// The side that is never chosen may make no sense for this call. If it does, a bare number on the
// other takes its type, so that a result's type doesn't depend on the sizes.
static struct datum evaluate_decided(struct environment *e, const struct syntax *chosen,
                                     const struct syntax *other) {
    struct datum x = evaluate_expression(e, chosen);
    if (!x.is_weak || x.dtype == DTYPE_BOOL)
        return x;
    struct builder scratch = builder_inside(e->b);
    struct unchosen unchosen = {*e, other, x};
    unchosen.e.b = &scratch;
    unchosen.e.elements = table_new(e->context);
    if (context_catch_refusal(e->context, find_common_type, &unchosen))
        return x;
    struct datum result = unchosen.type;
    result.size = dtype_is(result.dtype, CLASS_FLOAT) ? NULL : x.size;
    if (x.tensor || !result.size)
        result.tensor = datum_tensor(e, x, result.dtype, (struct tuple){0});
    return result;
}

static struct datum evaluate_choice(struct environment *e, const struct syntax *syntax) {
    const struct syntax *const *operands = syntax->operands.at;
    struct datum condition = as_truth(e, evaluate_expression(e, operands[0]));
    if (always_holds(condition))
        return evaluate_decided(e, operands[1], operands[2]);
    if (never_holds(condition))
        return evaluate_decided(e, operands[2], operands[1]);
    struct datum then = evaluate_where(e, condition.size, operands[1]);
    struct datum otherwise = evaluate_where(e, opposite(condition.size), operands[2]);
    e->site = syntax->site;
    return choose_datum(e, condition, then, otherwise);
}

// As in Python, the right operand counts only where the left doesn't decide.
static struct datum evaluate_logic(struct environment *e, const struct syntax *syntax) {
    bool is_and = syntax_is_call(syntax, "and");
    struct datum left = as_truth(e, evaluate_expression(e, syntax->operands.at[0]));
    if (is_and ? never_holds(left) : always_holds(left))
        return left;
    struct datum right =
        evaluate_where(e, is_and ? left.size : opposite(left.size), syntax->operands.at[1]);
    return apply_binary(e, syntax->name, left, right);
}

// The number of a tensor's axes, of a group's sizes or of a list's items.
static int64_t length_of(struct environment *e, const struct syntax *subject) {
    const struct binding *binding = find_binding(e, subject->name);
    if (subject->kind == SYNTAX_NAME && names_attribute(e, subject->name)) {
        const struct attribute *list = given_attribute(e, subject->name);
        return list->tensor
                   ? list->tensor->shape.rank
                   : (int64_t)(list->ints.count + list->floats.count + list->strings.count);
    }
    if (subject->kind != SYNTAX_NAME || !binding ||
        !(binding->kind == BOUND_GROUP || (binding->kind == BOUND_TENSOR && binding->has_sizes)))
        refuse(e->context, "%s is no tensor, group or list whose length is known here",
               syntax_text(e->context, subject));
    return binding->sizes.rank;
}

static const struct expr *axis_size(struct environment *e, const struct syntax *syntax) {
    const struct syntax *subject = syntax->operands.at[0];
    const struct binding *binding = find_binding(e, subject->name);
    int64_t rank = length_of(e, subject);
    const struct expr *axis = evaluate_size(e, syntax->operands.at[1]);
    if (!binding || !binding->has_sizes || !expr_is_constant(axis) || axis->constant < -rank ||
        axis->constant >= rank)
        refuse(e->context, "'%s' has no axis %s", subject->name, expr_text(axis));
    return binding->sizes.at[axis->constant + (axis->constant < 0 ? rank : 0)];
}

static struct datum evaluate_call(struct environment *e, const struct syntax *syntax) {
    const char *name = syntax->name;
    size_t count = syntax->operands.count;
    if (string_equal(name, "?"))
        return evaluate_choice(e, syntax);
    if (string_equal(name, "and") || string_equal(name, "or"))
        return evaluate_logic(e, syntax);
    if ((string_equal(name, "rank") || string_equal(name, "len")) && count == 1)
        return exact_number(size_of(e->b, length_of(e, syntax->operands.at[0])));
    if (string_equal(name, "size") && count == 2)
        return exact_number(axis_size(e, syntax));
    if (count == 0 || (count > 2 && !string_equal(name, "min") && !string_equal(name, "max")))
        refuse(e->context, "there is no function '%s' of %zu operands", name, count);
    struct datum result = evaluate_expression(e, syntax->operands.at[0]);
    for (size_t i = 1; i < count; i++)
        result = apply_binary(e, name, result, evaluate_expression(e, syntax->operands.at[i]));
    if (count > 1)
        return result;
    enum dtype dtype = type_named(e, name);
    return dtype != DTYPE_NONE ? convert_datum(e, result, dtype) : apply_unary(e, name, result);
}

static struct datum evaluate_kind(struct environment *e, const struct syntax *syntax) {
    switch (syntax->kind) {
    case SYNTAX_INTEGER: return exact_number(size_of(e->b, syntax->integer));
    case SYNTAX_REAL: return real_number(e, syntax->real);
    case SYNTAX_TRUTH: return exact_truth(size_of(e->b, syntax->integer - 1));
    case SYNTAX_STRING: return (struct datum){DTYPE_STRING, .string = syntax->name};
    case SYNTAX_NAME: return evaluate_name(e, syntax->name);
    case SYNTAX_ELEMENT: return evaluate_element(e, syntax);
    case SYNTAX_CALL: return evaluate_call(e, syntax);
    case SYNTAX_REDUCTION: return evaluate_reduction(e, syntax);
    default:
        refuse(e->context, "%s stands where one value should", syntax_text(e->context, syntax));
    }
}

struct datum evaluate_expression(struct environment *e, const struct syntax *syntax) {
    struct site outer = e->site;
    check_cancelled(e->context);
    e->site = syntax->site;
    struct datum result = evaluate_kind(e, syntax);
    e->site = outer;
    return result;
}

const struct expr *evaluate_size(struct environment *e, const struct syntax *syntax) {
    struct datum x = as_number(e, evaluate_expression(e, syntax));
    const struct expr *size = x.tensor ? NULL : x.size;
    if (x.tensor && x.size && x.is_weak && x.tensor->shape.rank == 0)
        size = known_element(e->b, x.tensor, 0);
    if (!size)
        refuse(e->context, "%s should be a size, but %s", syntax_text(e->context, syntax),
               x.size ? "depends on data" : "is a real number\n  to divide sizes, use //");
    return size;
}

struct integers evaluate_integers(struct environment *e, const struct syntax *syntax) {
    if (syntax->kind == SYNTAX_NAME && names_attribute(e, syntax->name) &&
        given_attribute(e, syntax->name)->kind == ATTRIBUTE_INTS)
        return given_attribute(e, syntax->name)->ints;
    struct syntaxes items =
        syntax->kind == SYNTAX_LIST ? syntax->operands : (struct syntaxes){&syntax, 1, 1};
    struct integers integers = {0};
    for_each (item, items) {
        const struct expr *size = evaluate_size(e, item);
        if (!expr_is_constant(size))
            refuse(e->context, "%s should be a constant", syntax_text(e->context, item));
        push(e->context, &integers, size->constant);
    }
    return integers;
}
