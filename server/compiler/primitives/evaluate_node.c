// The meaning of each primitive. Sums of floats are taken in double.
#include "server/compiler/primitives/evaluate.h"

#include "server/compiler/ir/routine.h"

// Walks the indices of a shape in row-major order.
struct cursor {
    int rank;
    int64_t size[MAX_RANK], at[MAX_RANK];
    size_t position, count;
};

static struct cursor cursor_over(struct tuple shape) {
    struct cursor cursor = {.rank = shape.rank, .count = (size_t)shape_max_count(shape)};
    for (int axis = 0; axis < shape.rank; axis++)
        cursor.size[axis] = shape.at[axis]->constant;
    return cursor;
}

static void advance(struct cursor *cursor) {
    cursor->position++;
    for (int axis = cursor->rank - 1; axis >= 0 && ++cursor->at[axis] == cursor->size[axis]; axis--)
        cursor->at[axis] = 0;
}

static size_t count_between(struct tuple shape, int start, int end) {
    return (size_t)shape_max_count(tuple_slice(shape, start, end));
}

static size_t count_of(const struct value *value) {
    return (size_t)shape_max_count(value->shape);
}

static union scalar element(const struct value *value, size_t position) {
    return scalar_load(value->dtype, value->data, position);
}

static void copy_element(void *to, size_t to_position, const struct value *from, size_t position) {
    size_t size = dtype_size(from->dtype);
    memcpy((char *)to + to_position * size, (const char *)from->data + position * size, size);
}

// Combines in the widest type of the class.
static union scalar combine(enum operation operation, enum dtype dtype, union scalar a,
                            union scalar b) {
    dtype = dtype == DTYPE_FLOAT ? DTYPE_DOUBLE : dtype;
    return operation_apply(operation, dtype, dtype, (union scalar[]){a, b});
}

static union scalar multiply_add(enum dtype dtype, union scalar sum, union scalar a,
                                 union scalar b) {
    if (dtype == DTYPE_FLOAT || dtype == DTYPE_DOUBLE)
        return (union scalar){.real = sum.real + a.real * b.real};
    return (union scalar){
        .integer = (int64_t)((uint64_t)sum.integer + (uint64_t)a.integer * (uint64_t)b.integer)};
}

static void evaluate_map(const struct node *node, const struct value *result, void *out) {
    enum dtype from = node->inputs.at[node->inputs.count - 1]->dtype;
    for (size_t i = 0, count = count_of(result); i < count; i++) {
        union scalar operands[MAX_OPERANDS];
        for (size_t j = 0; j < node->inputs.count; j++)
            operands[j] = element(node->inputs.at[j], i);
        scalar_store(result->dtype, out, i,
                     operation_apply(node->operation, from, result->dtype, operands));
    }
}

static void evaluate_iota(const struct node *node, const struct value *result, int64_t *out) {
    for (struct cursor c = cursor_over(result->shape); c.position < c.count; advance(&c))
        out[c.position] = expr_evaluate(node->expr, c.at);
}

// The position in input 0 that the indices, from input `first` on, give at `position`.
static size_t indexed_position(struct context *context, const struct node *node, size_t first,
                               size_t position) {
    struct tuple shape = node->inputs.at[0]->shape;
    size_t found = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t at = element(node->inputs.at[first + (size_t)axis], position).integer;
        if (at < 0 || at >= shape.at[axis]->constant)
            refuse(context, "an index is out of range for axis %d, of size %" PRId64, axis,
                   shape.at[axis]->constant);
        found = found * (size_t)shape.at[axis]->constant + (size_t)at;
    }
    return found;
}

static void evaluate_gather(struct context *context, const struct node *node,
                            const struct value *result, void *out) {
    for (size_t i = 0, count = count_of(result); i < count; i++)
        copy_element(out, i, node->inputs.at[0], indexed_position(context, node, 1, i));
}

static void evaluate_scatter(struct context *context, const struct node *node, void *out) {
    const struct value *data = node->inputs.at[0], *updates = node->inputs.at[1];
    memcpy(out, data->data, value_max_bytes(context, data));
    for (size_t i = 0, count = count_of(updates); i < count; i++) {
        size_t position = indexed_position(context, node, 2, i);
        union scalar update = element(updates, i);
        if (node->operation != OP_NONE)
            update = combine(node->operation, data->dtype, scalar_load(data->dtype, out, position),
                             update);
        scalar_store(data->dtype, out, position, update);
    }
}

static void evaluate_concat(const struct node *node, const struct value *result, char *out) {
    for (size_t i = 0, outer = count_between(result->shape, 0, node->axis); i < outer; i++) {
        for_each (part, node->inputs) {
            size_t size =
                count_between(part->shape, node->axis, part->shape.rank) * dtype_size(part->dtype);
            memcpy(out, (const char *)part->data + i * size, size);
            out += size;
        }
    }
}

