// Emits one element, or one vector of them, of any value in a kernel: fusion happens here.
#include "server/compiler/ir/address.h"
#include "server/compiler/loops/emitter.h"
#include "server/compiler/primitives/evaluate.h"

// Larger expressions get a local, for the sake of the reader.
enum { MAX_INLINE_CODE = 5 };

static bool varies(const struct expr *index) {
    return expr_mentions(index, LANE_VARIABLE, LANE_VARIABLE);
}

static bool tuple_varies(struct tuple index) {
    for (int axis = 0; axis < index.rank; axis++)
        if (varies(index.at[axis]))
            return true;
    return false;
}

static const struct expr *at_lane(const struct expr *index, const struct expr *lane) {
    return expr_substitute(index, LANE_VARIABLE, &lane, 1);
}

static const struct expr *at_first_lane(const struct expr *index) {
    return at_lane(index, expr_constant(index->context, 0));
}

static bool is_contiguous(const struct emitter *e, const struct expr *offset) {
    const struct expr *stride = expr_stride(offset, LANE_VARIABLE);
    return stride && (expr_is(stride, 1) || (expr_is(stride, 0) && e->active->high <= 1));
}

const struct expr *use_vector(struct emitter *e, int lanes, const struct expr *start,
                              const struct expr *active) {
    e->lanes = lanes;
    e->active = active;
    return expr_add(start, expr_variable(LANE_VARIABLE, expr_constant(e->context, active->high)));
}

const struct code *emit_load(struct emitter *e, struct value *buffer, const struct expr *offset) {
    struct code load = {
        .kind = CODE_LOAD, .dtype = buffer->dtype, .buffer = buffer, .index = offset};
    if (buffer->is_literal && buffer->is_folded)
        return code_number(e, buffer->dtype,
                           scalar_load(buffer->dtype, constant_data(e->context, buffer), 0));
    if (!varies(offset))
        return code_new(e, load);
    if (dtype_has_vectors(buffer->dtype) && is_contiguous(e, offset)) {
        load.index = at_first_lane(offset);
        load.lanes = e->lanes;
        load.active = e->active;
        return code_new(e, load);
    }
    const struct code *shuffled = load_and_shuffle(e, buffer, offset);
    if (shuffled)
        return shuffled;
    const struct code *vector = declare(e, "lanes", buffer->dtype, e->lanes, NULL);
    struct scope scope = scope_begin(e);
    const struct expr *lane = open_loop(e, "lane", e->active);
    load.index = at_lane(offset, lane);
    assign(e, code_lane(e, vector, lane), code_new(e, load));
    scope_end(e, scope);
    return vector;
}

const struct code *emit_words(struct emitter *e, struct value *buffer, const struct expr *offset,
                              int group) {
    bool is_vector = varies(offset);
    return code_new(e, (struct code){.kind = CODE_LOAD,
                                     .dtype = DTYPE_INT32,
                                     .group = group,
                                     .lanes = is_vector ? e->lanes : 1,
                                     .buffer = buffer,
                                     .index = at_first_lane(offset),
                                     .active = is_vector ? e->active : NULL});
}

void emit_store(struct emitter *e, struct value *buffer, const struct expr *offset,
                const struct code *code) {
    struct statement store = {
        .kind = STATEMENT_STORE, .buffer = buffer, .index = offset, .code = code};
    if (e->accesses)
        push(e->context, e->accesses, offset);
    struct scope scope = scope_begin(e);
    bool is_vector = varies(offset) || code->lanes > 1;
    if (is_vector && dtype_has_vectors(buffer->dtype) && is_contiguous(e, offset)) {
        store.index = at_first_lane(offset);
        store.active = e->active;
        store.code = code_splat(e, code, e->lanes);
    } else if (is_vector) {
        code = bind_local(e, code);
        const struct expr *lane = open_loop(e, "lane", e->active);
        store.index = at_lane(offset, lane);
        store.code = code_lane(e, code, lane);
    }
    emit(e, store);
    scope_end(e, scope);
}

static const struct code *compute(struct emitter *e, const struct node *node, struct tuple index);

