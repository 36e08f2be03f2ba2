// The analysis `ranges`.
#include "server/compiler/analyses/ranges.h"

#include "server/compiler/analyses/graph.h"
#include "server/compiler/analyses/report.h"

static const void *compute(struct program *program) {
    return solve_ranges(&program->graph, program->graph.body, WEIGHTS_SUMMED);
}

// An interval for each row of a table, or none.
struct findings {
    struct interval *intervals;
    bool *is_found;
};

static struct findings new_findings(struct context *context, size_t count) {
    return (struct findings){NEW_ARRAY(context, struct interval, count),
                             NEW_ARRAY(context, bool, count)};
}

static void add_finding(struct findings findings, size_t row, struct interval interval) {
    if (row == NO_NUMBER)
        return;
    findings.intervals[row] =
        findings.is_found[row] ? interval_join(findings.intervals[row], interval) : interval;
    findings.is_found[row] = true;
}

// A value that was lowered several times, as in a SequenceMap, has all its images' elements.
static struct findings find_in(struct program *program, struct region *body,
                               const struct value_ranges *ranges) {
    const struct model_graph *graph = analysis_graph(program);
    struct findings findings = new_findings(program->context, graph->values.count);
    struct region_tree tree = region_tree_of(program->context, body);
    for_each (nested, tree) {
        for_each (lowered, nested->region->lowered) {
            if (has_range(ranges, lowered.image))
                add_finding(findings, model_value_number(graph, lowered.value),
                            range_of(ranges, lowered.image));
        }
    }
    return findings;
}

static void put_range(struct row row, struct interval interval) {
    put_real(row, "low", interval.low);
    put_real(row, "high", interval.high);
    put_truth(row, "may_be_nan", interval.may_be_nan);
}

// The sketch still has the values that the passes have done away with.
static void describe_values(struct program *program, struct report *report) {
    const struct value_ranges *ranges = analysis_ranges(program);
    struct findings compiled = find_in(program, program->graph.body, ranges);
    struct findings sketched = find_in(
        program, program->sketch, solve_ranges(&program->graph, program->sketch, WEIGHTS_BOUNDED));
    for_each (value, analysis_graph(program)->values) {
        struct row row = value_row(report, value);
        struct findings findings = compiled.is_found[row.index] ? compiled : sketched;
        if (value->is_folded)
            put_range(row, range_of(ranges, value));
        else if (findings.is_found[row.index])
            put_range(row, findings.intervals[row.index]);
    }
}

static void describe_accumulators(struct program *program, struct report *report) {
    const struct model_graph *graph = analysis_graph(program);
    struct findings sums = new_findings(program->context, graph->nodes.count);
    struct region_tree tree = region_tree_of(program->context, program->graph.body);
    int64_t count = 0, proved = 0;
    for_each (nested, tree) {
        for_each (node, nested->region->nodes) {
            struct row row = node_row(report, node);
            if (!has_integer_accumulator(node) || !row.table)
                continue;
            add_finding(sums, row.index, accumulator_range(analysis_ranges(program), node));
            struct interval sum = sums.intervals[row.index];
            bool fits = interval_covers(interval_of_type(node->outputs.at[0]->dtype), sum);
            put_real(row, "accumulator_low", sum.low);
            put_real(row, "accumulator_high", sum.high);
            put_truth(row, "accumulator_fits", fits);
            count++;
            proved += fits;
        }
    }
    put_integer(summary_row(report), "accumulators", count);
    put_integer(summary_row(report), "accumulators_that_fit", proved);
}

static void describe(struct program *program, struct report *report) {
    describe_values(program, report);
    describe_accumulators(program, report);
}

static const struct column columns[] = {
    {VALUES, "low", COMPILER_REAL, "No element is less, whatever the inputs"},
    {VALUES, "high", COMPILER_REAL, "No element is greater"},
    {VALUES, "may_be_nan", COMPILER_TRUTH, "Whether an element could be NaN instead"},
    {NODES, "accumulator_low", COMPILER_REAL, "No partial sum of its integer products is less"},
    {NODES, "accumulator_high", COMPILER_REAL, "None is greater"},
    {NODES, "accumulator_fits", COMPILER_TRUTH, "Whether that proves that none overflows"},
    {SUMMARY, "accumulators", COMPILER_INTEGER, "Products and convolutions that sum integers"},
    {SUMMARY, "accumulators_that_fit", COMPILER_INTEGER, "Those that are proved not to overflow"},
    {0},
};

const struct analysis ranges_analysis = {
    .name = "ranges",
    .needs = GRAPH_ANALYSIS,
    .after = "lower",
    .compute = compute,
    .columns = columns,
    .describe = describe,
};
