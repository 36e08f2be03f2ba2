// The operators on sequences.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/containers.h"
#include "server/compiler/operators/crossing.h"
#include "server/compiler/operators/definition.h"
#include "server/compiler/operators/lowering.h"

// A list has nodes for each of its items. A stack has no such limit.
enum { MAX_LISTED_ITEMS = 4096 };

static const struct container *input_sequence(const struct call *call) {
    return as_sequence(call->builder, input(call, 0), "input 0");
}

// The position in input `index`, from 0 to `last`. A run fails if it is outside.
static const struct expr *position_in(struct builder *b, const struct call *call, size_t index,
                                      const struct expr *last) {
    const struct expr *length = sequence_length(b, input_sequence(call));
    struct value *given = as_tensor(b, input(call, index), "the position");
    require_class(call, given, CLASS_SIGNED);
    given = as_scalar(b, cast(b, given, DTYPE_INT64));
    const struct expr *known = known_element(b, given, 0);
    if (!known || (known->low < 0 && known->high >= 0)) {
        struct value *is_negative = less(b, given, zero(b, DTYPE_INT64));
        return measure(b, choose(b, is_negative, add(b, given, size_scalar(b, length)), given),
                       last);
    }
    const struct expr *position = known->low < 0 ? expr_add(known, length) : known;
    if (!require_at_most(b, size_of(b, 0), position) || !require_at_most(b, position, last))
        refuse(b->context, "position %s is out of range for %s elements", expr_text(known),
               expr_text(length));
    return position;
}

static const struct expr *last_position(struct builder *b, const struct container *sequence) {
    const struct expr *length = sequence_length(b, sequence);
    if (!require_at_most(b, size_of(b, 1), length))
        refuse(b->context, "the sequence is empty");
    return expr_plus(length, -1);
}

// A stack of static length as a list, where that is short enough.
static bool list_items(struct builder *b, const struct container *sequence, struct values *items) {
    const struct expr *length = sequence_length(b, sequence);
    *items = sequence->stack ? (struct values){0} : sequence->items;
    if (!expr_is_constant(length) || length->constant > MAX_LISTED_ITEMS)
        return !sequence->stack;
    for (int64_t i = 0; sequence->stack && i < length->constant; i++)
        push(b->context, items, entry_at(b, sequence->stack, size_of(b, i)));
    return true;
}

static struct value *splice_list(struct builder *b, enum dtype dtype, struct values old,
                                 size_t position, struct value *item) {
    struct values items = {0};
    for (size_t i = 0; i <= old.count; i++) {
        if (i == position && item)
            push(b->context, &items, item);
        if (i < old.count && (i != position || item))
            push(b->context, &items, old.at[i]);
    }
    return sequence_of_items(b, dtype, items);
}

static struct value *splice_stack(struct builder *b, const struct container *sequence,
                                  const struct expr *position, struct value *item) {
    struct value *entry = item ? unsqueeze(b, item, 0) : NULL,
                 *stack = sequence_stack(b, sequence, entry);
    const struct expr *rest = expr_plus(position, !item);
    struct values parts = {0};
    push(b->context, &parts, slice(b, stack, 0, size_of(b, 0), position));
    if (entry)
        push(b->context, &parts, entry);
    push(b->context, &parts, slice(b, stack, 0, rest, expr_sub(stack->shape.at[0], rest)));
    return sequence_of_stack(b, concat(b, parts.at, parts.count, 0));
}

// Inserts `item` at `position`, or without one erases what is there.
static struct value *splice(struct builder *b, const struct container *sequence,
                            const struct expr *position, struct value *item) {
    bool stays_stack = sequence->stack &&
                       (!item || tuple_equal(item->shape, tuple_remove(sequence->stack->shape, 0)));
    struct values items;
    if (!stays_stack && expr_is_constant(position) && list_items(b, sequence, &items))
        return splice_list(b, sequence->dtype, items, (size_t)position->constant, item);
    return splice_stack(b, sequence, position, item);
}

static struct value *lower_empty(struct builder *b, struct call *call) {
    enum dtype dtype = dtype_from_onnx(int_attribute(call, "dtype"));
    if (!dtype_is(dtype, CLASS_ANY))
        refuse(b->context, "kiln doesn't support sequences of element type %" PRId64,
               int_attribute(call, "dtype"));
    return sequence_of_items(b, dtype, (struct values){0});
}

