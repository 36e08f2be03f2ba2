// Reads ONNX's two encodings of tree ensembles into checked tables.
#include "server/compiler/operators/forest.h"

#include "server/compiler/base/table.h"
#include "server/compiler/primitives/evaluate.h"

#include <math.h>

// In the order of TreeEnsemble's modes.
static const struct mode {
    const char *name;
    int32_t test;
} modes[] = {
    {"BRANCH_LEQ", OUTCOME_LESS | OUTCOME_EQUAL},
    {"BRANCH_LT", OUTCOME_LESS},
    {"BRANCH_GTE", OUTCOME_GREATER | OUTCOME_EQUAL},
    {"BRANCH_GT", OUTCOME_GREATER},
    {"BRANCH_EQ", OUTCOME_EQUAL},
    {"BRANCH_NEQ", OUTCOME_LESS | OUTCOME_GREATER | OUTCOME_MISSING | OUTCOME_UNORDERED},
    {NULL, OUTCOME_MEMBER},
};

enum { MAX_INDEX = INT32_MAX / 4 };

static struct reals tensor_reals(const struct call *call, const char *name) {
    if (!has_attribute(call, name))
        return (struct reals){0};
    struct value *doubles = cast(call->builder, tensor_attribute(call, name), DTYPE_DOUBLE);
    size_t count = (size_t)shape_max_count(doubles->shape);
    return (struct reals){evaluate(call->builder->context, doubles), count, count};
}

struct reals reals_attribute(const struct call *call, const char *name) {
    struct context *context = call->builder->context;
    struct floats floats = floats_attribute(call, name);
    if (floats.count == 0)
        return tensor_reals(call, format(context, "%s_as_tensor", name));
    struct reals reals = {0};
    for_each (number, floats)
        push(context, &reals, number);
    return reals;
}

static void check_length(struct context *context, const char *name, size_t count, size_t needed) {
    if (count != needed || count > MAX_INDEX)
        refuse(context, "its attribute '%s' has %zu entries, but needs %zu", name, count, needed);
}

static const int64_t *column(const struct call *call, const char *name, size_t count) {
    struct integers list = ints_attribute(call, name);
    check_length(call->builder->context, name, list.count, count);
    return list.at;
}

static int32_t checked_index(struct context *context, int64_t index, int64_t count,
                             const char *what) {
    if (index < 0 || index >= count || index > MAX_INDEX)
        refuse(context, "a tree refers to %s %" PRId64 ", which doesn't exist", what, index);
    return (int32_t)index;
}

// The columns that both encodings have.
struct tests {
    const int64_t *features, *tracks_missing;
    struct reals splits;
};

static struct tests read_tests(const struct call *call, struct reals splits, size_t count) {
    const char *missing = "nodes_missing_value_tracks_true";
    bool has_missing = ints_attribute(call, missing).count > 0;
    if (splits.count != count)
        refuse(call->builder->context, "it has %zu nodes, but %zu values to split at", count,
               splits.count);
    return (struct tests){column(call, "nodes_featureids", count),
                          has_missing ? column(call, missing, count) : NULL, splits};
}

// The branch has yet to be linked.
static struct fork *add_branch(struct context *context, struct forest *forest,
                               const struct tests *tests, size_t node, int32_t test) {
    struct fork branch = {checked_index(context, tests->features[node], MAX_INDEX, "feature"), test,
                          (int32_t)forest->splits.count, 0, 0};
    if (tests->tracks_missing && tests->tracks_missing[node])
        branch.test |= OUTCOME_MISSING;
    if (branch.feature >= forest->feature_count)
        forest->feature_count = branch.feature + 1;
    if (test != OUTCOME_MEMBER)
        push(context, &forest->splits, tests->splits.at[node]);
    push(context, &forest->branches, branch);
    return &forest->branches.at[forest->branches.count - 1];
}

