// Binds indices, for the statements and the reductions of a tensor expression.
#include "server/compiler/library/environment.h"

// A reduction of fewer terms than this spends its time on folding a vector's lanes.
enum { MIN_TERMS_WITHIN = 32 };

// What a statement or a reduction leaves as it found it.
struct outside {
    struct binding *bindings;
    struct tuple extents;
    size_t fact_count, axiom_count;
    unsigned strided;
};

static struct outside enter(const struct environment *e) {
    return (struct outside){e->bindings, e->extents, e->facts.count, e->axioms.count, e->strided};
}

static void leave(struct environment *e, struct outside outside) {
    e->bindings = outside.bindings;
    e->extents = outside.extents;
    e->facts.count = outside.fact_count;
    e->axioms.count = outside.axiom_count;
    e->strided = outside.strided;
}

static void bind_index(struct environment *e, const struct syntax *index, struct tuple extents) {
    add_binding(e, (struct binding){index->name,
                                    index->kind == SYNTAX_GROUP ? BOUND_GROUP : BOUND_SIZE,
                                    .sizes = extents, .has_sizes = true, .is_index = true,
                                    .axis = e->extents.rank});
    e->extents = tuple_join(e->extents, extents);
}

// An index without a written extent. A group may have the name of one in the relation.
static struct tuple implied_extents(struct environment *e, const struct syntax *index,
                                    const struct syntax *body) {
    const struct binding *group = find_binding(e, index->name);
    struct tuple extents;
    if (index->kind == SYNTAX_GROUP && group && group->kind == BOUND_GROUP && group->has_sizes)
        return group->sizes;
    if (!infer_extents(e, index, body, &extents))
        refuse(e->context, "nothing gives the index '%s' an extent\n  %s", index->name,
               index->kind == SYNTAX_GROUP
                   ? "give it the name of a group in the relation"
                   : format(e->context, "write one, as in %s < n", index->name));
    return extents;
}

// Reductions.

static const struct expr *at_last(const struct expr *leaf, const void *argument) {
    (void)argument;
    return leaf->kind == EXPR_VARIABLE ? expr_plus(leaf->left, -1) : leaf;
}

static const struct expr *at_first(const struct expr *leaf, const void *argument) {
    (void)argument;
    return leaf->kind == EXPR_VARIABLE ? expr_constant(leaf->context, 0) : leaf;
}

// The most that an extent can be, over the indices that it depends on.
static const struct expr *greatest(const struct expr *extent) {
    const struct expr *last = expr_rewrite(extent, at_last, NULL);
    const struct expr *first = expr_rewrite(extent, at_first, NULL);
    return expr_is_at_most(extent, last)    ? last
           : expr_is_at_most(extent, first) ? first
                                            : expr_constant(extent->context, extent->high);
}

// Returns where the indices are within extents that depend on outer indices, as a truth's size.
static const struct expr *bind_reduced(struct environment *e, const struct syntax *reduction) {
    size_t count = reduction->operands.count - 1;
    const struct expr *within = size_of(e->b, 0);
    for (size_t i = 0; i < count; i++) {
        const struct syntax *index = reduction->operands.at[i];
        if (index->operands.count == 0) {
            bind_index(e, index, implied_extents(e, index, reduction->operands.at[count]));
            continue;
        }
        const struct expr *extent = evaluate_size(e, index->operands.at[0]);
        const struct expr *most = expr_at_least(greatest(extent), 0);
        const struct expr *variable = expr_variable(e->extents.rank, most);
        bind_index(e, index, (struct tuple){1, {most}});
        if (extent->has_variables)
            within = expr_min(within, expr_plus(expr_sub(extent, variable), -1));
    }
    push(e->context, &e->facts, within);
    return within;
}

static enum operation reduction_named(struct environment *e, const char *name) {
    static const char *const names[] = {
        [OP_ADD] = "sum", [OP_MULTIPLY] = "prod", [OP_MINIMUM] = "min", [OP_MAXIMUM] = "max"};
    for (enum operation operation = OP_NONE; operation < COUNT_OF(names); operation++)
        if (names[operation] && string_equal(names[operation], name))
            return operation;
    refuse(e->context, "there is no reduction '%s'\n  there are sum, prod, min and max", name);
}

