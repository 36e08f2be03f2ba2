// What branches and loops both need to take tensors across their borders.
#include "server/compiler/operators/crossing_internal.h"

enum { MAX_REPETITIONS = 4096 };

bool has_symbol_from(const struct expr *size, int first) {
    for (size_t i = 0; i < size->term_count; i++)
        if (has_symbol_from(size->terms[i].factor, first))
            return true;
    if (size->kind == EXPR_SYMBOL)
        return size->id >= first;
    return size->right &&
           (has_symbol_from(size->left, first) || has_symbol_from(size->right, first));
}

void fail_if_any(struct builder *b, struct value *faults) {
    struct value *count = reduce(b, OP_ADD, cast(b, faults, DTYPE_INT64), ~0U, false);
    measure(b, count, size_of(b, 0));
}

void count_repetitions(struct builder *b, size_t times) {
    if (times > (size_t)(MAX_REPETITIONS / b->repetitions))
        refuse(b->context,
               "its body would be compiled more than %d times\n"
               "  nest fewer loops whose shapes change, or sequences whose elements' shapes differ",
               MAX_REPETITIONS);
    b->repetitions *= times > 1 ? (int64_t)times : 1;
}

void adopt_nodes(struct builder *b, const struct region *region) {
    for_each (node, region->nodes)
        region_append(b->context, b->region, node);
    for_each (lowered, region->lowered)
        push(b->context, &b->region->lowered, lowered);
}

const struct expr *measure_within(struct builder *b, struct value *size, struct reach reach) {
    if (!expr_is(reach.floor, 0))
        size = subtract(b, size, size_scalar(b, reach.floor));
    const struct expr *excess = measure(b, size, size_of(b, reach.span));
    return reach.span > 0 ? expr_add(reach.floor, excess) : reach.floor;
}
