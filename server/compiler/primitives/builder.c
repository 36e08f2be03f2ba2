// Places nodes and decides which of them fold; constants, run-time checks and regions.
#include "server/compiler/primitives/builder_internal.h"

#include "server/compiler/base/table.h"

// The evaluator does some 50 million steps a second. Past this, work on constants that is out of
// proportion to the weights is left to the artifact.
static const double max_folded_work = 1 << 26;
// A computed table, such as the source positions of a resize, may be stored up to this size.
enum { MAX_FOLDED_TABLE = 1 << 14 };
// The nodes in a size, beyond which it gets a symbol. That hides what it is equal to, so it is
// late.
enum { MAX_SPELLED_SIZE = 64 };

struct builder builder_for(struct program *program, struct region *region) {
    struct context *context = program->context;
    return (struct builder){program, context, region, NULL, table_new(context), table_new(context),
                            1};
}

struct builder builder_inside(const struct builder *b) {
    struct builder inner = builder_for(b->program, NEW(b->context, struct region));
    inner.source = b->source;
    inner.repetitions = b->repetitions;
    return inner;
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

static const struct expr *new_symbol(struct builder *b, struct value *count, int64_t low,
                                     int64_t high) {
    int id = b->program->symbol_count++;
    struct value *stored = demand(b, count, DEMAND_STORED);
    struct node *node = start_node(b, NODE_MEASURE, &stored, 1);
    node->expr = expr_symbol(b->context, id, format(b->context, "count%d", id), low > 0 ? low : 0,
                             high > 0 ? high : 0);
    place_node(b, node);
    return node->expr;
}

const struct expr *measure(struct builder *b, struct value *count, const struct expr *bound) {
    count = reshape(b, cast(b, count, DTYPE_INT64), (struct tuple){0});
    const struct expr *known = known_element(b, count, 0);
    if (known && known->low >= 0 && expr_is_at_most(known, bound))
        return known;
    const struct expr *symbol = new_symbol(b, count, 0, bound->high);
    if (!require_at_most(b, symbol, bound))
        require_unreachable(b);
    return symbol;
}

struct value *abbreviate_sizes(struct builder *b, struct value *x) {
    struct tuple shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        const struct expr *size = shape.at[axis];
        if (size->size <= MAX_SPELLED_SIZE)
            continue;
        void **symbol = table_slot(b->abbreviations, &size, sizeof size);
        if (!*symbol)
            *symbol = (void *)new_symbol(b, size_scalar(b, size), size->low, size->high);
        shape.at[axis] = *symbol;
    }
    return tuple_equal(shape, x->shape) ? x : view(b, x, shape, shape_index(shape));
}

static void require_nonnegative(struct builder *b, const struct expr *expr) {
    void **seen = table_slot(b->required, &expr, sizeof expr);
    if (*seen || expr_is_nonnegative(expr))
        return;
    struct node *node = *seen = start_node(b, NODE_REQUIRE, NULL, 0);
    node->expr = expr;
    place_node(b, node);
}

void require_unreachable(struct builder *b) {
    require_nonnegative(b, size_of(b, -1));
}

bool require_at_most(struct builder *b, const struct expr *x, const struct expr *y) {
    if (expr_is_at_most(x, y))
        return true;
    if (x->low > y->high || expr_sub(y, x)->high < 0)
        return false;
    require_nonnegative(b, expr_sub(y, x));
    return true;
}

// Records that an unbounded dimension is `size`, if that is a number or an earlier dimension.
static bool try_solution(struct program *program, const struct expr *symbol,
                         const struct expr *size) {
    size_t count = program->dimensions.count;
    if (symbol->kind != EXPR_SYMBOL || (size_t)symbol->id >= count)
        return false;
    struct dimension *dimension = &program->dimensions.at[symbol->id];
    bool is_dimension = size->kind == EXPR_SYMBOL && (size_t)size->id < count;
    bool is_simpler =
        expr_is_constant(size) ||
        (is_dimension && (size->id < symbol->id || program->dimensions.at[size->id].is_bounded));
    if (dimension->is_bounded || dimension->size != symbol || !is_simpler)
        return false;
    dimension->size = size;
    return true;
}