struct factors LIST_OF(struct datum);

static void evaluate_factors(struct environment *e, const struct syntax *syntax,
                             struct factors *factors) {
    if (syntax_is_call(syntax, "*")) {
        evaluate_factors(e, syntax->operands.at[0], factors);
        syntax = syntax->operands.at[1];
    }
    push(e->context, factors, as_number(e, evaluate_expression(e, syntax)));
}

static struct datum product_of(struct environment *e, const struct datum *factors, size_t count) {
    struct datum product = factors[0];
    for (size_t i = 1; i < count; i++)
        product = apply_binary(e, "*", product, factors[i]);
    return product;
}

static bool varies_from(struct tuple shape, int first) {
    for (int axis = first; axis < shape.rank; axis++)
        if (!expr_is(shape.at[axis], 1))
            return true;
    return false;
}

// The sum of the factors' product as a matrix product, with a null tensor if that is not the way.
// Factors that are the same throughout the sum multiply its result.
static struct datum try_contraction(struct environment *e, struct factors factors, int rank) {
    struct factors inner = {0}, outer = {0};
    struct datum type = factors.at[0];
    for_each (factor, factors) {
        push(e->context, varies_from(datum_shape(e, factor), rank) ? &inner : &outer, factor);
        struct datum common = common_type(e, type, factor);
        type = (struct datum){common.dtype, common.is_weak, type.size ? factor.size : NULL};
    }
    if (inner.count < 2 || type.is_weak)
        return (struct datum){0};
    struct tuple ones = shape_over(e, (struct tuple){0});
    struct datum left = product_of(e, inner.at, inner.count - 1), right = inner.at[inner.count - 1];
    struct value *sum = sum_of_products(e, datum_tensor(e, left, type.dtype, ones),
                                        datum_tensor(e, right, type.dtype, ones), rank);
    for (size_t i = 0; sum && i < outer.count; i++) {
        struct value *scale = datum_tensor(e, outer.at[i], type.dtype, (struct tuple){0});
        struct tuple shape = tuple_slice(scale->shape, 0, scale->shape.rank > 0 ? rank : 0);
        sum = multiply(e->b, sum, reshape(e->b, scale, shape));
    }
    return sum ? tensor_datum(e, sum, type.dtype, false) : (struct datum){0};
}

// Whether vectors of neighbouring results are read better than vectors of one result's terms.
static bool runs_across(const struct environment *e, struct tuple terms, int rank) {
    int kept = rank - 1, last = terms.rank - 1;
    while (kept >= 0 && expr_is(terms.at[kept], 1))
        kept--;
    while (last > rank && expr_is(terms.at[last], 1))
        last--;
    return kept >= 0 && !(e->strided >> kept & 1) &&
           (e->strided >> last & 1 || (terms.at[last]->high < MIN_TERMS_WITHIN &&
                                       terms.at[last]->high < terms.at[kept]->high));
}

static struct datum reduce_datum(struct environment *e, enum operation operation, struct datum x,
                                 const struct expr *within, int rank) {
    struct builder *b = e->b;
    struct tuple reduced = tuple_join(tuple_slice(shape_over(e, (struct tuple){0}), 0, rank),
                                      tuple_slice(e->extents, rank, e->extents.rank));
    struct value *terms = datum_tensor(e, x, x.dtype, reduced);
    if (!expr_is_nonnegative(within))
        terms = choose(b, datum_tensor(e, exact_truth(within), DTYPE_BOOL, terms->shape), terms,
                       literal(b, terms->dtype, operation_identity(operation, terms->dtype)));
    terms = broadcast(b, terms, broadcast_shapes(b, terms->shape, reduced));
    struct value *result = reduce(b, operation, terms, axis_range(rank, e->extents.rank), false);
    if (result != terms && result->producer && result->producer->kind == NODE_REDUCE)
        result->producer->is_across = runs_across(e, terms->shape, rank);
    return tensor_datum(e, result, x.dtype, x.is_weak);
}

