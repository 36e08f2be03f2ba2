// Tightens an upper bound by searching over the symbols' ranges.
//
// An interval treats each mention of a symbol as independent, so n * n / (n / 4) gets the largest
// dividend over the smallest divisor. Over a small part of each range that costs little, so the
// part with the highest bound is cut in two, again and again.
#include "server/compiler/ir/expr_internal.h"

#include <math.h>

enum { MAX_SYMBOLS = 8, MAX_PARTS = 128 };

// The symbols, each narrowed to a part of its range, and the expression's bound there.
struct part {
    int count;
    const struct expr *symbols[MAX_SYMBOLS];
    int64_t high;
};

static void collect_symbols(const struct expr *expr, struct part *part) {
    for (size_t i = 0; i < expr->term_count; i++)
        collect_symbols(expr->terms[i].factor, part);
    if (expr->right) {
        collect_symbols(expr->left, part);
        collect_symbols(expr->right, part);
    }
    for (int i = 0; i < part->count; i++)
        if (part->symbols[i] == expr)
            return;
    if (expr->kind == EXPR_SYMBOL && part->count < MAX_SYMBOLS)
        part->symbols[part->count++] = expr;
}

struct narrowing {
    const struct part *whole, *part;
};

static const struct expr *narrowed(const struct expr *leaf, const void *argument) {
    const struct narrowing *narrowing = argument;
    for (int i = 0; i < narrowing->whole->count; i++)
        if (narrowing->whole->symbols[i] == leaf)
            return narrowing->part->symbols[i];
    return leaf;
}

static double spread(const struct expr *symbol) {
    return ((double)symbol->high + 1) / ((double)symbol->low + 1);
}

// Cuts the relatively widest range, keeping the lower half in `part`. False if all are one number.
static bool cut(const struct part *whole, struct part *part, struct part *upper) {
    int widest = 0;
    for (int i = 1; i < part->count; i++)
        widest = spread(part->symbols[i]) > spread(part->symbols[widest]) ? i : widest;
    const struct expr *range = part->symbols[widest], *symbol = whole->symbols[widest];
    if (range->low == range->high)
        return false;
    int64_t middle = (int64_t)(((double)range->low + 1) * sqrt(spread(range))) - 1;
    middle = middle < range->low ? range->low : middle >= range->high ? range->high - 1 : middle;
    *upper = *part;
    part->symbols[widest] =
        expr_symbol(symbol->context, symbol->id, symbol->name, range->low, middle);
    upper->symbols[widest] =
        expr_symbol(symbol->context, symbol->id, symbol->name, middle + 1, range->high);
    return true;
}

const struct expr *expr_tighten(const struct expr *expr) {
    struct part whole = {.high = expr->high}, parts[MAX_PARTS];
    collect_symbols(expr, &whole);
    parts[0] = whole;
    int highest = 0;
    for (int count = 1;
         whole.count > 0 && count < MAX_PARTS && cut(&whole, &parts[highest], &parts[count]);
         count++) {
        parts[highest].high =
            expr_rewrite(expr, narrowed, &(struct narrowing){&whole, &parts[highest]})->high;
        parts[count].high =
            expr_rewrite(expr, narrowed, &(struct narrowing){&whole, &parts[count]})->high;
        for (int i = 0; i <= count; i++)
            highest = parts[i].high > parts[highest].high ? i : highest;
    }
    // expr_min would drop a bound that it can prove.
    const struct expr *bound = expr_constant(expr->context, parts[highest].high);
    return bound->high < expr->high ? expr_atom(EXPR_MIN, expr, bound) : expr;
}
