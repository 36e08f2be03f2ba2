// Interval arithmetic over the primitives that compute an element.
#include "server/compiler/primitives/bounds.h"

#include "server/compiler/base/table.h"
#include "server/compiler/primitives/evaluate.h"
#include "server/compiler/primitives/sizes.h"

#include <math.h>

enum { MAX_DEPTH = 64, MAX_STEPS = 512, MAX_READ_ELEMENTS = 1024, MAX_MEASURED_ELEMENTS = 64 };
// A position that stands for every element of a tensor.
enum { ANYWHERE = -1 };
// Beyond this a double skips integers.
static const double exact_limit = 0x1p53;
// Far more than the relative error of a library function.
static const double library_error = 0x1p-16;

struct search {
    struct builder *builder;
    int depth, steps;
};

static struct interval whole_type(enum dtype dtype) {
    if (!dtype_is_native(dtype) || dtype_is(dtype, CLASS_FLOAT))
        return (struct interval){-INFINITY, INFINITY, true};
    double high = dtype == DTYPE_UINT64 ? 0x1p64 : (double)scalar_highest(dtype).integer;
    return (struct interval){(double)scalar_lowest(dtype).integer, high, false};
}

static struct interval either(struct interval x, struct interval y) {
    return (struct interval){fmin(x.low, y.low), fmax(x.high, y.high),
                             x.may_be_nan || y.may_be_nan};
}

static struct interval point(double x) {
    return isnan(x) ? whole_type(DTYPE_DOUBLE) : (struct interval){x, x, false};
}

static double integer_towards(double x, double direction) {
    return fabs(x) < exact_limit ? x : nextafter(x, direction);
}

static struct interval size_bounds(const struct expr *size) {
    return (struct interval){integer_towards((double)size->low, -INFINITY),
                             integer_towards((double)size->high, INFINITY), false};
}

static double float_towards(double x, float direction) {
    float rounded = (float)x;
    bool falls_short = direction > 0 ? rounded < x : rounded > x;
    return falls_short ? nextafterf(rounded, direction) : rounded;
}

// What real numbers become as elements of a type, which may round, truncate or wrap them.
static struct interval stored_as(enum dtype dtype, struct interval x) {
    if (dtype == DTYPE_DOUBLE)
        return x;
    if (dtype == DTYPE_FLOAT)
        return (struct interval){float_towards(x.low, -INFINITY), float_towards(x.high, INFINITY),
                                 x.may_be_nan};
    struct interval whole = whole_type(dtype);
    x = x.may_be_nan ? either(x, point(0)) : x;
    double low = integer_towards(trunc(x.low), -INFINITY);
    double high = integer_towards(trunc(x.high), INFINITY);
    if ((dtype == DTYPE_INT32 || dtype == DTYPE_INT64) && high >= whole.low)
        low = fmax(low, whole.low);
    return low >= whole.low && high <= whole.high ? (struct interval){low, high, false} : whole;
}

static struct interval loosened(struct interval x, double error) {
    return (struct interval){x.low * (x.low > 0 ? 1 - error : 1 + error),
                             x.high * (x.high > 0 ? 1 + error : 1 - error), x.may_be_nan};
}

static bool holds_zero(struct interval x) {
    return x.low <= 0 && x.high >= 0;
}

// For an operation that is monotonic in each operand. With one operand, x and y are the same.
static struct interval corners(enum operation operation, struct interval x, struct interval y) {
    struct interval result = {INFINITY, -INFINITY, x.may_be_nan || y.may_be_nan};
    for (int corner = 0; corner < 4; corner++) {
        union scalar operands[MAX_OPERANDS] = {{.real = corner & 1 ? x.high : x.low},
                                               {.real = corner & 2 ? y.high : y.low}};
        double real = operation_apply(operation, DTYPE_DOUBLE, DTYPE_DOUBLE, operands).real;
        result = either(result, point(real));
    }
    return result;
}

static struct interval product(struct interval x, struct interval y) {
    struct interval result = corners(OP_MULTIPLY, x, y);
    result.may_be_nan |= isinf(result.low) || isinf(result.high);
    return result;
}

static struct interval magnitude(struct interval x) {
    return (struct interval){fmax(fmax(x.low, -x.high), 0), fmax(x.high, -x.low), x.may_be_nan};
}

static struct interval integer_remainder(struct interval x, struct interval y) {
    double most = fmax(magnitude(y).high - 1, 0);
    return (struct interval){fmax(fmin(x.low, 0), -most), fmin(fmax(x.high, 0), most), false};
}