struct datum evaluate_reduction(struct environment *e, const struct syntax *syntax) {
    enum operation operation = reduction_named(e, syntax->name);
    struct outside outside = enter(e);
    const struct expr *within = bind_reduced(e, syntax);
    struct factors factors = {0};
    e->strided = 0;
    evaluate_factors(e, syntax->operands.at[syntax->operands.count - 1], &factors);
    struct datum result = {0};
    if (operation == OP_ADD && expr_is_nonnegative(within) && shape_max_count(e->extents) > 0)
        result = try_contraction(e, factors, outside.extents.rank);
    if (!result.tensor)
        result = reduce_datum(e, operation, product_of(e, factors.at, factors.count), within,
                              outside.extents.rank);
    leave(e, outside);
    return result;
}

// Statements.

static struct tuple written_extent(struct environment *e, const struct syntax *index) {
    const struct expr *extent = evaluate_size(e, index->operands.at[0]);
    if (extent->has_variables || !require_at_most(e->b, size_of(e->b, 0), extent))
        refuse(e->context, "the extent of '%s' %s", index->name,
               extent->has_variables ? "depends on another index"
                                     : format(e->context, "is %s", expr_text(extent)));
    return (struct tuple){1, {extent}};
}

// How many axes of the output each group stands for: -1 unless there is just one group.
static int group_width(const struct assignment *assignment, struct tuple shape) {
    int groups = 0;
    for_each (index, assignment->indices)
        groups += index->kind == SYNTAX_GROUP;
    return groups == 1 ? shape.rank - (int)assignment->indices.count + 1 : -1;
}

static void bind_assigned(struct environment *e, const struct assignment *assignment,
                          const struct binding *output) {
    struct tuple shape = output && output->has_sizes ? output->sizes : (struct tuple){.rank = -1};
    for_each (index, assignment->indices) {
        int axis = e->extents.rank;
        int width = index->kind == SYNTAX_GROUP ? group_width(assignment, shape) : 1;
        if (index->operands.count > 0)
            bind_index(e, index, written_extent(e, index));
        else if (width >= 0 && axis + width <= shape.rank)
            bind_index(e, index, tuple_slice(shape, axis, axis + width));
        else
            bind_index(e, index, implied_extents(e, index, assignment->value));
    }
}

// The relation's type wins where the value has none of its own, or is just wider.
static enum dtype output_type(struct environment *e, const struct binding *output, struct datum x) {
    enum dtype stated = output->dtype;
    if (stated == DTYPE_NONE)
        return x.is_weak && !x.size ? e->real : x.dtype;
    bool is_narrowed = dtype_is(stated, CLASS_FLOAT) && !dtype_is_native(stated) &&
                       (x.dtype == DTYPE_FLOAT || x.dtype == stated);
    bool is_widened = stated == DTYPE_FLOAT && !x.size && x.dtype != DTYPE_DOUBLE;
    bool adapts = x.dtype == DTYPE_BOOL || (x.is_weak && (x.size || dtype_is(stated, CLASS_FLOAT)));
    if (stated != x.dtype && !is_narrowed && !is_widened && !adapts)
        refuse(e->context,
               "the relation makes '%s' %s, but its value is %s\n  convert it with %s(...)",
               output->name, dtype_name(stated), x.is_weak ? "a real number" : dtype_name(x.dtype),
               dtype_name(stated));
    return stated;
}

void evaluate_assignment(struct environment *e, const struct assignment *assignment) {
    struct binding *output = find_binding(e, assignment->name);
    e->site = assignment->site;
    if ((output && (output->kind != BOUND_TENSOR || output->value || output->is_omitted)) ||
        names_attribute(e, assignment->name))
        refuse(e->context, "'%s' is defined already", assignment->name);

    e->elements = table_new(e->context);
    struct outside outside = enter(e);
    bind_assigned(e, assignment, output);
    struct datum x = evaluate_expression(e, assignment->value);
    x = x.dtype == DTYPE_BOOL ? x : as_number(e, x);
    struct binding result = {assignment->name, BOUND_TENSOR, x.dtype, e->extents, true};
    result.dtype = output ? output_type(e, output, x) : x.is_weak && !x.size ? e->real : x.dtype;
    result.is_weak = !output && x.is_weak;
    result.value = datum_tensor(e, x, result.dtype, e->extents);
    result.value = output ? cast(e->b, result.value, result.dtype) : result.value;
    result.value = broadcast(e->b, result.value, e->extents);
    leave(e, outside);
    add_binding(e, result);
}
