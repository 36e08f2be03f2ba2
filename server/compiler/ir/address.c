// Turns indices into offsets.
#include "server/compiler/ir/address.h"

const struct expr *element_offset(struct context *context, const struct value *value,
                                  struct tuple index) {
    const struct box *slab = value->slab;
    struct tuple ordered_index = index, ordered_shape = value->shape;
    for (int i = 0; i < index.rank; i++) {
        int axis = value->order[i];
        ordered_index.at[i] =
            slab ? expr_sub(index.at[axis], slab->start.at[axis]) : index.at[axis];
        ordered_shape.at[i] = slab ? slab->extent.at[axis] : value->shape.at[axis];
    }
    return index_flatten(context, ordered_index, ordered_shape);
}

struct address address_of(struct context *context, struct value *value, struct tuple index) {
    for (const struct node *node = value_computer(value);
         node && node->kind == NODE_VIEW && !node->view->padded_axes && !value->is_stored;
         node = value_computer(value)) {
        index = tuple_substitute(node->view->source, index);
        value = node->inputs.at[0];
    }
    return (struct address){value, element_offset(context, value, index)};
}
