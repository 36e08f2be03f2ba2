// Walks over an expression: substitution, evaluation, questions about variables, and spelling.
#include "server/compiler/ir/expr_internal.h"

#include "server/compiler/base/text.h"

const struct expr *expr_rewrite(const struct expr *expr, expr_replacer *replace,
                                const void *argument) {
    if (expr->kind == EXPR_VARIABLE || expr->kind == EXPR_SYMBOL)
        return replace(expr, argument);
    if (expr->kind == EXPR_SUM) {
        const struct expr *sum = expr_constant(expr->context, expr->constant);
        for (size_t i = 0; i < expr->term_count; i++) {
            const struct expr *factor = expr_rewrite(expr->terms[i].factor, replace, argument);
            sum = expr_add(sum, expr_times(factor, expr->terms[i].coefficient));
        }
        return expr_recombine(sum);
    }
    const struct expr *left = expr_rewrite(expr->left, replace, argument);
    const struct expr *right = expr_rewrite(expr->right, replace, argument);
    if (left == expr->left && right == expr->right)
        return expr;
    switch (expr->kind) {
    case EXPR_PRODUCT: return expr_mul(left, right);
    case EXPR_DIV: return expr_div(left, right);
    case EXPR_MOD: return expr_mod(left, right);
    case EXPR_MIN: return expr_min(left, right);
    default: return expr_max(left, right);
    }
}

struct substitution {
    int first, count;
    const struct expr *const *values;
};

static const struct expr *substitute_leaf(const struct expr *leaf, const void *argument) {
    const struct substitution *substitution = argument;
    int position = leaf->id - substitution->first;
    bool applies = leaf->kind == EXPR_VARIABLE && position >= 0 && position < substitution->count;
    return applies ? substitution->values[position] : leaf;
}

const struct expr *expr_substitute(const struct expr *expr, int first,
                                   const struct expr *const *values, int count) {
    if (!expr->has_variables)
        return expr;
    return expr_rewrite(expr, substitute_leaf, &(struct substitution){first, count, values});
}

bool expr_mentions(const struct expr *expr, int first, int last) {
    if (!expr->has_variables || expr->kind == EXPR_VARIABLE)
        return expr->has_variables && expr->id >= first && expr->id <= last;
    for (size_t i = 0; i < expr->term_count; i++)
        if (expr_mentions(expr->terms[i].factor, first, last))
            return true;
    return expr->right &&
           (expr_mentions(expr->left, first, last) || expr_mentions(expr->right, first, last));
}

const struct expr *expr_terms_with(const struct expr *expr, int first, int last) {
    const struct expr *sum = expr_constant(expr->context, 0);
    for (size_t i = 0; i < term_count(expr); i++)
        if (expr_mentions(term_at(expr, i).factor, first, last))
            sum = expr_add(sum, term_expr(term_at(expr, i)));
    return sum;
}

const struct expr *expr_stride(const struct expr *expr, int id) {
    const struct expr *stride = expr_constant(expr->context, 0);
    for (size_t i = 0; i < term_count(expr); i++) {
        struct term term = term_at(expr, i);
        const struct expr *rest = term.factor;
        while (rest && !expr_mentions(first_atom(rest), id, id))
            rest = other_atoms(rest);
        if (!rest)
            continue;
        const struct expr *quotient = factor_divide(term.factor, first_atom(rest));
        if (first_atom(rest)->kind != EXPR_VARIABLE || expr_mentions(quotient, id, id))
            return NULL;
        stride = expr_add(stride, expr_times(quotient, term.coefficient));
    }
    return stride;
}

int64_t expr_evaluate(const struct expr *expr, const int64_t *variables) {
    if (expr->kind == EXPR_VARIABLE || expr->kind == EXPR_SYMBOL)
        return expr->kind == EXPR_SYMBOL ? expr->high : variables[expr->id];
    if (expr->kind == EXPR_SUM) {
        uint64_t sum = (uint64_t)expr->constant;
        for (size_t i = 0; i < expr->term_count; i++)
            sum += (uint64_t)expr->terms[i].coefficient *
                   (uint64_t)expr_evaluate(expr->terms[i].factor, variables);
        return (int64_t)sum;
    }
    int64_t a = expr_evaluate(expr->left, variables), b = expr_evaluate(expr->right, variables);
    switch (expr->kind) {
    case EXPR_PRODUCT: return (int64_t)((uint64_t)a * (uint64_t)b);
    case EXPR_DIV: return floor_divide(a, b);
    case EXPR_MOD: return b > 0 ? a % b + (a % b < 0 ? b : 0) : 0;
    case EXPR_MIN: return a < b ? a : b;
    default: return a > b ? a : b;
    }
}

