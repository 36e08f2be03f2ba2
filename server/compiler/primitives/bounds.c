// Searches the primitives that compute one element, while the graph is still being built.
#include "server/compiler/primitives/bounds.h"

#include "server/compiler/base/table.h"
#include "server/compiler/primitives/evaluate.h"
#include "server/compiler/primitives/sizes.h"

#include <math.h>

enum { MAX_DEPTH = 64, MAX_STEPS = 512, MAX_READ_ELEMENTS = 1024, MAX_MEASURED_ELEMENTS = 64 };
// A position that stands for every element of a tensor.
enum { ANYWHERE = -1 };

struct search {
    struct builder *builder;
    int depth, steps;
};

// The exception that element_bounds makes.
static struct interval stored_as(enum dtype dtype, struct interval x) {
    struct interval whole = interval_of_type(dtype);
    if ((dtype == DTYPE_INT32 || dtype == DTYPE_INT64) && x.high >= whole.low)
        x.low = fmax(x.low, whole.low);
    return interval_stored_as(dtype, x);
}

static struct interval bound_element(struct search *search, struct value *x, int64_t position);

static struct interval bound_map(struct search *search, const struct node *node, int64_t position) {
    struct interval intervals[MAX_OPERANDS];
    const struct interval *operands[MAX_OPERANDS] = {0};
    for (size_t i = 0; i < node->inputs.count; i++) {
        bool is_repeated = i > 0 && node->inputs.at[i] == node->inputs.at[0];
        if (!is_repeated)
            intervals[i] = bound_element(search, node->inputs.at[i], position);
        operands[i] = &intervals[is_repeated ? 0 : i];
    }
    enum dtype dtype = node->outputs.at[0]->dtype;
    return stored_as(dtype, interval_apply(node->operation, dtype, operands));
}

// Of a reduction or a scan, in which each result combines `count` elements.
static struct interval bound_total(struct search *search, const struct node *node,
                                   const struct expr *count) {
    enum dtype dtype = node->outputs.at[0]->dtype;
    struct interval x = bound_element(search, node->inputs.at[0], ANYWHERE);
    return stored_as(dtype, interval_reduce(node->operation, dtype, x, count));
}

// Steps back through a view, a concatenation or a gather. False if that leads to no one element.
static bool step_to_source(struct builder *b, struct value **x, int64_t *position) {
    const struct node *node = value_computer(*x);
    if (!node || *position == ANYWHERE)
        return false;
    struct element source =
        moved_from(b, node, index_unflatten(size_of(b, *position), (*x)->shape));
    int64_t source_position = element_position(b, source);
    if (source_position < 0)
        return false;
    *x = source.tensor;
    *position = source_position;
    return true;
}

static struct interval bound_moved(struct search *search, struct value *x, int64_t position) {
    const struct node *node = x->producer;
    if (step_to_source(search->builder, &x, &position))
        return bound_element(search, x, position);
    size_t sources = node->kind == NODE_GATHER ? 1 : node->inputs.count;
    if (sources > MAX_STEPS)
        return interval_of_type(x->dtype);
    struct interval result = bound_element(search, node->inputs.at[0], ANYWHERE);
    for (size_t i = 1; i < sources; i++)
        result = interval_join(result, bound_element(search, node->inputs.at[i], ANYWHERE));
    return result;
}

static struct interval bound_computed(struct search *search, struct value *x, int64_t position) {
    const struct node *node = x->producer;
    switch (node->kind) {
    case NODE_IOTA: return interval_of_size(node->expr);
    case NODE_MAP: return bound_map(search, node, position);
    case NODE_REDUCE:
        return bound_total(search, node, reduced_count(search->builder->context, node));
    case NODE_SCAN: return bound_total(search, node, x->shape.at[node->axis]);
    case NODE_VIEW:
    case NODE_CONCAT:
    case NODE_GATHER: return bound_moved(search, x, position);
    default: return interval_of_type(x->dtype);
    }
}

static struct interval bound_constant(struct builder *b, struct value *x, int64_t position) {
    return interval_of_element(x->dtype, constant_data(b->context, x), (size_t)position);
}

static struct interval bound_constants(struct builder *b, struct value *x) {
    struct interval result = {0, 0};
    for (int64_t i = 0, count = shape_max_count(x->shape); i < count; i++)
        result = i == 0 ? bound_constant(b, x, i) : interval_join(result, bound_constant(b, x, i));
    return result;
}

static struct interval bound_element(struct search *search, struct value *x, int64_t position) {
    struct builder *b = search->builder;
    if (!dtype_is_native(x->dtype) || search->depth == MAX_DEPTH || search->steps++ >= MAX_STEPS)
        return interval_of_type(x->dtype);
    int64_t count = shape_max_count(x->shape);
    position = count == 1 && shape_is_static(x->shape) ? 0 : position;
    if (x->is_constant && count <= MAX_READ_ELEMENTS)
        return position == ANYWHERE ? bound_constants(b, x) : bound_constant(b, x, position);
    if (position != ANYWHERE && x->elements && x->elements[position])
        return interval_of_size(x->elements[position]);
    if (!value_computer(x) || x->dtype == DTYPE_BOOL)
        return interval_of_type(x->dtype);
    search->depth++;
    struct interval result = bound_computed(search, x, position);
    search->depth--;
    return result;
}

struct interval element_bounds(struct builder *b, struct value *x, int64_t position) {
    return bound_element(&(struct search){b}, x, shape_is_static(x->shape) ? position : ANYWHERE);
}

// Exporters put one size into many lists, so its symbol is kept under the element that it came
// from.
static void **symbol_slot(struct builder *b, struct value *x, int64_t position) {
    int depth = 0;
    while (depth < MAX_DEPTH && step_to_source(b, &x, &position))
        depth++;
    int64_t key[] = {(int64_t)x->id, position};
    return table_slot(b->abbreviations, key, sizeof key);
}

// A symbol starts at 0, so it counts what the element has above its least value.
static const struct expr *measure_element(struct builder *b, struct value *x, int64_t position,
                                          int64_t low, int64_t high) {
    struct value *list = reshape(b, x, (struct tuple){1, {shape_count(b->context, x->shape)}});
    struct value *element = slice(b, list, 0, size_of(b, position), size_of(b, 1));
    struct value *excess = plus(b, cast(b, element, DTYPE_INT64), (double)-low);
    return expr_plus(measure(b, excess, size_of(b, high - low)), low);
}

const struct expr *bounded_element(struct builder *b, struct value *x, int64_t position) {
    const struct expr *known = known_element(b, x, position);
    if (known || shape_max_count(x->shape) > MAX_MEASURED_ELEMENTS)
        return known;
    struct interval bounds = element_bounds(b, x, position);
    if (bounds.low < 0 || bounds.high > MAX_USEFUL_BOUND)
        return NULL;
    void **symbol = symbol_slot(b, x, position);
    if (!*symbol)
        *symbol =
            (void *)measure_element(b, x, position, (int64_t)bounds.low, (int64_t)bounds.high);
    return *symbol;
}