// Whether the region checks that a quotient leaves no remainder.
static bool is_exact_quotient(const struct region *region, const struct expr *factor) {
    if (factor->kind != EXPR_DIV || !expr_is_constant(factor->right))
        return false;
    const struct expr *check = expr_sub(expr_mul(factor, factor->right), factor->left);
    for_each (node, region->nodes) {
        if (node->kind == NODE_REQUIRE && node->expr == check)
            return true;
    }
    return false;
}

void solve_dimension(struct program *program, const struct region *region,
                     const struct expr *difference) {
    for (size_t i = 0; i < difference->term_count; i++) {
        struct term term = difference->terms[i];
        const struct expr *rest = expr_sub(expr_times(term.factor, term.coefficient), difference);
        int64_t sign = term.coefficient < 0 ? -1 : 1;
        const struct expr *size = expr_over(expr_times(rest, sign), term.coefficient * sign);
        if (expr_times(size, term.coefficient) != rest)
            continue;
        if (try_solution(program, term.factor, size))
            return;
        if (expr_is_constant(size) && is_exact_quotient(region, term.factor))
            solve_dimension(program, region,
                            expr_sub(term.factor->left, expr_mul(size, term.factor->right)));
    }
}

bool require_equal(struct builder *b, const struct expr *x, const struct expr *y) {
    if (x == y)
        return true;
    if (!require_at_most(b, x, y) || !require_at_most(b, y, x))
        return false;
    solve_dimension(b->program, b->region, expr_sub(x, y));
    return true;
}

struct value *add_parameter(struct builder *b, enum dtype dtype, struct tuple shape) {
    struct value *parameter = value_new(&b->program->graph, dtype, shape);
    push(b->context, &b->region->parameters, parameter);
    return parameter;
}

void add_result(struct builder *b, struct value *x) {
    push(b->context, &b->region->results, demand(b, x, DEMAND_STORED));
}

static void check_same_tensor_type(struct builder *b, const struct value *x,
                                   const struct value *y) {
    if (x->dtype != y->dtype || !tuple_equal(x->shape, y->shape))
        refuse(b->context, "one value must be both %s and %s", value_type_text(b->context, x),
               value_type_text(b->context, y));
}

struct values build_if(struct builder *b, struct value *condition, struct region *then,
                       struct region *otherwise) {
    condition = demand(b, condition, DEMAND_STORED);
    struct node *node = start_node(b, NODE_IF, &condition, 1);
    push(b->context, &node->regions, then);
    push(b->context, &node->regions, otherwise);
    for (size_t i = 0; i < then->results.count; i++) {
        check_same_tensor_type(b, then->results.at[i], otherwise->results.at[i]);
        add_output(b, node, then->results.at[i]->dtype, then->results.at[i]->shape);
    }
    place_node(b, node);
    return node->outputs;
}

struct values build_loop(struct builder *b, struct value *limit, struct values carried,
                         struct region *body, const struct expr *capacity) {
    limit = demand(b, limit, DEMAND_STORED);
    struct node *node = start_node(b, NODE_LOOP, &limit, 1);
    node->expr = capacity;
    push(b->context, &node->regions, body);
    add_output(b, node, DTYPE_INT64, (struct tuple){0});
    for (size_t i = 0; i < body->results.count; i++) {
        const struct value *result = body->results.at[i];
        if (i >= carried.count) {
            add_output(b, node, result->dtype, tuple_insert(result->shape, 0, capacity));
            continue;
        }
        check_same_tensor_type(b, carried.at[i], body->parameters.at[1 + i]);
        check_same_tensor_type(b, carried.at[i], result);
        push(b->context, &node->inputs, demand(b, carried.at[i], DEMAND_STORED));
        add_output(b, node, result->dtype, result->shape);
    }
    place_node(b, node);
    return node->outputs;
}
