// The spelling of element operations in C, with no undefined behaviour for any operand.
#include "server/compiler/print/print.h"

static const char *const symbols[OP_COUNT] = {
    [OP_ADD] = "+",    [OP_SUBTRACT] = "-", [OP_MULTIPLY] = "*",    [OP_DIVIDE] = "/",
    [OP_EQUAL] = "==", [OP_LESS] = "<",     [OP_LESS_EQUAL] = "<=", [OP_AND] = "&",
    [OP_OR] = "|",     [OP_XOR] = "^",      [OP_NEGATE] = "-",      [OP_NOT] = "~",
};

// The type that it computes on, which for a selection isn't the first operand's.
static enum dtype operand_type(const struct code *code) {
    return dtype_info(code->operands[operation_info(code->operation)->arity - 1]->dtype)->storage;
}

// Of truth values, the least is their conjunction.
static const char *symbol_of(const struct code *code) {
    bool is_extreme = code->operation == OP_MINIMUM || code->operation == OP_MAXIMUM;
    if (is_extreme && code->dtype == DTYPE_BOOL)
        return symbols[code->operation == OP_MINIMUM ? OP_AND : OP_OR];
    return symbols[code->operation];
}

static bool uses_symbol(const struct code *code) {
    bool is_float = dtype_is(operand_type(code), CLASS_FLOAT);
    bool needs_care =
        operation_info(code->operation)->is_comparison || code->operation == OP_DIVIDE;
    return symbol_of(code) && (is_float || !needs_care);
}

bool c_operation_binds_operands(const struct code *code) {
    return uses_symbol(code) || code->operation == OP_CAST || code->operation == OP_BITCAST ||
           (code->operation == OP_SELECT && code->lanes == 1);
}

static const char *call(struct context *context, const char *function, const struct code *code,
                        const char *const *operands) {
    struct text arguments = {.context = context};
    for (int i = 0; i < operation_info(code->operation)->arity; i++)
        text_add_item(&arguments, ", ", operands[i]);
    return format(context, "%s(%s)", function, text_string(&arguments));
}

static const char *spell_cast(struct context *context, enum dtype from, enum dtype to,
                              const char *x) {
    if (dtype_is_half(from) || dtype_is_half(to))
        return format(context, "kiln_%s_of_%s(%s)", dtype_name(to), dtype_name(from), x);
    if (to == DTYPE_BOOL)
        return dtype_is(from, CLASS_FLOAT)
                   ? format(context, "(%s != 0)", x)
                   : format(context, "(!kiln_equal_unsigned((uint64_t)%s, 0))", x);
    if (dtype_is(from, CLASS_FLOAT) && !dtype_is(to, CLASS_FLOAT))
        return format(context, "(%s)kiln_truncate%s(%s)", c_type(to),
                      to == DTYPE_UINT64 ? "_unsigned" : "", x);
    // A caller's bool may be any byte, and an index that is made from it goes unchecked.
    return format(context, from == DTYPE_BOOL ? "(%s)(%s != 0)" : "(%s)%s", c_type(to), x);
}

static const char *spell_bitcast(struct context *context, enum dtype from, enum dtype to,
                                 const char *x) {
    if (dtype_is(from, CLASS_FLOAT))
        x = format(context, "kiln_bits_of_%s(%s)", c_type(from), x);
    if (dtype_is(to, CLASS_FLOAT))
        return format(context, "kiln_%s_of_bits((uint%d_t)%s)", c_type(to), dtype_info(to)->bits,
                      x);
    return format(context, "(%s)%s", c_type(to), x);
}

// Integer arithmetic is done unsigned, where it wraps, and at least as wide as int.
static const char *spell_with_symbol(struct context *context, const struct code *code,
                                     const char *const *x, bool *is_infix) {
    enum dtype dtype = operand_type(code);
    const char *symbol = symbol_of(code);
    bool is_unary = operation_info(code->operation)->arity == 1;
    if (dtype_is(dtype, CLASS_INTEGER) && code->lanes == 1) {
        const char *wide = dtype_size(dtype) == 8 ? "uint64_t" : "uint32_t";
        // gcc warns of a ~ on what was cast from a truth value.
        if (code->operation == OP_NOT)
            return format(context, "(%s)((%s)%s ^ ~(%s)0)", c_type(dtype), wide, x[0], wide);
        return is_unary ? format(context, "(%s)%s(%s)%s", c_type(dtype), symbol, wide, x[0])
                        : format(context, "(%s)((%s)%s %s (%s)%s)", c_type(dtype), wide, x[0],
                                 symbol, wide, x[1]);
    }
    if (dtype == DTYPE_BOOL && code->lanes == 1 && code->operation == OP_NOT)
        symbol = "!";
    *is_infix = true;
    return is_unary ? format(context, "%s%s", symbol, x[0])
                    : format(context, "%s %s %s", x[0], symbol, x[1]);
}