static struct interval bound_operation(enum operation operation, enum dtype dtype,
                                       struct interval x, struct interval y) {
    struct interval whole = whole_type(dtype);
    switch (operation) {
    case OP_MINIMUM:
    case OP_MAXIMUM: return corners(operation, x, y);
    case OP_SELECT: return either(x, y);
    case OP_CAST: return stored_as(dtype, x);
    case OP_ABS: return stored_as(dtype, magnitude(x));
    case OP_MULTIPLY: return stored_as(dtype, product(x, y));
    case OP_DIVIDE: return holds_zero(y) ? whole : stored_as(dtype, corners(operation, x, y));
    case OP_REMAINDER: return dtype_is(dtype, CLASS_FLOAT) ? whole : integer_remainder(x, y);
    case OP_ADD:
    case OP_SUBTRACT:
    case OP_NEGATE:
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND:
    case OP_SQRT: return stored_as(dtype, corners(operation, x, y));
    case OP_POWER:
        if (x.low < 0 || (x.low == 0 && y.low < 0))
            return whole;
        return stored_as(dtype, loosened(corners(operation, x, y), library_error));
    case OP_EXP:
    case OP_LOG:
    case OP_TANH: return stored_as(dtype, loosened(corners(operation, x, y), library_error));
    default: return whole;
    }
}

static struct interval bound_element(struct search *search, struct value *x, int64_t position);

// A selection's operands are those after its condition.
static struct interval bound_map(struct search *search, const struct node *node, int64_t position) {
    struct value *first = node->inputs.at[node->operation == OP_SELECT];
    struct value *last = node->inputs.at[node->inputs.count - 1];
    struct interval x = bound_element(search, first, position);
    struct interval y = last == first ? x : bound_element(search, last, position);
    return bound_operation(node->operation, node->outputs.at[0]->dtype, x, y);
}

// Of a reduction or a scan, in which each result combines `count` elements.
static struct interval bound_total(struct search *search, const struct node *node,
                                   const struct expr *count) {
    enum dtype dtype = node->outputs.at[0]->dtype;
    struct interval x = bound_element(search, node->inputs.at[0], ANYWHERE);
    struct interval whole = whole_type(dtype);
    double most = (double)count->high;
    // Every step on floats may round.
    double drift = dtype_is(dtype, CLASS_FLOAT) ? exp(most * 0x1p-23) : 1;
    switch (node->operation) {
    case OP_ADD: return stored_as(dtype, product(x, (struct interval){0, most * drift, false}));
    case OP_MULTIPLY:
        x.high = pow(fmax(x.high, 1), most) * drift;
        return x.low < 0 ? whole : stored_as(dtype, either(x, point(0)));
    case OP_MINIMUM: return count->low > 0 ? x : either(x, point(whole.high));
    case OP_MAXIMUM: return count->low > 0 ? x : either(x, point(whole.low));
    default: return whole;
    }
}

static const struct expr *reduced_count(struct builder *b, const struct node *node) {
    struct tuple shape = node->inputs.at[0]->shape;
    return shape_count(b->context, tuple_slice(shape, node->outputs.at[0]->shape.rank, shape.rank));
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
        return whole_type(x->dtype);
    struct interval result = bound_element(search, node->inputs.at[0], ANYWHERE);
    for (size_t i = 1; i < sources; i++)
        result = either(result, bound_element(search, node->inputs.at[i], ANYWHERE));
    return result;
}

static struct interval bound_computed(struct search *search, struct value *x, int64_t position) {
    const struct node *node = x->producer;
    switch (node->kind) {
    case NODE_IOTA: return size_bounds(node->expr);
    case NODE_MAP: return bound_map(search, node, position);
    case NODE_REDUCE: return bound_total(search, node, reduced_count(search->builder, node));
    case NODE_SCAN: return bound_total(search, node, x->shape.at[node->axis]);
    case NODE_VIEW:
    case NODE_CONCAT:
    case NODE_GATHER: return bound_moved(search, x, position);
    default: return whole_type(x->dtype);
    }
}

static struct interval bound_constant(struct builder *b, struct value *x, int64_t position) {
    union scalar element = scalar_load(x->dtype, constant_data(b->context, x), (size_t)position);
    if (dtype_is(x->dtype, CLASS_FLOAT))
        return point(element.real);
    if (x->dtype == DTYPE_UINT64 && element.integer < 0)
        return whole_type(x->dtype);
    double real = (double)element.integer;
    return (struct interval){integer_towards(real, -INFINITY), integer_towards(real, INFINITY)};
}

static struct interval bound_constants(struct builder *b, struct value *x) {
    struct interval result = point(0);
    for (int64_t i = 0, count = shape_max_count(x->shape); i < count; i++)
        result = i == 0 ? bound_constant(b, x, i) : either(result, bound_constant(b, x, i));
    return result;
}

static struct interval bound_element(struct search *search, struct value *x, int64_t position) {
    struct builder *b = search->builder;
    if (!dtype_is_native(x->dtype) || search->depth == MAX_DEPTH || search->steps++ >= MAX_STEPS)
        return whole_type(x->dtype);
    int64_t count = shape_max_count(x->shape);
    position = count == 1 && shape_is_static(x->shape) ? 0 : position;
    if (x->is_constant && count <= MAX_READ_ELEMENTS)
        return position == ANYWHERE ? bound_constants(b, x) : bound_constant(b, x, position);
    if (position != ANYWHERE && x->elements && x->elements[position])
        return size_bounds(x->elements[position]);
    if (!value_computer(x) || x->dtype == DTYPE_BOOL)
        return whole_type(x->dtype);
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