static void evaluate_reduce(const struct node *node, const struct value *result, void *out) {
    const struct value *x = node->inputs.at[0];
    size_t length = count_between(x->shape, result->shape.rank, x->shape.rank);
    for (size_t i = 0, count = count_of(result); i < count; i++) {
        union scalar total = operation_identity(node->operation, x->dtype);
        for (size_t j = 0; j < length; j++)
            total = combine(node->operation, x->dtype, total, element(x, i * length + j));
        scalar_store(x->dtype, out, i, total);
    }
}

static void evaluate_scan(const struct node *node, void *out) {
    const struct value *x = node->inputs.at[0];
    size_t inner = count_between(x->shape, node->axis + 1, x->shape.rank);
    for (struct cursor c = cursor_over(x->shape); c.position < c.count; advance(&c)) {
        union scalar total = element(x, c.position);
        if (c.at[node->axis] > 0)
            total = combine(node->operation, x->dtype,
                            scalar_load(x->dtype, out, c.position - inner), total);
        scalar_store(x->dtype, out, c.position, total);
    }
}

static void evaluate_contract(const struct node *node, const struct value *result, void *out) {
    const struct value *a = node->inputs.at[0], *b = node->inputs.at[1];
    int batch_rank = node->contraction.batch_rank, last = result->shape.rank - 1;
    size_t rows = count_between(result->shape, batch_rank, last);
    size_t depth = count_between(a->shape, last, a->shape.rank);
    size_t columns = (size_t)result->shape.at[last]->constant;
    for (size_t i = 0, count = count_of(result); i < count; i++) {
        size_t row = i / columns, column = i % columns, batch = row / rows;
        union scalar sum = operation_identity(OP_ADD, a->dtype);
        for (size_t k = 0; k < depth; k++)
            sum = multiply_add(a->dtype, sum, element(a, row * depth + k),
                               element(b, (batch * depth + k) * columns + column));
        scalar_store(a->dtype, out, i, sum);
    }
}

// The pixel of the input, counted across the batch, where an output meets a tap; or -1.
static int64_t window_pixel(const struct node *node, const int64_t *index, const int64_t *tap) {
    const struct window *window = node->window;
    int64_t pixel = index[0];
    for (int axis = 0; axis < window->taps.rank; axis++) {
        int64_t size = node->inputs.at[0]->shape.at[1 + axis]->constant;
        int64_t at = index[1 + axis] * window->strides.at[axis]->constant +
                     tap[axis] * window->dilations.at[axis]->constant -
                     window->before.at[axis]->constant;
        if (at < 0 || at >= size)
            return -1;
        pixel = pixel * size + at;
    }
    return pixel;
}

static void evaluate_convolve(const struct node *node, const struct value *result, void *out) {
    const struct value *x = node->inputs.at[0], *filters = node->inputs.at[1];
    const struct cursor taps = cursor_over(node->window->taps);
    size_t channels = (size_t)x->shape.at[x->shape.rank - 1]->constant;
    size_t group_size = (size_t)filters->shape.at[1]->constant;
    for (struct cursor c = cursor_over(result->shape); c.position < c.count; advance(&c)) {
        size_t filter = (size_t)c.at[c.rank - 1];
        size_t first =
            group_size ? filter * (channels / group_size) / (size_t)c.size[c.rank - 1] * group_size
                       : 0;
        union scalar sum = operation_identity(OP_ADD, x->dtype);
        for (struct cursor tap = taps; tap.position < tap.count; advance(&tap)) {
            int64_t pixel = window_pixel(node, c.at, tap.at);
            for (size_t k = 0; pixel >= 0 && k < group_size; k++)
                sum = multiply_add(
                    x->dtype, sum, element(x, (size_t)pixel * channels + first + k),
                    element(filters, (filter * group_size + k) * tap.count + tap.position));
        }
        scalar_store(x->dtype, out, c.position, sum);
    }
}

static void evaluate_window(const struct node *node, const struct value *result, void *out) {
    const struct value *x = node->inputs.at[0];
    const struct cursor taps = cursor_over(node->window->taps);
    for (struct cursor c = cursor_over(result->shape); c.position < c.count; advance(&c)) {
        size_t channels = (size_t)c.size[c.rank - 1], channel = (size_t)c.at[c.rank - 1];
        union scalar total = operation_identity(node->operation, x->dtype);
        for (struct cursor tap = taps; tap.position < tap.count; advance(&tap)) {
            int64_t pixel = window_pixel(node, c.at, tap.at);
            if (pixel < 0)
                continue;
            union scalar term = element(x, (size_t)pixel * channels + channel);
            if (node->inputs.count > 1)
                term = combine(OP_MULTIPLY, x->dtype, term,
                               element(node->inputs.at[1], tap.position * channels + channel));
            total = combine(node->operation, x->dtype, total, term);
        }
        scalar_store(x->dtype, out, c.position, total);
    }
}

