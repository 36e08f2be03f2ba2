// The pass `plan`: gives each buffer a place, reusing the workspace where lifetimes allow.
//
// Buffers are placed largest first, each at the lowest offset that is free for its whole lifetime.
// That can leave gaps, so the buffer that ends highest then goes first, and the best try is kept.
#include "server/compiler/analyses/liveness.h"
#include "server/compiler/loops/schedule.h"

#include <stdlib.h>

// Placed buffers are indexed by stretches of this many steps, so that finding the ones that
// conflict doesn't take a look at all of them.
enum { STRETCH = 32 };
// A buffer that lives for more steps gets memory of its own. That bounds how many others a buffer
// can conflict with, and so keeps the pass linear.
enum { MAX_SHARING_LIFETIME = 1024 };
enum { MAX_TRIES = 48, MAX_PLACEMENTS = 16384 };

struct buffer {
    const struct value *value;
    struct lifetime lifetime;
    size_t number, bytes, offset;
};

struct buffers LIST_OF(struct buffer *);

static int compare_sizes(size_t a, size_t b) {
    return (a > b) - (a < b);
}

static int largest_first(const void *first, const void *second) {
    const struct buffer *a = *(struct buffer *const *)first, *b = *(struct buffer *const *)second;
    return a->bytes != b->bytes ? compare_sizes(b->bytes, a->bytes)
                                : compare_sizes(a->number, b->number);
}

static int lowest_first(const void *first, const void *second) {
    return compare_sizes((*(struct buffer *const *)first)->offset,
                         (*(struct buffer *const *)second)->offset);
}

static void sort_buffers(struct buffers *buffers, int (*compare)(const void *, const void *)) {
    if (buffers->count > 1)
        qsort(buffers->at, buffers->count, sizeof *buffers->at, compare);
}

static struct buffers *new_index(const struct program *program) {
    return NEW_ARRAY(program->context, struct buffers,
                     program->schedule->steps.count / STRETCH + 1);
}

// Replaces `conflicts` by the indexed buffers that are live together with `buffer`, and indexes it.
static void meet_others(struct context *context, struct buffers *index, struct buffer *buffer,
                        struct buffers *conflicts) {
    struct lifetime own = buffer->lifetime;
    conflicts->count = 0;
    for (size_t stretch = own.first / STRETCH; stretch <= own.last / STRETCH; stretch++) {
        for_each (other, index[stretch]) {
            size_t first_shared =
                other->lifetime.first > own.first ? other->lifetime.first : own.first;
            if (first_shared / STRETCH == stretch && first_shared <= own.last &&
                first_shared <= other->lifetime.last)
                push(context, conflicts, other);
        }
        push(context, &index[stretch], buffer);
    }
}

static bool shares_memory(const struct buffer *buffer) {
    return buffer->lifetime.last - buffer->lifetime.first <= MAX_SHARING_LIFETIME;
}

static size_t lowest_gap(struct buffers *conflicts, size_t offset, size_t bytes) {
    sort_buffers(conflicts, lowest_first);
    for (size_t i = 0; i < conflicts->count && conflicts->at[i]->offset < offset + bytes; i++)
        if (conflicts->at[i]->offset + conflicts->at[i]->bytes > offset)
            offset = conflicts->at[i]->offset + conflicts->at[i]->bytes;
    return offset;
}

size_t buffer_bytes(struct context *context, const struct value *value) {
    size_t bytes = value->slab
                       ? (size_t)shape_max_count(value->slab->extent) * dtype_size(value->dtype)
                       : value_max_bytes(context, value);
    return (bytes + BUFFER_ALIGNMENT - 1) / BUFFER_ALIGNMENT * BUFFER_ALIGNMENT;
}

static struct buffers list_workspace_buffers(struct program *program) {
    const struct liveness *liveness = analysis_liveness(program);
    struct buffers buffers = {0};
    for_each (value, liveness->values) {
        struct place place = program->schedule->places[value->id];
        size_t bytes = buffer_bytes(program->context, value);
        struct buffer buffer = {value, liveness->lifetimes[value->id], buffers.count, bytes,
                                place.at};
        if (place.kind == PLACE_WORKSPACE && bytes > 0)
            push(program->context, &buffers,
                 duplicate(program->context, &buffer, 1, sizeof buffer));
    }
    return buffers;
}