static const char *spell_with_function(struct context *context, const struct code *code,
                                       const char *const *x) {
    enum operation operation = code->operation;
    enum dtype dtype = operand_type(code);
    const char *name = operation_info(operation)->name;
    bool is_own = operation == OP_MINIMUM || operation == OP_MAXIMUM ||
                  (operation == OP_EXP && dtype == DTYPE_FLOAT);
    if (dtype_is(dtype, CLASS_FLOAT) && is_own)
        return call(context, format(context, "kiln_%s_%s", name, c_type(dtype)), code, x);
    if (dtype_is(dtype, CLASS_FLOAT)) {
        name = operation == OP_ABS ? "fabs" : operation == OP_REMAINDER ? "fmod" : name;
        return call(context, format(context, "%s%s", name, dtype == DTYPE_FLOAT ? "f" : ""), code,
                    x);
    }
    bool is_signed = dtype_is(dtype, CLASS_SIGNED);
    if (operation == OP_ABS && !is_signed)
        return format(context, "(%s)", x[0]);
    return call(context,
                format(context, "(%s)kiln_%s_%s", c_type(code->dtype), name,
                       is_signed ? "signed" : "unsigned"),
                code, x);
}

const char *c_vector_type(enum dtype dtype) {
    return dtype == DTYPE_FLOAT  ? "kiln_vector"
           : dtype == DTYPE_BOOL ? "kiln_mask"
                                 : "kiln_integers";
}

// Brings lanes that may have overflowed back into an integer type's range.
static const char *wrapped(struct context *context, enum dtype dtype, const char *x) {
    if (dtype_size(dtype) == 4)
        return x;
    return format(context, "kiln_wrap_%s(%s, %d)",
                  dtype_is(dtype, CLASS_SIGNED) ? "signed" : "unsigned", x,
                  dtype_info(dtype)->bits);
}

static const char *spell_vector_bitcast(struct context *context, enum dtype from, enum dtype to,
                                        const char *x) {
    if (from == DTYPE_FLOAT || to == DTYPE_FLOAT)
        return format(context, "(%s)%s", c_vector_type(to), x);
    bool fits = scalar_lowest(to).integer <= scalar_lowest(from).integer &&
                scalar_highest(from).integer <= scalar_highest(to).integer;
    return fits ? x : wrapped(context, to, x);
}

static const char *spell_vector_cast(struct context *context, enum dtype from, enum dtype to,
                                     const char *x) {
    if (dtype_is_half(from) || dtype_is_half(to))
        return format(context, "kiln_%s_of_%s_vector(%s)", dtype_name(to), dtype_name(from), x);
    if (to == DTYPE_BOOL)
        return format(context, "(%s != 0)", x);
    if (from == DTYPE_FLOAT)
        return wrapped(context, to, format(context, "kiln_truncate_vector(%s)", x));
    if (from == DTYPE_BOOL)
        x = format(context, "((kiln_integers)%s & 1)", x);
    if (to == DTYPE_FLOAT)
        return format(context, "__builtin_convertvector(%s%s, kiln_vector)",
                      from == DTYPE_UINT32 ? "" : "(kiln_mask)", x);
    return spell_vector_bitcast(context, from, to, x);
}

static const char *vector_function(struct context *context, enum operation operation,
                                   enum dtype dtype) {
    bool needs_order = operation == OP_LESS || operation == OP_LESS_EQUAL ||
                       operation == OP_MINIMUM || operation == OP_MAXIMUM;
    return format(context, "kiln_%s_%s", operation_info(operation)->name,
                  dtype == DTYPE_FLOAT                   ? "vector"
                  : dtype == DTYPE_UINT32 && needs_order ? "uint32"
                                                         : "integers");
}

static bool may_overflow(enum operation operation) {
    return operation == OP_ADD || operation == OP_SUBTRACT || operation == OP_MULTIPLY ||
           operation == OP_NEGATE || operation == OP_ABS || operation == OP_NOT ||
           operation == OP_SHIFT_LEFT;
}

static const char *spell_for_vectors(struct context *context, const struct code *code,
                                     const char *const *x, bool *is_infix) {
    enum operation operation = code->operation;
    enum dtype dtype = operand_type(code);
    if (operation == OP_CAST)
        return spell_vector_cast(context, code->operands[0]->dtype, code->dtype, x[0]);
    if (operation == OP_BITCAST)
        return spell_vector_bitcast(context, dtype, dtype_info(code->dtype)->storage, x[0]);
    if (operation == OP_ABS && dtype_is(dtype, CLASS_UNSIGNED))
        return format(context, "(%s)", x[0]);
    const char *text = uses_symbol(code)
                           ? spell_with_symbol(context, code, x, is_infix)
                           : call(context, vector_function(context, operation, dtype), code, x);
    return dtype_is(dtype, CLASS_INTEGER) && may_overflow(operation) ? wrapped(context, dtype, text)
                                                                     : text;
}

const char *c_operation(struct context *context, const struct code *code, const char *const *x,
                        bool *is_infix) {
    enum dtype result = dtype_info(code->dtype)->storage;
    *is_infix = false;
    if (code->lanes > 1)
        return spell_for_vectors(context, code, x, is_infix);
    if (code->operation == OP_CAST)
        return spell_cast(context, code->operands[0]->dtype, code->dtype, x[0]);
    if (code->operation == OP_BITCAST)
        return spell_bitcast(context, operand_type(code), result, x[0]);
    if (code->operation == OP_SELECT) {
        *is_infix = true;
        return format(context, "%s ? %s : %s", x[0], x[1], x[2]);
    }
    return uses_symbol(code) ? spell_with_symbol(context, code, x, is_infix)
                             : spell_with_function(context, code, x);
}