static const struct code *compute_by_lane(struct emitter *e, const struct node *node,
                                          struct tuple index) {
    const struct code *vector = declare(e, "lanes", node->outputs.at[0]->dtype, e->lanes, NULL);
    struct scope scope = scope_begin(e);
    const struct expr *lane = open_loop(e, "lane", e->active);
    for (int axis = 0; axis < index.rank; axis++)
        index.at[axis] = at_lane(index.at[axis], lane);
    assign(e, code_lane(e, vector, lane), compute(e, node, index));
    scope_end(e, scope);
    return vector;
}

// Lists what must be at least 0 for every lane to lie inside the view's input. Along the lanes only
// the ends need a test, if the coordinate is linear; if it isn't, returns false.
static bool list_guards(struct emitter *e, const struct node *node, struct tuple source,
                        struct exprs *guards) {
    for (int axis = 0; axis < source.rank; axis++) {
        if (!(node->view->padded_axes >> axis & 1))
            continue;
        if (!expr_stride(source.at[axis], LANE_VARIABLE))
            return false;
        const struct expr *last = expr_plus(node->inputs.at[0]->shape.at[axis], -1);
        for (int end = 0; end <= varies(source.at[axis]); end++) {
            const struct expr *at = end ? at_lane(source.at[axis], expr_plus(e->active, -1))
                                        : at_first_lane(source.at[axis]);
            push(e->context, guards, at);
            push(e->context, guards, expr_sub(last, at));
        }
    }
    return true;
}

static bool crosses_edge_by_lane(const struct node *node, struct tuple source) {
    for (int axis = 0; axis < source.rank; axis++)
        if ((node->view->padded_axes >> axis & 1) && varies(source.at[axis]))
            return true;
    return false;
}

static bool never_holds(struct exprs guards) {
    for_each (guard, guards) {
        if (guard->high < 0)
            return true;
    }
    return false;
}

static const struct code *compute_padded(struct emitter *e, const struct node *node,
                                         struct tuple index) {
    struct tuple source = tuple_substitute(node->view->source, index);
    enum dtype dtype = node->outputs.at[0]->dtype;
    bool is_vector = tuple_varies(index);
    struct exprs guards = {0};
    if ((is_vector && !dtype_has_vectors(dtype)) || !list_guards(e, node, source, &guards))
        return compute_by_lane(e, node, index);
    const struct code *is_inside = code_test(e, guards);
    if (!is_inside)
        return emit_element(e, node->inputs.at[0], source);
    const struct code *fill = emit_element(e, node->inputs.at[1], (struct tuple){0});
    if (shape_max_count(node->inputs.at[0]->shape) == 0 || never_holds(guards))
        return crosses_edge_by_lane(node, source) ? compute_by_lane(e, node, index) : fill;
    const struct code *result = declare(e, "padded", dtype, is_vector ? e->lanes : 1, fill);
    struct scope scope = scope_begin(e);
    struct statement *branch = open_if(e, is_inside);
    assign(e, result, emit_element(e, node->inputs.at[0], source));
    open_else(e, scope, branch);
    if (crosses_edge_by_lane(node, source))
        assign(e, result, compute_by_lane(e, node, index));
    scope_end(e, scope);
    return result;
}

// The index that an input gives without reading anything, if it is an iota under views.
static const struct expr *known_index(struct value *value, struct tuple index) {
    const struct node *node = value->producer;
    for (; node && node->kind == NODE_VIEW && !node->view->padded_axes;
         node = node->inputs.at[0]->producer)
        index = tuple_substitute(node->view->source, index);
    return node && node->kind == NODE_IOTA ? expr_substitute(node->expr, 0, index.at, index.rank)
                                           : NULL;
}

