// Makes constants and places nodes, and decides which of those fold.
#include "server/compiler/primitives/builder_internal.h"

#include "server/compiler/base/table.h"

// The evaluator does some 50 million steps a second. Past this, work on constants that is out of
// proportion to the weights is left to the artifact.
static const double max_folded_work = 1 << 26;
// A computed table, such as the source positions of a resize, may be stored up to this size.
enum { MAX_FOLDED_TABLE = 1 << 14 };

struct builder builder_for(struct program *program, struct region *region) {
    struct context *context = program->context;
    return (struct builder){program, context, region, NULL, table_new(context), table_new(context),
                            1};
}

struct node *start_node(struct builder *b, enum node_kind kind, struct value *const *inputs,
                        size_t count) {
    struct node *node = node_new(b->context, kind);
    node->source = b->source;
    node->inputs =
        (struct values){duplicate(b->context, inputs, count, sizeof *inputs), count, count};
    return node;
}

struct value *add_output(struct builder *b, struct node *node, enum dtype dtype,
                         struct tuple shape) {
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.at[axis]->high < 0)
            refuse(b->context, "a tensor would have the shape %s", tuple_text(b->context, shape));
    node_add_output(b->context, node, value_new(&b->program->graph, dtype, shape));
    return node->outputs.at[node->outputs.count - 1];
}

static bool has_symbols(const struct expr *expr) {
    for (size_t i = 0; i < expr->term_count; i++)
        if (has_symbols(expr->terms[i].factor))
            return true;
    return expr->kind == EXPR_SYMBOL ||
           (expr->right && (has_symbols(expr->left) || has_symbols(expr->right)));
}

static bool tuple_has_symbols(struct tuple tuple) {
    for (int axis = 0; axis < tuple.rank; axis++)
        if (has_symbols(tuple.at[axis]))
            return true;
    return false;
}

static bool is_evaluable(const struct node *node) {
    for_each (input, node->inputs) {
        if (!input->is_constant)
            return false;
    }
    for_each (output, node->outputs) {
        if (!shape_is_static(output->shape))
            return false;
    }
    return node->outputs.count > 0 && node->regions.count == 0 && node->contraction.panel == 0 &&
           !(node->routine && !node->routine->function) &&
           !(node->expr && has_symbols(node->expr)) &&
           !(node->view && tuple_has_symbols(node->view->source)) &&
           !(node->window && tuple_has_symbols(node->window->before));
}

static double count_of(const struct value *value) {
    return (double)shape_max_count(value->shape);
}

static double work_of(const struct node *node) {
    const struct value *output = node->outputs.at[0];
    double work = count_of(output);
    if (node->kind == NODE_CONTRACT && output->shape.rank > 0)
        return count_of(node->inputs.at[0]) *
               (double)output->shape.at[output->shape.rank - 1]->high;
    if (node->kind == NODE_CONVOLVE) {
        struct tuple filters = node->inputs.at[1]->shape;
        return work * (double)shape_max_count(tuple_slice(filters, 1, filters.rank));
    }
    return node->window ? work * (double)shape_max_count(node->window->taps) : work;
}

// A constant folds unless that would make the artifact much larger, as a broadcast would.
static bool fold(struct node *node) {
    double sources = 0;
    bool is_literal = true;
    for_each (input, node->inputs) {
        // One constant may be several of the inputs, so only a concatenation's add up.
        double count = (double)input->source_count;
        sources = node->kind == NODE_CONCAT ? sources + count : count > sources ? count : sources;
        is_literal &= input->is_literal;
    }
    if (work_of(node) > max_folded_work + 4 * sources)
        return false;
    double count = count_of(node->outputs.at[0]);
    bool is_cheap = node->kind == NODE_VIEW || node->kind == NODE_IOTA;
    bool folds = count <= sources || count <= (is_cheap ? 1 : MAX_FOLDED_TABLE);
    for_each (output, node->outputs) {
        output->is_constant = true;
        output->is_folded = folds;
        output->is_literal = is_literal && count_of(output) == 1;
        output->source_count = (int64_t)(folds ? count_of(output) : sources);
    }
    return folds;
}

void place_node(struct builder *b, struct node *node) {
    if (!is_evaluable(node) || !fold(node))
        region_append(b->context, b->region, node);
}

struct value *finish_node(struct builder *b, struct node *node, enum dtype dtype,
                          struct tuple shape) {
    struct value *output = add_output(b, node, dtype, shape);
    place_node(b, node);
    return follow_elements(b, output);
}

struct value *constant_tensor(struct builder *b, enum dtype dtype, struct tuple shape,
                              const void *data) {
    struct value *constant = constant_new(&b->program->graph, dtype, shape, data);
    constant->is_literal = shape_max_count(shape) == 1;
    return constant;
}

struct value *literal(struct builder *b, enum dtype dtype, union scalar value) {
    void *data = allocate(b->context, 1, sizeof value);
    scalar_store(dtype, data, 0, value);
    return constant_tensor(b, dtype, (struct tuple){0}, data);
}

static struct value *converted(struct builder *b, enum dtype from, enum dtype to,
                               union scalar value) {
    if (!dtype_is_native(to))
        refuse(b->context, "it can't compute on %s", dtype_name(to));
    return literal(b, to, operation_apply(OP_CAST, from, to, &value));
}

struct value *number(struct builder *b, enum dtype dtype, double value) {
    return converted(b, DTYPE_DOUBLE, dtype, (union scalar){.real = value});
}

struct value *integer(struct builder *b, enum dtype dtype, int64_t value) {
    return converted(b, DTYPE_INT64, dtype, (union scalar){.integer = value});
}

struct value *zero(struct builder *b, enum dtype dtype) {
    return literal(b, dtype, (union scalar){.integer = 0});
}