// Takes away the branches that nothing leads to, until none is left or only cycles are.
static void refuse_cycles(struct context *context, const struct forest *forest) {
    size_t count = forest->branches.count, freed = 0;
    int32_t *parents = NEW_ARRAY(context, int32_t, count),
            *queue = NEW_ARRAY(context, int32_t, count);
    for_each (branch, forest->branches) {
        if (branch.if_true >= 0)
            parents[branch.if_true]++;
        if (branch.if_false >= 0)
            parents[branch.if_false]++;
    }
    for (size_t i = 0; i < count; i++)
        if (parents[i] == 0)
            queue[freed++] = (int32_t)i;
    for (size_t next = 0; next < freed; next++) {
        struct fork branch = forest->branches.at[queue[next]];
        if (branch.if_true >= 0 && --parents[branch.if_true] == 0)
            queue[freed++] = branch.if_true;
        if (branch.if_false >= 0 && --parents[branch.if_false] == 0)
            queue[freed++] = branch.if_false;
    }
    if (freed < count)
        refuse(context, "one of its trees has a cycle");
}

// The older encoding names each node by a tree's number and its own.

struct numbering {
    struct context *context;
    struct table links; // from both numbers to an int32_t
    int32_t leaf_count;
};

static int32_t link_of(const struct numbering *numbering, int64_t tree, int64_t node) {
    const int64_t key[] = {tree, node};
    const int32_t *link = table_find(&numbering->links, key, sizeof key);
    if (!link)
        refuse(numbering->context, "tree %" PRId64 " has no node %" PRId64, tree, node);
    return *link;
}

// A tree's root is the first of its nodes to be listed.
static struct numbering number_nodes(const struct call *call, struct strings kinds,
                                     struct forest *forest) {
    struct context *context = call->builder->context;
    const int64_t *trees = column(call, "nodes_treeids", kinds.count),
                  *nodes = column(call, "nodes_nodeids", kinds.count);
    struct numbering numbering = {context, {.context = context}, 0};
    struct table seen_trees = {.context = context};
    int32_t *links = NEW_ARRAY(context, int32_t, kinds.count), branch_count = 0;
    for (size_t i = 0; i < kinds.count; i++) {
        links[i] = string_equal(kinds.at[i], "LEAF") ? -1 - numbering.leaf_count++ : branch_count++;
        const int64_t key[] = {trees[i], nodes[i]};
        void **link = table_slot(&numbering.links, key, sizeof key);
        if (*link)
            refuse(context, "tree %" PRId64 " has two nodes numbered %" PRId64, trees[i], nodes[i]);
        *link = &links[i];
        void **seen = table_slot(&seen_trees, &trees[i], sizeof *trees);
        if (!*seen)
            push(context, &forest->roots, links[i]);
        *seen = &links[i];
    }
    return numbering;
}

static int32_t test_named(struct context *context, const char *name) {
    for (const struct mode *mode = modes; mode->name; mode++)
        if (string_equal(mode->name, name))
            return mode->test;
    refuse(context, "a node has the unknown mode '%s'", printable(context, name));
}

// Sorts the votes by leaf. Those of a branch never count.
static void read_votes(const struct call *call, const char *prefix,
                       const struct numbering *numbering, struct forest *forest) {
    struct context *context = numbering->context;
    struct reals weights = reals_attribute(call, format(context, "%s_weights", prefix));
    const int64_t *trees = column(call, format(context, "%s_treeids", prefix), weights.count),
                  *nodes = column(call, format(context, "%s_nodeids", prefix), weights.count),
                  *targets = column(call, format(context, "%s_ids", prefix), weights.count);
    size_t leaves = (size_t)numbering->leaf_count;
    int32_t *ends = NEW_ARRAY(context, int32_t, leaves + 1),
            *leaf_of = NEW_ARRAY(context, int32_t, weights.count);
    for (size_t i = 0; i < weights.count; i++) {
        leaf_of[i] = -1 - link_of(numbering, trees[i], nodes[i]);
        if (leaf_of[i] >= 0)
            ends[leaf_of[i]]++;
    }
    for (size_t leaf = 1; leaf <= leaves; leaf++)
        ends[leaf] += ends[leaf - 1];
    size_t count = (size_t)ends[leaves];
    forest->targets = (struct links){NEW_ARRAY(context, int32_t, count), count, count};
    forest->weights = (struct reals){NEW_ARRAY(context, double, count), count, count};
    for (size_t i = weights.count; i-- > 0;) {
        if (leaf_of[i] < 0)
            continue;
        int32_t vote = --ends[leaf_of[i]];
        forest->targets.at[vote] = checked_index(context, targets[i], forest->target_count, prefix);
        forest->weights.at[vote] = weights.at[i];
    }
    forest->first_votes = (struct links){ends, leaves + 1, leaves + 1};
}

