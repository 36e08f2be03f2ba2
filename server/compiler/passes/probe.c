// The pass `probe`: with the option probe=values, shows each of the model's values to the caller.
#include "server/compiler/analyses/images.h"
#include "server/compiler/passes/passes.h"
#include "server/compiler/primitives/builder_internal.h"

// The caller reads only float and double.
static void probe_values(struct builder *b, const struct value_numbers *held,
                         struct values values) {
    for_each (value, values) {
        if (held[value->id].count == 0 || shape_max_count(value->shape) == 0)
            continue;
        bool is_wide = dtype_size(value->dtype) > 2 && value->dtype != DTYPE_FLOAT;
        struct value *shown =
            demand(b, cast(b, value, is_wide ? DTYPE_DOUBLE : DTYPE_FLOAT), DEMAND_STORED);
        for_each (number, held[value->id]) {
            struct node *node = start_node(b, NODE_PROBE, &shown, 1);
            node->expr = size_of(b, (int64_t)number);
            place_node(b, node);
        }
    }
}

static void probe_region(struct program *program, const struct value_numbers *held,
                         struct region *region) {
    struct nodes nodes = region->nodes;
    region->nodes = (struct nodes){0};
    struct builder b = builder_for(program, region);
    probe_values(&b, held, region->parameters);
    for_each (node, nodes) {
        for_each (inner, node->regions)
            probe_region(program, held, inner);
        region_append(b.context, region, node);
        b.source = node->source;
        probe_values(&b, held, node->outputs);
    }
}

void insert_probes(struct program *program) {
    if (program->options.probe == PROBE_VALUES)
        probe_region(program, analysis_images(program)->held, program->graph.body);
}
