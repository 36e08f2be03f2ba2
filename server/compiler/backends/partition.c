// The pass `partition`: replaces the operators that the back end takes by one for each offload.
#include "server/compiler/backends/partition.h"

#include "server/compiler/backends/description.h"
#include "server/compiler/base/table.h"
#include "server/compiler/passes/passes.h"

struct placement *placement_of(const struct partition *partition, const struct node *node) {
    return &partition->placements.at[node->mark];
}

void note_near_miss(struct context *context, struct placement *placement,
                    const struct pattern *pattern, const char *reason) {
    size_t at = 0;
    while (at < placement->near_misses.count && placement->near_misses.at[at].pattern != pattern)
        at++;
    if (at == placement->near_misses.count)
        push(context, &placement->near_misses, (struct near_miss){pattern});
    placement->near_misses.at[at].reason = reason;
}

struct edges {
    struct program *program;
    const struct partition *partition;
    struct table listed; // pairs of an offload and a value
};

static void list_once(struct edges *edges, struct values *side, struct value *value) {
    const void *key[] = {side, value};
    void **slot = table_slot(&edges->listed, key, sizeof key);
    if (!*slot)
        push(edges->program->context, side, value);
    *slot = value;
}

// `reader` is null for kiln's operators and for the graph's results.
static void note_reads(struct edges *edges, struct offload *reader, struct values read) {
    for_each (value, read) {
        const struct node *node = value_computer(value);
        bool is_placed = node && node->region == edges->program->graph.body;
        struct offload *writer = is_placed ? placement_of(edges->partition, node)->offload : NULL;
        if (reader && reader != writer)
            list_once(edges, &reader->inputs, value);
        if (writer && writer != reader)
            list_once(edges, &writer->outputs, value);
    }
}

static void find_edges(struct program *program, const struct partition *partition) {
    struct edges edges = {program, partition, {.context = program->context}};
    for_each (placement, partition->placements)
        note_reads(&edges, placement.offload, values_read_by(program->context, placement.node));
    note_reads(&edges, NULL, program->graph.body->results);
}

struct offload_check {
    struct builder *scratch;
    const struct offload *offload;
};

static void check_offload(void *argument) {
    const struct offload_check *check = argument;
    check->scratch->program->options.backend->check(check->scratch, check->offload);
}

static void give_back(struct context *context, const struct partition *partition,
                      const struct composite *composite, const char *reason) {
    for (size_t i = 0; i < MAX_PATTERN_STEPS; i++) {
        if (!composite->steps[i].node)
            continue;
        struct placement *placement = placement_of(partition, composite->steps[i].node);
        placement->composite = NULL;
        placement->offload = NULL;
        note_near_miss(context, placement, composite->pattern, reason);
    }
}

static void give_back_refused(struct program *program, const struct partition *partition) {
    struct context *context = program->context;
    struct builder scratch = builder_for(program, NEW(context, struct region));
    for_each (offload, partition->offloads) {
        const char *reason = context_catch_refusal(context, check_offload,
                                                   &(struct offload_check){&scratch, offload});
        for (size_t i = 0; reason && i < offload->composites.count; i++)
            give_back(context, partition, offload->composites.at[i], reason);
    }
}

static bool ends_offload(const struct placement *placement) {
    const struct offload *offload = placement->offload;
    return composite_last(offload->composites.at[offload->composites.count - 1])->node ==
           placement->node;
}

static void replace_operators(struct program *program, struct partition *partition) {
    struct context *context = program->context;
    struct region *body = program->graph.body;
    body->nodes = (struct nodes){0};
    for_each (placement, partition->placements) {
        if (!placement.offload)
            region_append(context, body, placement.node);
        else if (ends_offload(&placement))
            region_append(context, body, offload_operator(context, placement.offload));
    }
    region_order(context, body);
    partition->offloads.count = 0;
    for_each (node, body->nodes) {
        if (node->offload) {
            node->offload->number = partition->offloads.count;
            push(context, &partition->offloads, node->offload);
        }
    }
}

void partition_graph(struct program *program) {
    const struct backend *described = read_description(program);
    const struct backend *backend = program->options.backend =
        described ? described : program->options.backend;
    struct partition *partition = program->partition = NEW(program->context, struct partition);
    for_each (node, program->graph.body->nodes) {
        node->mark = (int)partition->placements.count;
        push(program->context, &partition->placements, (struct placement){node});
    }
    if (!backend)
        return;
    match_patterns(program, partition);
    merge_composites(program, partition);
    find_edges(program, partition);
    if (backend->check)
        give_back_refused(program, partition);
    replace_operators(program, partition);
    if (partition->offloads.count == 0)
        warn(program->context,
             "the back end '%s' takes none of the model\n"
             "  see why with 'kiln analyze --analysis partition' and the same options",
             backend->name);
}