// Every 3x3 filter may pass through a transform, so a run of tiles is done at once.
enum { RUN = 64 };

typedef double tile_run[MAX_TRANSFORM_SIZE][MAX_TRANSFORM_SIZE][RUN];

// Applies the matrix along the first axis of `from`, which becomes the second of `to`.
static void transform_axis(const struct small_matrix *matrix, int others, tile_run from,
                           tile_run to) {
    for (int other = 0; other < others; other++) {
        for (int row = 0; row < matrix->rows; row++) {
            double sums[RUN] = {0};
            for (int k = 0; k < matrix->columns; k++)
                for (int i = 0; i < RUN; i++)
                    sums[i] += matrix->entries[row * matrix->columns + k] * from[k][other][i];
            memcpy(to[other][row], sums, sizeof sums);
        }
    }
}

static void evaluate_transform(const struct node *node, const struct value *result, float *out) {
    const struct small_matrix *matrix = node->transform;
    size_t rows = (size_t)matrix->rows, columns = (size_t)matrix->columns;
    size_t plane = count_between(result->shape, 2, result->shape.rank);
    tile_run tiles = {0}, halfway = {0};
    for (size_t at = 0; at < plane; at += RUN) {
        size_t size = sizeof(float) * (plane - at < RUN ? plane - at : RUN);
        float run[RUN] = {0};
        for (size_t k = 0; k < columns * columns; k++) {
            memcpy(run, (const char *)node->inputs.at[0]->data + (k * plane + at) * sizeof *run,
                   size);
            for (int i = 0; i < RUN; i++)
                tiles[k / columns][k % columns][i] = run[i];
        }
        transform_axis(matrix, matrix->columns, tiles, halfway);
        transform_axis(matrix, matrix->rows, halfway, tiles);
        for (size_t k = 0; k < rows * rows; k++) {
            for (int i = 0; i < RUN; i++)
                run[i] = (float)tiles[k / rows][k % rows][i];
            memcpy(out + k * plane + at, run, size);
        }
    }
}

static void evaluate_routine(struct context *context, const struct node *node,
                             void *const *outputs) {
    size_t input_count = node->inputs.count, count = input_count + node->outputs.count;
    void **tensors = NEW_ARRAY(context, void *, count);
    ptrdiff_t *sizes = NEW_ARRAY(context, ptrdiff_t, count * MAX_RANK), *next = sizes;
    for (size_t i = 0; i < count; i++) {
        struct value *value =
            i < input_count ? node->inputs.at[i] : node->outputs.at[i - input_count];
        tensors[i] =
            i < input_count ? evaluate(context, value) : outputs[i - input_count]; // aligned
        for (int axis = 0; axis < value->shape.rank; axis++)
            *next++ = value->shape.at[axis]->constant;
    }
    if (node->routine->function(tensors, sizes) != 0)
        refuse(context, "its constant inputs are out of range");
    for (size_t i = 0; i < input_count; i++)
        block_free(context, tensors[i]);
}

void evaluate_node(struct context *context, const struct node *node, void *const *outputs) {
    const struct value *result = node->outputs.at[0];
    void *out = outputs[0];
    if (evaluate_by_shortcut(node, out))
        return;
    switch (node->kind) {
    case NODE_MAP: evaluate_map(node, result, out); break;
    case NODE_IOTA: evaluate_iota(node, result, out); break;
    case NODE_VIEW: evaluate_view(context, node, out); break;
    case NODE_GATHER: evaluate_gather(context, node, result, out); break;
    case NODE_CONCAT: evaluate_concat(node, result, out); break;
    case NODE_REDUCE: evaluate_reduce(node, result, out); break;
    case NODE_SCAN: evaluate_scan(node, out); break;
    case NODE_SCATTER: evaluate_scatter(context, node, out); break;
    case NODE_CONTRACT: evaluate_contract(node, result, out); break;
    case NODE_CONVOLVE: evaluate_convolve(node, result, out); break;
    case NODE_WINDOW: evaluate_window(node, result, out); break;
    case NODE_TRANSFORM: evaluate_transform(node, result, out); break;
    case NODE_ROUTINE: evaluate_routine(context, node, outputs); break;
    default: defect(context, "a %s can't be evaluated", node_kind_name(node->kind));
    }
}
