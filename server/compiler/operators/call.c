// What a definition may ask about the node that it lowers.
#include "server/compiler/operators/definition.h"

#include "server/compiler/operators/advice.h"
#include "server/compiler/primitives/bounds.h"
#include "server/compiler/primitives/evaluate.h"

// A list that decides a shape has an entry or two for each axis, or one for each part of a split.
enum { MAX_DECIDING_ELEMENTS = 1 << 16 };

static struct context *context_of(const struct call *call) {
    return call->builder->context;
}

struct value *optional_input(const struct call *call, size_t index) {
    return index < call->inputs.count ? call->inputs.at[index] : NULL;
}

struct value *input(const struct call *call, size_t index) {
    struct value *value = optional_input(call, index);
    if (!value)
        refuse(context_of(call), "it lacks input %zu", index);
    return value;
}

void set_output(struct call *call, size_t index, struct value *value) {
    if (index < call->outputs.count)
        call->outputs.at[index] = value;
}

struct value *first_output(const struct call *call) {
    return call->outputs.count > 0 ? call->outputs.at[0] : NULL;
}

void require_class(const struct call *call, const struct value *x, enum dtype_class classes) {
    if (!dtype_is(x->dtype, classes))
        refuse(context_of(call), "it doesn't take %s", dtype_name(x->dtype));
}

void require_rank(const struct call *call, const struct value *x, int least, int most,
                  const char *what) {
    int rank = x->shape.rank;
    if (rank < least || rank > most)
        refuse(context_of(call), "%s has %d axes, but needs %s%d", what, rank,
               least == most  ? ""
               : rank < least ? "at least "
                              : "at most ",
               rank < least ? least : most);
}

static _Noreturn void refuse_unknown(const struct call *call, size_t index) {
    refuse(context_of(call), "input %zu decides a shape, but is known only at run time\n  %s",
           index, binding_advice(call->builder, input(call, index)));
}

static int64_t deciding_count(const struct call *call, size_t index) {
    const struct value *x = input(call, index);
    if (!shape_is_static(x->shape))
        refuse_unknown(call, index);
    if (shape_max_count(x->shape) > MAX_DECIDING_ELEMENTS)
        refuse(context_of(call), "input %zu is far too long for a list of sizes", index);
    return shape_max_count(x->shape);
}

typedef const struct expr *element_reader(struct builder *b, struct value *x, int64_t position);

static struct sizes read_sizes(const struct call *call, size_t index, element_reader *read) {
    struct value *x = input(call, index);
    if (!dtype_is(x->dtype, CLASS_INTEGER))
        refuse(context_of(call), "input %zu should hold integers", index);
    struct sizes sizes = {0};
    for (int64_t i = 0, count = deciding_count(call, index); i < count; i++) {
        const struct expr *size = read(call->builder, x, i);
        if (!size)
            refuse_unknown(call, index);
        push(context_of(call), &sizes, size);
    }
    return sizes;
}

struct sizes input_sizes(const struct call *call, size_t index) {
    return read_sizes(call, index, bounded_element);
}

struct tuple input_shape(const struct call *call, size_t index) {
    struct tuple shape = {0};
    struct sizes sizes = input_sizes(call, index);
    for_each (size, sizes) {
        if (!require_at_most(call->builder, size_of(call->builder, 0), size))
            refuse(context_of(call), "input %zu holds the negative size %s", index,
                   expr_text(size));
        tuple_push(&shape, size);
    }
    return shape;
}

struct tuple input_extents(struct builder *b, const struct call *call, size_t index) {
    struct tuple shape = input_shape(call, index);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.at[axis]->low > INT32_MAX)
            refuse(b->context, "input %zu holds a size of %s", index, expr_text(shape.at[axis]));
        shape.at[axis] = expr_at_least(shape.at[axis], 0);
    }
    return shape;
}

const struct expr *size_input(struct builder *b, const struct call *call, size_t index,
                              int64_t least) {
    struct tuple sizes = input_extents(b, call, index);
    if (sizes.rank != 1 || !require_at_most(b, size_of(b, least), sizes.at[0]))
        refuse(b->context, "input %zu should be one number of at least %" PRId64 ", but is %s",
               index, least, tuple_text(b->context, sizes));
    return expr_at_least(sizes.at[0], least);
}

struct integers input_integers(const struct call *call, size_t index) {
    struct integers integers = {0};
    struct sizes sizes = read_sizes(call, index, known_element);
    for_each (size, sizes) {
        if (!expr_is_constant(size))
            refuse(context_of(call),
                   "input %zu must be constant, but holds %s\n  fix that dimension with --dim or "
                   "--shape",
                   index, expr_text(size));
        push(context_of(call), &integers, size->constant);
    }
    return integers;
}