static struct value *lower_construct(struct builder *b, struct call *call) {
    for (size_t i = 0; i < call->inputs.count; i++)
        input(call, i);
    return sequence_of_items(b, input(call, 0)->dtype, call->inputs);
}

static struct value *lower_insert(struct builder *b, struct call *call) {
    const struct container *sequence = input_sequence(call);
    const struct expr *length = sequence_length(b, sequence);
    const struct expr *position =
        optional_input(call, 2) ? position_in(b, call, 2, length) : length;
    return splice(b, sequence, position, as_tensor(b, input(call, 1), "input 1"));
}

static struct value *lower_erase(struct builder *b, struct call *call) {
    const struct expr *last = last_position(b, input_sequence(call));
    return splice(b, input_sequence(call),
                  optional_input(call, 1) ? position_in(b, call, 1, last) : last, NULL);
}

static struct value *lower_at(struct builder *b, struct call *call) {
    const struct container *sequence = input_sequence(call);
    const struct expr *position = position_in(b, call, 1, last_position(b, sequence));
    if (!sequence->stack && expr_is_constant(position))
        return sequence->items.at[position->constant];
    return entry_at(b, sequence_stack(b, sequence, NULL), position);
}

static struct value *lower_length(struct builder *b, struct call *call) {
    return size_scalar(b, sequence_length(b, input_sequence(call)));
}

static struct value *split_unevenly(struct builder *b, struct value *x, int axis,
                                    struct sizes sizes) {
    const struct expr *start = size_of(b, 0);
    struct values items = {0};
    for_each (size, sizes) {
        if (!require_at_most(b, size_of(b, 0), size) ||
            !require_at_most(b, size, expr_sub(x->shape.at[axis], start)))
            refuse(b->context, "a part of size %s doesn't fit", expr_text(size));
        push(b->context, &items, slice(b, x, axis, start, size));
        start = expr_add(start, size);
    }
    if (!require_equal(b, start, x->shape.at[axis]))
        refuse(b->context, "the parts add up to %s, not %s", expr_text(start),
               expr_text(x->shape.at[axis]));
    return sequence_of_items(b, x->dtype, items);
}

// Into parts of `size`, of which the last may be smaller.
static struct value *split_evenly(struct builder *b, struct value *x, int axis, int64_t size) {
    const struct expr *length = x->shape.at[axis];
    if (size < 1)
        refuse(b->context, "the parts' size is %" PRId64 ", but must be positive", size);
    const struct expr *count = expr_over(length, size),
                      *rest = expr_sub(length, expr_times(count, size));
    if (expr_is(rest, 0)) {
        struct tuple shape =
            tuple_insert(tuple_replace(x->shape, axis, size_of(b, size)), axis, count);
        return sequence_of_stack(b, move_axis(b, reshape(b, x, shape), axis, 0));
    }
    if (!expr_is_constant(count) || count->constant >= MAX_LISTED_ITEMS || rest->low < 1)
        refuse(b->context,
               "parts of %" PRId64
               " may not divide %s, and then their number must be fixed and at most %d\n"
               "  fix the length with --dim or --shape",
               size, expr_text(length), MAX_LISTED_ITEMS);
    struct sizes sizes = {0};
    for (int64_t i = 0; i <= count->constant; i++)
        push(b->context, &sizes, i < count->constant ? size_of(b, size) : rest);
    return split_unevenly(b, x, axis, sizes);
}

static struct value *lower_split(struct builder *b, struct call *call) {
    struct value *x = input(call, 0), *split = optional_input(call, 1);
    int axis = checked_axis(call, int_attribute(call, "axis"), x->shape.rank);
    if (!split && !int_attribute(call, "keepdims"))
        return sequence_of_stack(b, move_axis(b, x, axis, 0));
    if (!split || split->shape.rank == 0)
        return split_evenly(b, x, axis, split ? input_integers(call, 1).at[0] : 1);
    require_rank(call, split, 0, 1, "split");
    return split_unevenly(b, x, axis, input_sizes(call, 1));
}

static struct value *lower_concat(struct builder *b, struct call *call) {
    const struct container *sequence = input_sequence(call);
    int64_t given = int_attribute(call, "axis");
    bool adds_axis = int_attribute(call, "new_axis") != 0;
    if (!adds_axis && sequence->items.count > 0)
        return concat(b, sequence->items.at, sequence->items.count,
                      checked_axis(call, given, sequence->items.at[0]->shape.rank));
    struct value *stack = sequence_stack(b, sequence, NULL);
    int axis = checked_axis(call, given, stack->shape.rank - !adds_axis);
    stack = move_axis(b, stack, 0, axis);
    if (adds_axis)
        return stack;
    struct tuple shape = tuple_remove(stack->shape, axis);
    return reshape(b, stack,
                   tuple_replace(shape, axis, expr_mul(shape.at[axis], stack->shape.at[axis])));
}