struct tuple emit_indices(struct emitter *e, const struct node *node, size_t first,
                          struct tuple index) {
    struct tuple source = node->inputs.at[0]->shape;
    for (int axis = 0; axis < source.rank; axis++) {
        struct value *input = node->inputs.at[first + (size_t)axis];
        const struct expr *extent = source.at[axis];
        source.at[axis] = known_index(input, index);
        if (source.at[axis] && expr_is_nonnegative(source.at[axis]) &&
            expr_is_at_most(source.at[axis], expr_plus(extent, -1)))
            continue;
        const struct code *code = bind_local(e, emit_element(e, input, index));
        if (code->lanes > 1)
            return (struct tuple){.rank = -1};
        if (!(node->proven_axes >> axis & 1))
            emit(e, (struct statement){.kind = STATEMENT_CHECK, .code = code, .end = extent});
        source.at[axis] = bind_code(e, "at", code, extent);
    }
    return source;
}

static const struct code *compute_gather(struct emitter *e, const struct node *node,
                                         struct tuple index) {
    size_t statement_count = e->block->count;
    struct scope scope = scope_begin(e);
    struct tuple source = emit_indices(e, node, 1, index);
    if (source.rank >= 0 && shape_max_count(node->inputs.at[0]->shape) == 0)
        return code_number(e, node->inputs.at[0]->dtype, (union scalar){0}); // a check has failed
    if (source.rank >= 0)
        return emit_element(e, node->inputs.at[0], source);
    scope_end(e, scope);
    e->block->count = statement_count;
    return compute_by_lane(e, node, index);
}

static const struct code *compute_map(struct emitter *e, const struct node *node,
                                      struct tuple index) {
    const struct code *operands[MAX_OPERANDS] = {0};
    for (size_t i = 0; i < node->inputs.count; i++)
        operands[i] = emit_element(e, node->inputs.at[i], index);
    return code_apply(e, node->operation, node->outputs.at[0]->dtype, operands);
}

static const struct code *compute(struct emitter *e, const struct node *node, struct tuple index) {
    switch (node->kind) {
    case NODE_MAP: return compute_map(e, node, index);
    case NODE_GATHER: return compute_gather(e, node, index);
    case NODE_IOTA: {
        const struct expr *position = expr_substitute(node->expr, 0, index.at, index.rank);
        return varies(position) ? compute_by_lane(e, node, index) : code_index(e, position);
    }
    case NODE_VIEW:
        return node->view->padded_axes ? compute_padded(e, node, index)
                                       : emit_element(e, node->inputs.at[0],
                                                      tuple_substitute(node->view->source, index));
    default:
        if (node != e->anchor || !e->anchor_code)
            defect(e->context, "a %s was fused where it can't be computed",
                   node_kind_name(node->kind));
        return e->anchor_code;
    }
}

const struct code *emit_element(struct emitter *e, struct value *value, struct tuple index) {
    for (size_t i = e->known.count; i-- > 0;)
        if (e->known.at[i].value == value && tuple_equal(e->known.at[i].index, index))
            return e->known.at[i].code;
    const struct node *node = value->is_stored ? NULL : value_computer(value);
    const struct code *code = node ? compute(e, node, index)
                                   : emit_load(e, value, element_offset(e->context, value, index));
    if (!node || (e->use_counts[value->id] <= 1 && code->size <= MAX_INLINE_CODE))
        return code;
    code = bind_local(e, code);
    push(e->context, &e->known, (struct known){value, index, code});
    return code;
}

const struct code *emit_root(struct emitter *e, struct tuple index) {
    return compute(e, e->root->producer, index);
}

void emit_result(struct emitter *e, struct tuple index, const struct code *code) {
    struct scope scope = scope_begin(e);
    e->anchor_code = code;
    for_each (view, e->outline->anchor_views) {
        index = tuple_substitute(view->view->inverse, index);
        struct exprs guards = {0};
        for (int axis = 0; axis < index.rank; axis++)
            if (view->view->cropped_axes >> axis & 1)
                push(e->context, &guards,
                     expr_sub(expr_plus(view->outputs.at[0]->shape.at[axis], -1), index.at[axis]));
        open_if(e, code_test(e, guards));
    }
    emit_store(e, e->root, element_offset(e->context, e->root, index), emit_root(e, index));
    e->anchor_code = NULL;
    scope_end(e, scope);
}
