// The kernel of a transform: a whole small tile in registers, with the matrix spelled out.
#include "server/compiler/loops/emitter.h"

#include <math.h>

static const struct code *times(struct emitter *e, const struct code *x, double factor) {
    return factor == 1 ? x
                       : code_binary(e, OP_MULTIPLY, x,
                                     code_number(e, x->dtype, (union scalar){.real = factor}));
}

// The sum starts from an entry of 1 if there is one, so that each other term is one instruction.
static const struct code *apply_row(struct emitter *e, const struct small_matrix *matrix, int row,
                                    const struct code *const *line) {
    const double *entries = matrix->entries + row * matrix->columns;
    int first = 0;
    for (int i = 0; i < matrix->columns; i++)
        first = entries[i] == 1 || entries[first] == 0 ? i : first;
    const struct code *sum = times(e, line[first], entries[first]);
    for (int i = 0; i < matrix->columns; i++)
        if (i != first && entries[i] != 0)
            sum = code_binary(e, entries[i] > 0 ? OP_ADD : OP_SUBTRACT, sum,
                              times(e, line[i], fabs(entries[i])));
    return bind_local(e, sum);
}

static struct tuple in_tile(struct emitter *e, struct tuple index, int first, int second) {
    index.at[0] = expr_constant(e->context, first);
    index.at[1] = expr_constant(e->context, second);
    return index;
}

static void transform_body(struct emitter *e, const struct batch *batch, const void *argument) {
    const struct small_matrix *matrix = argument;
    struct tuple index = use_batch(e, batch, 0);
    const struct code *line[MAX_TRANSFORM_SIZE] = {0},
                      *halfway[MAX_TRANSFORM_SIZE][MAX_TRANSFORM_SIZE] = {0};
    if (matrix->columns < 1)
        defect(e->context, "a transform has no columns");
    for (int second = 0; second < matrix->columns; second++) {
        for (int first = 0; first < matrix->columns; first++)
            line[first] = bind_local(
                e, emit_element(e, e->anchor->inputs.at[0], in_tile(e, index, first, second)));
        for (int first = 0; first < matrix->rows; first++)
            halfway[first][second] = apply_row(e, matrix, first, line);
    }
    for (int first = 0; first < matrix->rows; first++)
        for (int second = 0; second < matrix->rows; second++)
            emit_result(e, in_tile(e, index, first, second),
                        apply_row(e, matrix, second, halfway[first]));
}

void generate_transform(struct emitter *e) {
    const struct value *result = e->anchor->outputs.at[0];
    struct box tiles = {e->box.start, in_tile(e, e->box.extent, 1, 1)};
    emit_nest(e, &(struct nest){tiles, NULL, target_lanes(e->target, result->dtype), 1, true,
                                transform_body, e->anchor->transform});
}
