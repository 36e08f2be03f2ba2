// The kernels that compute each element by itself: maps, concatenations and scatters; and routines.
#include "server/compiler/ir/address.h"
#include "server/compiler/loops/emitter.h"

static void map_body(struct emitter *e, const struct batch *batch, const void *argument) {
    (void)argument;
    emit_result(e, use_batch(e, batch, 0), NULL);
}

void generate_map(struct emitter *e) {
    const struct value *root = e->root;
    struct nest nest = {e->box,   root->order, target_lanes(e->target, root->dtype), 1, true,
                        map_body, NULL};
    if (!generate_transpose(e, &nest))
        emit_nest(e, &nest);
}

struct part {
    struct value *value;
    const struct expr *start;
};

static void part_body(struct emitter *e, const struct batch *batch, const void *argument) {
    const struct part *part = argument;
    struct tuple index = use_batch(e, batch, 0);
    const struct code *code = bind_local(e, emit_element(e, part->value, index));
    int axis = e->anchor->axis;
    emit_result(e, tuple_replace(index, axis, expr_add(index.at[axis], part->start)), code);
}

void generate_concat(struct emitter *e) {
    const struct value *whole = e->anchor->outputs.at[0];
    open_outer_loops(e, (struct tuple){0});
    const struct expr *start = expr_constant(e->context, 0);
    for_each (value, e->anchor->inputs) {
        struct box box = e->box;
        box.extent.at[e->anchor->axis] = value->shape.at[e->anchor->axis];
        emit_nest(e, &(struct nest){box, whole->order, target_lanes(e->target, whole->dtype), 1,
                                    false, part_body, &(struct part){value, start}});
        start = expr_add(start, value->shape.at[e->anchor->axis]);
    }
}

static void copy_body(struct emitter *e, const struct batch *batch, const void *argument) {
    (void)argument;
    struct tuple index = use_batch(e, batch, 0);
    emit_store(e, e->root, element_offset(e->context, e->root, index),
               emit_element(e, e->anchor->inputs.at[0], index));
}

static void update_body(struct emitter *e, const struct batch *batch, const void *argument) {
    (void)argument;
    const struct node *node = e->anchor;
    struct tuple index = use_batch(e, batch, 0);
    const struct expr *offset =
        element_offset(e->context, e->root, emit_indices(e, node, 2, index));
    const struct code *update = emit_element(e, node->inputs.at[1], index);
    if (node->operation != OP_NONE)
        update = code_binary(e, node->operation, emit_load(e, e->root, offset), update);
    emit_store(e, e->root, offset, update);
}

// Updates may collide, so they go one at a time, in one task.
void generate_scatter(struct emitter *e) {
    const struct value *root = e->root;
    open_outer_loops(e, (struct tuple){0});
    emit_nest(e, &(struct nest){e->box, root->order, target_lanes(e->target, root->dtype), 1, false,
                                copy_body, NULL});
    emit_nest(e, &(struct nest){box_of(e->anchor->inputs.at[1]->shape), NULL, 1, 1, false,
                                update_body, NULL});
}

void generate_routine(struct emitter *e) {
    open_outer_loops(e, (struct tuple){0});
    emit(e, (struct statement){.kind = STATEMENT_ROUTINE, .node = e->anchor});
}