struct forest read_numbered_forest(const struct call *call, const char *prefix,
                                   int64_t target_count) {
    struct context *context = call->builder->context;
    struct forest forest = {.target_count = target_count};
    struct strings kinds = strings_attribute(call, "nodes_modes");
    struct numbering numbering = number_nodes(call, kinds, &forest);
    struct tests tests = read_tests(call, reals_attribute(call, "nodes_values"), kinds.count);
    const int64_t *trees = column(call, "nodes_treeids", kinds.count),
                  *if_true = column(call, "nodes_truenodeids", kinds.count),
                  *if_false = column(call, "nodes_falsenodeids", kinds.count);
    for (size_t i = 0; i < kinds.count; i++) {
        if (string_equal(kinds.at[i], "LEAF"))
            continue;
        struct fork *branch =
            add_branch(context, &forest, &tests, i, test_named(context, kinds.at[i]));
        branch->if_true = link_of(&numbering, trees[i], if_true[i]);
        branch->if_false = link_of(&numbering, trees[i], if_false[i]);
    }
    read_votes(call, prefix, &numbering, &forest);
    refuse_cycles(context, &forest);
    return forest;
}

// The newer encoding lists branches and leaves apart, and each leaf has one vote.

static void read_leaves(const struct call *call, struct forest *forest) {
    struct context *context = call->builder->context;
    forest->weights = tensor_reals(call, "leaf_weights");
    const int64_t *targets = column(call, "leaf_targetids", forest->weights.count);
    push(context, &forest->first_votes, 0);
    for (size_t i = 0; i < forest->weights.count; i++) {
        push(context, &forest->targets,
             checked_index(context, targets[i], forest->target_count, "target"));
        push(context, &forest->first_votes, (int32_t)i + 1);
    }
}

static int32_t *read_links(const struct call *call, const char *side, size_t count, size_t leaves) {
    struct context *context = call->builder->context;
    const int64_t *indices = column(call, format(context, "nodes_%snodeids", side), count),
                  *is_leaf = column(call, format(context, "nodes_%sleafs", side), count);
    int32_t *links = NEW_ARRAY(context, int32_t, count);
    for (size_t i = 0; i < count; i++)
        links[i] = is_leaf[i] ? -1 - checked_index(context, indices[i], (int64_t)leaves, "leaf")
                              : checked_index(context, indices[i], (int64_t)count, "node");
    return links;
}

static void add_next_set(struct context *context, struct forest *forest, struct reals members,
                         size_t *next) {
    if (*next >= members.count || members.count > MAX_INDEX)
        refuse(context, "membership_values has fewer sets than its nodes test");
    for (; *next < members.count && !isnan(members.at[*next]); ++*next)
        push(context, &forest->splits, members.at[*next]);
    push(context, &forest->splits, NAN);
    ++*next;
}

struct forest read_indexed_forest(const struct call *call, int64_t target_count) {
    struct context *context = call->builder->context;
    struct forest forest = {.target_count = target_count};
    read_leaves(call, &forest);
    const struct value *kinds = tensor_attribute(call, "nodes_modes");
    require_class(call, kinds, CLASS_INTEGER);
    size_t count = (size_t)shape_max_count(kinds->shape), next_member = 0;
    struct tests tests = read_tests(call, tensor_reals(call, "nodes_splits"), count);
    struct reals members = tensor_reals(call, "membership_values");
    const int32_t *if_true = read_links(call, "true", count, forest.weights.count),
                  *if_false = read_links(call, "false", count, forest.weights.count);
    for (size_t i = 0; i < count; i++) {
        int64_t kind = scalar_load(kinds->dtype, kinds->data, i).integer;
        int32_t test = modes[checked_index(context, kind, COUNT_OF(modes), "mode")].test;
        struct fork *branch = add_branch(context, &forest, &tests, i, test);
        branch->if_true = if_true[i];
        branch->if_false = if_false[i];
        if (test == OUTCOME_MEMBER)
            add_next_set(context, &forest, members, &next_member);
    }
    struct integers roots = ints_attribute(call, "tree_roots");
    for_each (root, roots)
        push(context, &forest.roots, checked_index(context, root, (int64_t)count, "node"));
    refuse_cycles(context, &forest);
    return forest;
}