static bool is_infix_division(const struct expr *expr) {
    return (expr->kind == EXPR_DIV || expr->kind == EXPR_MOD) && expr->left->low >= 0 &&
           expr->right->low > 0;
}

// Spells an operand of `*`, `/` or `%`.
static const char *spell_operand(const struct expr *expr, const struct expr_style *style) {
    const char *text = expr_spell(expr, style);
    bool is_compound =
        expr->term_count > 0 || expr->kind == EXPR_PRODUCT || is_infix_division(expr);
    return is_compound ? format(expr->context, "(%s)", text) : text;
}

// Adds a term, or with a null factor a number.
static void spell_term(struct text *text, struct term term, const struct expr_style *style) {
    bool is_negative = term.coefficient < 0;
    uint64_t magnitude = is_negative ? -(uint64_t)term.coefficient : (uint64_t)term.coefficient;
    text_add(text, "%s", text->size > 0 ? (is_negative ? " - " : " + ") : is_negative ? "-" : "");
    if (term.factor)
        text_add(text, "%s", expr_spell(term.factor, style));
    if (!term.factor || magnitude != 1)
        text_add(text, "%s%" PRIu64, term.factor ? " * " : "", magnitude);
}

static const char *spell_sum(const struct expr *sum, const struct expr_style *style) {
    struct text text = {.context = sum->context};
    for (int negative = 0; negative <= 1; negative++) {
        for (size_t i = 0; i < sum->term_count; i++)
            if ((sum->terms[i].coefficient < 0) == negative)
                spell_term(&text, sum->terms[i], style);
        if (sum->constant != 0 && (sum->constant < 0) == negative)
            spell_term(&text, (struct term){sum->constant, NULL}, style);
    }
    return text.size > 0 ? text_string(&text) : "0";
}

const char *expr_spell(const struct expr *expr, const struct expr_style *style) {
    if (expr->kind == EXPR_VARIABLE || expr->kind == EXPR_SYMBOL)
        return style->leaf(expr, style->argument);
    if (expr->kind == EXPR_SUM)
        return spell_sum(expr, style);
    if (expr->kind != EXPR_PRODUCT && !is_infix_division(expr))
        return style->call(expr->kind, expr_spell(expr->left, style),
                           expr_spell(expr->right, style), style->argument);
    const char *left = spell_operand(expr->left, style), *right = spell_operand(expr->right, style);
    const char *sign = expr->kind == EXPR_PRODUCT ? "*" : expr->kind == EXPR_DIV ? "/" : "%";
    return format(expr->context, "%s %s %s", left, sign, right);
}

static const char *plain_leaf(const struct expr *leaf, void *context) {
    return leaf->kind == EXPR_SYMBOL ? printable(context, leaf->name)
                                     : format(context, "i%d", leaf->id);
}

static const char *plain_call(enum expr_kind kind, const char *left, const char *right,
                              void *context) {
    static const char *const names[] = {
        [EXPR_DIV] = "div", [EXPR_MOD] = "mod", [EXPR_MIN] = "min", [EXPR_MAX] = "max"};
    return format(context, "%s(%s, %s)", names[kind], left, right);
}

const char *expr_full_text(const struct expr *expr) {
    return expr_spell(expr, &(struct expr_style){plain_leaf, plain_call, expr->context});
}

const char *expr_text(const struct expr *expr) {
    enum { MAX_READABLE_SIZE = 24 };
    if (expr->size > MAX_READABLE_SIZE && !expr->has_variables)
        return format(expr->context, "%" PRId64 "..%" PRId64, expr->low, expr->high);
    return expr_full_text(expr);
}
