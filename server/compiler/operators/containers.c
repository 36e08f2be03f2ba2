// Makes sequences and optionals, and turns lists into stacks.
#include "server/compiler/operators/containers.h"

#include "server/compiler/operators/crossing.h"

static struct value *contain(struct builder *b, struct container container) {
    struct value *value = value_new(&b->program->graph, DTYPE_NONE, (struct tuple){0});
    value->container = duplicate(b->context, &container, 1, sizeof container);
    return value;
}

struct value *sequence_of_items(struct builder *b, enum dtype dtype, struct values items) {
    for_each (item, items) {
        if (as_tensor(b, item, "an element of a sequence")->dtype != dtype)
            refuse(b->context, "a sequence of %s can't hold %s", dtype_name(dtype),
                   dtype_name(item->dtype));
    }
    return contain(b, (struct container){true, dtype, items, NULL});
}

struct value *sequence_of_stack(struct builder *b, struct value *stack) {
    return contain(b, (struct container){true, stack->dtype, {0}, stack});
}

struct value *sequence_of_iterations(struct builder *b, struct value *stack, int first_symbol) {
    if (has_symbol_from(shape_count(b->context, tuple_remove(stack->shape, 0)), first_symbol))
        warn(b->context, "a run will fail unless the elements of its sequence all have one shape\n"
                         "  pad them to one shape, or join them with Concat in a carried tensor");
    return sequence_of_stack(b, stack);
}

struct value *empty_optional(struct builder *b) {
    return contain(b, (struct container){0});
}

const char *kind_text(const struct value *x) {
    return !x->container               ? "a tensor"
           : x->container->is_sequence ? "a sequence"
                                       : "an empty optional";
}

const struct container *as_sequence(struct builder *b, const struct value *x, const char *what) {
    if (!x->container || !x->container->is_sequence)
        refuse(b->context, "%s should be a sequence, but is %s", what, kind_text(x));
    return x->container;
}

struct value *as_tensor(struct builder *b, struct value *x, const char *what) {
    if (x->container)
        refuse(b->context, "%s should be a tensor, but is %s", what, kind_text(x));
    return x;
}

const struct expr *sequence_length(struct builder *b, const struct container *sequence) {
    return sequence->stack ? sequence->stack->shape.at[0]
                           : size_of(b, (int64_t)sequence->items.count);
}

bool sequence_is_blank(const struct container *sequence) {
    return !sequence->stack && sequence->items.count == 0;
}

struct value *sequence_stack(struct builder *b, const struct container *sequence,
                             const struct value *like) {
    if (sequence->stack)
        return sequence->stack;
    if (sequence_is_blank(sequence) && !like)
        refuse(b->context, "the sequence is empty");
    if (sequence_is_blank(sequence))
        return broadcast(b, zero(b, like->dtype), tuple_replace(like->shape, 0, size_of(b, 0)));
    struct values entries = {0};
    for_each (item, sequence->items) {
        struct value *entry =
            expect_shape(b, item, sequence->items.at[0]->shape,
                         "each element of a sequence that a run indexes, lengthens or stacks");
        push(b->context, &entries, unsqueeze(b, entry, 0));
    }
    return concat(b, entries.at, entries.count, 0);
}