struct mapping {
    const struct region *body;
    struct values inputs;
};

static struct values map_element(struct builder *b, const struct mapping *mapping,
                                 const struct expr *position) {
    struct values arguments = {0};
    for_each (x, mapping->inputs) {
        const struct container *sequence = x->container;
        push(b->context, &arguments,
             !sequence         ? x
             : sequence->stack ? entry_at(b, sequence->stack, position)
                               : sequence->items.at[position->constant]);
    }
    struct values results = lower_region(b, mapping->body, arguments, NULL);
    for_each (result, results)
        as_tensor(b, result, "an output of its body");
    return results;
}

static struct turn build_mapped(struct builder *b, const void *argument, struct value *iteration,
                                struct values carried) {
    return (struct turn){NULL, carried, map_element(b, argument, known_element(b, iteration, 0))};
}

static void map_stacks(struct builder *b, struct call *call, const struct mapping *mapping,
                       const struct expr *length) {
    int first_symbol = b->program->symbol_count;
    struct turn whole =
        repeat(b, &(struct loop){.trips = length, .build = build_mapped, .argument = mapping});
    for (size_t i = 0; i < whole.stacked.count; i++)
        set_output(call, i, sequence_of_iterations(b, whole.stacked.at[i], first_symbol));
}

static void map_lists(struct builder *b, struct call *call, const struct mapping *mapping,
                      size_t length) {
    struct builder repeated = *b;
    count_repetitions(&repeated, length);
    size_t count = mapping->body->results.count;
    struct values *lists = NEW_ARRAY(b->context, struct values, count);
    for (size_t position = 0; position < length; position++) {
        struct values results = map_element(&repeated, mapping, size_of(b, (int64_t)position));
        for (size_t i = 0; i < count; i++)
            push(b->context, &lists[i], results.at[i]);
    }
    for (size_t i = 0; i < count; i++)
        set_output(
            call, i,
            sequence_of_items(b, length > 0 ? lists[i].at[0]->dtype : input_sequence(call)->dtype,
                              lists[i]));
}

// With a list among the inputs, the body is lowered for each item; otherwise it becomes a loop.
static struct value *lower_map(struct builder *b, struct call *call) {
    const struct expr *length = sequence_length(b, input_sequence(call));
    struct mapping mapping = {graph_attribute(call, "body"), call->inputs};
    const struct container *list = NULL;
    for (size_t i = 0; i < call->inputs.count; i++) {
        if (!input(call, i)->container)
            continue;
        const struct container *sequence =
            as_sequence(b, input(call, i), "an input that is no tensor");
        if (!require_equal(b, sequence_length(b, sequence), length))
            refuse(b->context, "its sequences differ in length: %s and %s", expr_text(length),
                   expr_text(sequence_length(b, sequence)));
        if (list && !sequence->stack && list->items.count != sequence->items.count)
            refuse(b->context, "its sequences differ in length");
        list = sequence->stack ? list : sequence;
    }
    if (list)
        map_lists(b, call, &mapping, list->items.count);
    else
        map_stacks(b, call, &mapping, length);
    return first_output(call);
}

const struct definition sequence_operators[] = {
    {"ConcatFromSequence", 11, 1, "axis:i! new_axis:i=0", lower_concat, 0, ANY_KIND},
    {"SequenceAt", 11, 2, "", lower_at, 0, ANY_KIND},
    {"SequenceConstruct", 11, VARIADIC, "", lower_construct, 0, KEEPS_TYPES},
    {"SequenceEmpty", 11, 0, "dtype:i=1", lower_empty, 0, KEEPS_TYPES},
    {"SequenceErase", 11, 2, "", lower_erase, 0, ANY_KIND},
    {"SequenceInsert", 11, 3, "", lower_insert, 0, ANY_KIND},
    {"SequenceLength", 11, 1, "", lower_length, 0, ANY_KIND},
    {"SequenceMap", 17, VARIADIC, "body:g!", lower_map, 0, ANY_KIND},
    {"SplitToSequence", 11, 2, "axis:i=0 keepdims:i=1", lower_split, 0, KEEPS_TYPES},
    {0},
};
