// The analysis `partition`: where each operator went, and why a near miss stayed with kiln.
#include "server/compiler/backends/partition.h"
#include "server/compiler/analyses/report.h"

#define OFFLOADS "offloads"

static const char *near_misses_text(struct context *context, const struct placement *placement) {
    struct text text = {.context = context};
    for_each (miss, placement->near_misses)
        text_add_item(&text, "; ", format(context, "%s: %s", miss.pattern->name, miss.reason));
    return text.size > 0 ? text_string(&text) : NULL;
}

static void describe_placement(struct program *program, struct row row,
                               const struct placement *placement) {
    if (!placement->offload) {
        put_text(row, "near_miss", near_misses_text(program->context, placement));
        return;
    }
    put_text(row, "backend", program->options.backend->name);
    put_integer(row, "offload", (int64_t)placement->offload->number);
    put_text(row, "pattern", placement->composite->pattern->name);
    put_row(row, "layer", node_row(row.report, composite_first(placement->composite)->node));
}

static int64_t bytes_of(struct context *context, struct values values) {
    int64_t bytes = 0;
    for_each (value, values)
        bytes += (int64_t)value_max_bytes(context, value);
    return bytes;
}

static void describe_offload(struct context *context, struct row row,
                             const struct offload *offload) {
    put_integer(row, "offload", (int64_t)offload->number);
    put_integer(row, "layers", (int64_t)offload->composites.count);
    put_integer(row, "bytes_in", bytes_of(context, offload->inputs));
    put_integer(row, "bytes_out", bytes_of(context, offload->outputs));
}

static void describe(struct program *program, struct report *report) {
    const struct partition *partition = program->partition;
    int64_t offloaded = 0;
    for_each (placement, partition->placements) {
        struct row row = node_row(report, placement.node);
        put_text(row, "backend", "kiln");
        describe_placement(program, row, &placement);
        offloaded += placement.offload != NULL;
    }
    for_each (offload, partition->offloads)
        describe_offload(program->context, next_row(report, OFFLOADS), offload);
    put_integer(summary_row(report), "offloads", (int64_t)partition->offloads.count);
    put_integer(summary_row(report), "offloaded_nodes", offloaded);
}

static const struct column columns[] = {
    {NODES, "backend", COMPILER_TEXT, "Who computes it: kiln, or the back end"},
    {NODES, "offload", COMPILER_INTEGER, "The back end's region that it is in"},
    {NODES, "pattern", COMPILER_TEXT, "The pattern that matched"},
    {NODES, "layer", COMPILER_INTEGER, "The first node of that match"},
    {NODES, "near_miss", COMPILER_TEXT, "Why each pattern with its operator left it to kiln"},
    {OFFLOADS, "offload", COMPILER_INTEGER, "A region of the back end, in the order that they run"},
    {OFFLOADS, "layers", COMPILER_INTEGER, "The matches in it"},
    {OFFLOADS, "bytes_in", COMPILER_INTEGER, "What it reads in a run, but for constants"},
    {OFFLOADS, "bytes_out", COMPILER_INTEGER, "What it gives back"},
    {SUMMARY, "offloads", COMPILER_INTEGER, "The regions of the back end"},
    {SUMMARY, "offloaded_nodes", COMPILER_INTEGER, "The operators in them"},
    {0},
};

const struct analysis partition_analysis = {
    .name = "partition",
    .after = "partition",
    .columns = columns,
    .describe = describe,
};
