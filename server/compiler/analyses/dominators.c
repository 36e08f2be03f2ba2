// The analysis `dominators`.
//
// A region has no cycles and its nodes are in order, so one sweep in each direction is enough: a
// node's dominator is the nearest common ancestor, in the tree so far, of its predecessors.
#include "server/compiler/analyses/dominators.h"

#include "server/compiler/analyses/graph.h"
#include "server/compiler/analyses/report.h"

// A node, or with none the entry or the exit of a region, in one of the two trees.
struct vertex {
    const struct node *node;
    struct vertex *parent;
    size_t depth;
};

struct trees {
    struct context *context;
    struct vertex *forward, *backward; // by position
};

static struct vertex *common_ancestor(struct vertex *a, struct vertex *b) {
    while (a != b) {
        if (a->depth > b->depth)
            a = a->parent;
        else
            b = b->parent;
    }
    return a;
}

static void add_edge(struct vertex *from, struct vertex *to) {
    to->parent = to->parent ? common_ancestor(to->parent, from) : from;
    to->depth = to->parent->depth + 1;
}

static bool is_inside(const struct node *node, const struct value *value) {
    for_each (region, node->regions) {
        if (value->producer && value->producer->region == region)
            return true;
        for_each (parameter, region->parameters) {
            if (parameter == value)
                return true;
        }
        for_each (inner, region->nodes) {
            if (is_inside(inner, value))
                return true;
        }
    }
    return false;
}

// Where a path to `value` comes from: a node's vertex in `tree`, or `entry`; null if none does.
static struct vertex *source_of(const struct trees *trees, const struct region *region,
                                const struct value *value, struct vertex *tree,
                                struct vertex *entry) {
    const struct node *producer = value->producer;
    if (value->is_constant || (producer && !trees->forward[producer->onnx->position].parent))
        return NULL;
    return producer && producer->region == region ? &tree[producer->onnx->position] : entry;
}

static void add_edges(struct trees *trees, const struct region *region, const struct node *node,
                      struct vertex *tree, struct vertex *entry) {
    check_cancelled(trees->context);
    struct vertex *own = &tree[node->onnx->position];
    struct values reads = values_read_by(trees->context, node);
    for_each (value, reads) {
        struct vertex *source = source_of(trees, region, value, tree, entry);
        if (!source || (source == entry && is_inside(node, value)))
            continue;
        if (tree == trees->forward)
            add_edge(source, own);
        else if (own->parent)
            add_edge(own, source);
    }
}

// Returns the first node that every path passes.
static const struct node *build_trees(struct trees *trees, const struct region *region) {
    struct vertex *ends = NEW_ARRAY(trees->context, struct vertex, 3);
    struct vertex *entry = &ends[0], *exit = &ends[1], *entry_from_behind = &ends[2];
    for_each (node, region->nodes)
        add_edges(trees, region, node, trees->forward, entry);
    for_each (result, region->results) {
        struct vertex *source =
            source_of(trees, region, result, trees->backward, entry_from_behind);
        if (source)
            add_edge(exit, source);
    }
    for (size_t n = region->nodes.count; n-- > 0;)
        add_edges(trees, region, region->nodes.at[n], trees->backward, entry_from_behind);
    return entry_from_behind->parent ? entry_from_behind->parent->node : NULL;
}

static const struct node **parents_in(struct context *context, const struct vertex *tree,
                                      size_t count) {
    const struct node **parents = NEW_ARRAY(context, const struct node *, count);
    for (size_t i = 0; i < count; i++)
        parents[i] = tree[i].parent ? tree[i].parent->node : NULL;
    return parents;
}

static const void *compute(struct program *program) {
    struct context *context = program->context;
    const struct model_graph *graph = analysis_graph(program);
    size_t count = graph->nodes.count;
    struct trees trees = {context, NEW_ARRAY(context, struct vertex, count),
                          NEW_ARRAY(context, struct vertex, count)};
    for (size_t i = 0; i < count; i++)
        trees.forward[i].node = trees.backward[i].node = graph->nodes.at[i];
    struct dominators *dominators = NEW(context, struct dominators);
    for_each (nested, graph->regions) {
        const struct node *first = build_trees(&trees, nested->region);
        dominators->first = nested->owner ? dominators->first : first;
    }
    dominators->before = parents_in(context, trees.forward, count);
    dominators->after = parents_in(context, trees.backward, count);
    return dominators;
}

static void describe(struct program *program, struct report *report) {
    const struct dominators *dominators = analysis_dominators(program);
    for_each (node, analysis_graph(program)->nodes) {
        struct row row = node_row(report, node);
        put_row(row, "dominator", node_row(report, dominators->before[row.index]));
        put_row(row, "post_dominator", node_row(report, dominators->after[row.index]));
    }
}

static const struct column columns[] = {
    {NODES, "dominator", COMPILER_INTEGER,
     "The nearest node that all data has passed on its way here"},
    {NODES, "post_dominator", COMPILER_INTEGER,
     "The nearest node that all data from here will pass"},
    {0},
};

const struct analysis dominators_analysis = {
    .name = "dominators",
    .needs = GRAPH_ANALYSIS,
    .after = "canonicalize",
    .is_lasting = true,
    .compute = compute,
    .columns = columns,
    .describe = describe,
};
