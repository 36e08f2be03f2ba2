// Moves elements between lanes, so that loads and stores can stay whole vectors.
#include "server/compiler/loops/emitter.h"

// Past this many vectors, picking from them is no faster than loading each lane.
enum { MAX_SOURCES = 4 };

const struct code *code_shuffle(struct emitter *e, const struct code *x, const struct code *y,
                                const int *from) {
    return code_new(
        e, (struct code){.kind = CODE_SHUFFLE,
                         .dtype = x->dtype,
                         .lanes = x->lanes,
                         .from = duplicate(e->context, from, (size_t)x->lanes, sizeof *from),
                         .operands = {x, y}});
}

const struct code *pick_lanes(struct emitter *e, const struct code *const *vectors, int count,
                              const int *from) {
    int lanes = vectors[0]->lanes, step[MAX_LANES];
    const struct code *picked = vectors[0];
    for (int next = count > 1; next < count; next++) {
        for (int lane = 0; lane < lanes; lane++) {
            int vector = from[lane] / lanes, within = from[lane] % lanes;
            step[lane] = vector == next ? lanes + within : next <= 1 && vector == 0 ? within : lane;
        }
        picked = bind_local(e, code_shuffle(e, picked, vectors[next], step));
    }
    return picked;
}

// Each round interleaves row i with row i + lanes / 2, and so rotates the bits of an element's
// place by one. As many rounds as a lane's number has bits exchange that with the row's.
void transpose_vectors(struct emitter *e, const struct code **rows) {
    int lanes = rows[0]->lanes, half = lanes / 2;
    for (int done = 1; done < lanes; done *= 2) {
        const struct code *mixed[MAX_LANES];
        for (int row = 0; row < lanes; row++) {
            int from[MAX_LANES];
            for (int lane = 0; lane < lanes; lane++)
                from[lane] = lane % 2 * lanes + row % 2 * half + lane / 2;
            mixed[row] = bind_local(e, code_shuffle(e, rows[row / 2], rows[half + row / 2], from));
        }
        memcpy(rows, mixed, (size_t)lanes * sizeof *rows);
    }
}

// Runs of elements, each at most a vector long, that hold what the lanes want.
struct sources {
    int count;
    int64_t start[MAX_SOURCES], length[MAX_SOURCES];
    int from[MAX_LANES];
};

// A run starts and ends at an element that is wanted, so it lies inside the buffer.
static bool cover(const int64_t *distances, int active, int lanes, struct sources *sources) {
    for (int64_t uncovered = INT64_MIN;; sources->count++) {
        int64_t start = INT64_MAX, length = 0;
        for (int lane = 0; lane < active; lane++)
            start =
                distances[lane] >= uncovered && distances[lane] < start ? distances[lane] : start;
        if (start == INT64_MAX || sources->count == MAX_SOURCES)
            return start == INT64_MAX;
        for (int lane = 0; lane < active; lane++) {
            int64_t within = distances[lane] - start;
            if (within < 0 || within >= lanes)
                continue;
            sources->from[lane] = sources->count * lanes + (int)within;
            length = within >= length ? within + 1 : length;
        }
        sources->start[sources->count] = start;
        sources->length[sources->count] = length;
        uncovered = start + length;
    }
}

const struct code *load_and_shuffle(struct emitter *e, struct value *buffer,
                                    const struct expr *offset) {
    if (!expr_is_constant(e->active) || !dtype_has_vectors(buffer->dtype))
        return NULL;
    int active = (int)e->active->constant;
    int64_t distances[MAX_LANES];
    const struct expr *first = NULL;
    for (int lane = 0; lane < active; lane++) {
        const struct expr *number = expr_constant(e->context, lane);
        const struct expr *at = expr_substitute(offset, LANE_VARIABLE, &number, 1);
        first = first ? first : at;
        if (!expr_is_constant(expr_sub(at, first)))
            return NULL;
        distances[lane] = expr_sub(at, first)->constant;
    }
    struct sources sources = {0};
    if (!cover(distances, active, e->lanes, &sources) || sources.count < 1 ||
        2 * sources.count > active)
        return NULL;
    const struct code *vectors[MAX_SOURCES];
    for (int i = 0; i < sources.count; i++)
        vectors[i] = bind_local(
            e, code_new(e, (struct code){.kind = CODE_LOAD,
                                         .dtype = buffer->dtype,
                                         .lanes = e->lanes,
                                         .buffer = buffer,
                                         .index = expr_plus(first, sources.start[i]),
                                         .active = expr_constant(e->context, sources.length[i])}));
    return pick_lanes(e, vectors, sources.count, sources.from);
}