struct reals input_reals(const struct call *call, size_t index) {
    struct value *x = cast(call->builder, input(call, index), DTYPE_DOUBLE);
    struct reals reals = {0};
    for (int64_t i = 0, count = deciding_count(call, index); i < count; i++) {
        if (!x->is_constant)
            refuse_unknown(call, index);
        push(context_of(call), &reals,
             scalar_load(DTYPE_DOUBLE, constant_data(context_of(call), x), (size_t)i).real);
    }
    return reals;
}

static const struct attribute *find(const struct call *call, const char *name) {
    return attribute_find(&call->node->onnx->attributes, name);
}

const struct integers *integers_from(const struct call *call, const char *attribute, size_t index) {
    if (!optional_input(call, index))
        return find(call, attribute) ? &find(call, attribute)->ints : NULL;
    struct integers integers = input_integers(call, index);
    return duplicate(context_of(call), &integers, 1, sizeof integers);
}

struct sizes sizes_from(const struct call *call, const char *attribute, size_t index) {
    if (optional_input(call, index))
        return input_sizes(call, index);
    struct sizes sizes = {0};
    struct integers numbers = ints_attribute(call, attribute);
    for_each (number, numbers)
        push(context_of(call), &sizes, size_of(call->builder, number));
    return sizes;
}

static const struct attribute *present(const struct call *call, const char *name) {
    const struct attribute *attribute = find(call, name);
    if (!attribute)
        refuse(context_of(call), "it lacks the attribute '%s'", name);
    return attribute;
}

bool has_attribute(const struct call *call, const char *name) {
    return find(call, name) != NULL;
}

int64_t int_attribute(const struct call *call, const char *name) {
    return present(call, name)->ints.at[0];
}

bool flag_attribute(const struct call *call, const char *name) {
    return int_attribute_or(call->node, name, 0) != 0;
}

int64_t bounded_attribute(const struct call *call, const char *name, int64_t least, int64_t most) {
    int64_t value = int_attribute(call, name);
    if (value < least || value > most)
        refuse(context_of(call), "%s is %" PRId64 ", but must be from %" PRId64 " to %" PRId64,
               name, value, least, most);
    return value;
}

double float_attribute(const struct call *call, const char *name) {
    return present(call, name)->floats.at[0];
}

const char *string_attribute(const struct call *call, const char *name) {
    return present(call, name)->strings.at[0];
}

struct integers ints_attribute(const struct call *call, const char *name) {
    return find(call, name) ? find(call, name)->ints : (struct integers){0};
}

struct floats floats_attribute(const struct call *call, const char *name) {
    return find(call, name) ? find(call, name)->floats : (struct floats){0};
}

struct strings strings_attribute(const struct call *call, const char *name) {
    return find(call, name) ? find(call, name)->strings : (struct strings){0};
}

struct value *tensor_attribute(const struct call *call, const char *name) {
    struct value *tensor = present(call, name)->tensor;
    require_class(call, tensor, CLASS_ANY);
    return tensor;
}

const struct region *graph_attribute(const struct call *call, const char *name) {
    return present(call, name)->region;
}

int choice_attribute(const struct call *call, const char *name, const char *choices) {
    const char *value = string_attribute(call, name);
    if (!has_word(choices, value))
        refuse(context_of(call), "its attribute '%s' is '%s', which isn't one of: %s", name,
               printable(context_of(call), value), choices);
    return word_position(choices, value);
}

int checked_axis(const struct call *call, int64_t axis, int rank) {
    if (axis < -rank || axis >= rank)
        refuse(context_of(call), "axis %" PRId64 " is out of range for %d axes", axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

unsigned checked_axes(const struct call *call, struct integers axes, int rank) {
    if (rank > MAX_RANK)
        refuse(context_of(call), "a tensor would have more than %d axes", MAX_RANK);
    unsigned mask = 0;
    for_each (axis, axes) {
        unsigned bit = 1U << checked_axis(call, axis, rank);
        if (mask & bit)
            refuse(context_of(call), "axis %" PRId64 " is named twice", axis);
        mask |= bit;
    }
    return mask;
}

struct integers listed_axes(const struct call *call, const struct integers *axes, int rank) {
    struct integers list = {0};
    if (axes)
        checked_axes(call, *axes, rank);
    for (size_t i = 0; i < (axes ? axes->count : (size_t)rank); i++)
        push(context_of(call), &list, axes ? checked_axis(call, axes->at[i], rank) : (int64_t)i);
    return list;
}

unsigned axis_range(int start, int end) {
    return start < end ? (1U << end) - (1U << start) : 0;
}
