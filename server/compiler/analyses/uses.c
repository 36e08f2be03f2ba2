// The analysis `uses`.
#include "server/compiler/analyses/uses.h"

static void count_uses(const struct region *region, size_t *count) {
    for_each (node, region->nodes) {
        for_each (input, node->inputs) {
            if (input)
                count[input->id]++;
        }
        for_each (inner, node->regions)
            count_uses(inner, count);
    }
    for_each (result, region->results)
        count[result->id]++;
}

static const void *compute(struct program *program) {
    size_t *count = NEW_ARRAY(program->context, size_t, program->graph.value_count);
    count_uses(program->graph.body, count);
    struct uses uses = {count, program->graph.value_count};
    return duplicate(program->context, &uses, 1, sizeof uses);
}

// A pass may have made values that nothing in the graph uses.
static bool agrees(const void *kept, const void *fresh) {
    const struct uses *before = kept, *now = fresh;
    for (size_t id = 0; id < now->value_count; id++)
        if (now->count[id] != (id < before->value_count ? before->count[id] : 0))
            return false;
    return true;
}

const struct analysis uses_analysis = {.name = "uses", .compute = compute, .agrees = agrees};