static void classify_buffers(struct program *program) {
    struct schedule *schedule = program->schedule;
    const struct region *body = program->graph.body;
    schedule->places = NEW_ARRAY(program->context, struct place, program->graph.value_count);
    for (size_t i = 0; i < body->parameters.count; i++)
        schedule->places[body->parameters.at[i]->id] = (struct place){PLACE_INPUT, i};
    for (size_t i = 0; i < body->results.count; i++)
        schedule->places[body->results.at[i]->id] = (struct place){PLACE_OUTPUT, i};
    for_each (value, analysis_liveness(program)->values) {
        struct place *place = &schedule->places[value->id];
        if (value->is_folded) {
            *place = (struct place){PLACE_WEIGHT, schedule->weights.count};
            push(program->context, &schedule->weights, value);
        } else if (place->kind == PLACE_NONE) {
            place->kind = value->slab ? PLACE_SCRATCH : PLACE_WORKSPACE;
        }
    }
}

static size_t end_of(struct context *context, const struct buffer *buffer) {
    if (buffer->offset + buffer->bytes > PTRDIFF_MAX / 2)
        refuse(context, "the workspace is too large for any machine's memory");
    return buffer->offset + buffer->bytes;
}

// Places the buffers in their order, from `start` up. Returns the position of the highest.
static size_t place_in_order(struct program *program, struct buffers buffers, size_t start) {
    struct buffers *index = new_index(program), conflicts = {0};
    size_t highest = 0;
    for (size_t i = 0; i < buffers.count; i++) {
        check_cancelled(program->context);
        meet_others(program->context, index, buffers.at[i], &conflicts);
        buffers.at[i]->offset = lowest_gap(&conflicts, start, buffers.at[i]->bytes);
        if (end_of(program->context, buffers.at[i]) > end_of(program->context, buffers.at[highest]))
            highest = i;
    }
    return highest;
}

static void keep_offsets(struct schedule *schedule, struct buffers buffers, size_t end) {
    for_each (buffer, buffers)
        schedule->places[buffer->value->id].at = buffer->offset;
    schedule->workspace_bytes = end;
}

static void place_shared(struct program *program, struct buffers buffers, size_t start) {
    sort_buffers(&buffers, largest_first);
    size_t tries = 1 + MAX_PLACEMENTS / buffers.count;
    for (size_t try = 0; try < tries && try < MAX_TRIES; try++) {
        size_t highest = place_in_order(program, buffers, start);
        struct buffer *culprit = buffers.at[highest];
        size_t end = end_of(program->context, culprit);
        if (try == 0 || end < program->schedule->workspace_bytes)
            keep_offsets(program->schedule, buffers, end);
        memmove(buffers.at + 1, buffers.at, highest * sizeof *buffers.at);
        buffers.at[0] = culprit;
    }
}

// The slabs of one kernel don't share memory, since it takes them as `restrict` pointers.
static void place_slabs(struct context *context, struct schedule *schedule) {
    for_each (step, schedule->steps) {
        size_t offset = 0;
        for_each (value, step.operands) {
            if (value->slab) {
                schedule->places[value->id].at = offset;
                offset += buffer_bytes(context, value);
            }
        }
        schedule->scratch_bytes =
            offset > schedule->scratch_bytes ? offset : schedule->scratch_bytes;
    }
}

void plan_memory(struct program *program) {
    classify_buffers(program);
    place_slabs(program->context, program->schedule);
    struct buffers buffers = list_workspace_buffers(program), shared = {0}, lasting = {0};
    size_t end = 0;
    for_each (buffer, buffers)
        push(program->context, shares_memory(buffer) ? &shared : &lasting, buffer);
    for_each (buffer, lasting) {
        buffer->offset = end;
        end = end_of(program->context, buffer);
    }
    keep_offsets(program->schedule, lasting, end);
    if (shared.count > 0)
        place_shared(program, shared, end);
}

void schedule_verify(struct program *program) {
    struct context *context = program->context;
    if (!program->schedule->places) {
        for_each (step, program->schedule->steps) {
            if (step.kernel)
                kernel_verify(context, step.kernel);
        }
        return;
    }
    struct buffers buffers = list_workspace_buffers(program), *index = new_index(program),
                   conflicts = {0};
    for_each (buffer, buffers) {
        if (!shares_memory(buffer))
            continue;
        meet_others(context, index, buffer, &conflicts);
        for_each (other, conflicts) {
            if (buffer->offset < other->offset + other->bytes &&
                other->offset < buffer->offset + buffer->bytes)
                defect(context, "values %zu and %zu overlap in the workspace", buffer->value->id,
                       other->value->id);
        }
    }
}
