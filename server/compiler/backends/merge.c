// Merges neighbouring composites into offloads, wherever that makes no cycle.
//
// Groups grow in the graph's order. An edge between two is contracted unless another path joins
// them, which only the operators seen so far can form. So no two offloads are left that could
// merge.
#include "server/compiler/backends/partition.h"

// An operator of kiln's, or some composites.
struct group {
    struct group *merged_into;
    struct LIST_OF(struct group *) users; // which may since have merged into others
    struct offload *offload;
    bool is_offloaded;
    size_t last_search;
};

struct merger {
    struct context *context;
    const struct partition *partition;
    struct group *groups; // by placement
    struct LIST_OF(struct group *) stack;
    size_t search;
};

static struct group *current(struct group *group) {
    while (group->merged_into) {
        if (group->merged_into->merged_into)
            group->merged_into = group->merged_into->merged_into;
        group = group->merged_into;
    }
    return group;
}

// A composite stands where its last step does, since nothing else uses the earlier ones.
static struct group *group_of(const struct merger *m, const struct node *node) {
    const struct composite *composite = placement_of(m->partition, node)->composite;
    return current(&m->groups[(composite ? composite_last(composite)->node : node)->mark]);
}

static void drop_inner_edges(struct group *group) {
    size_t kept = 0;
    for_each (user, group->users) {
        if (current(user) != group)
            group->users.at[kept++] = user;
    }
    group->users.count = kept;
}

static bool has_detour(struct merger *m, struct group *from, const struct group *to) {
    drop_inner_edges(from);
    from->last_search = ++m->search;
    m->stack.count = 0;
    push(m->context, &m->stack, from);
    while (m->stack.count > 0) {
        struct group *group = m->stack.at[--m->stack.count];
        for_each (listed, group->users) {
            struct group *user = current(listed);
            if (user == to && group != from)
                return true;
            if (user != to && user->last_search != m->search)
                push(m->context, &m->stack, user);
            user->last_search = m->search;
        }
    }
    return false;
}

static void contract_edge(struct merger *m, struct group *from, struct group *to) {
    to->merged_into = from;
    for_each (user, to->users)
        push(m->context, &from->users, user);
}

static void add_sources(const struct merger *m, const struct node *node, struct nodes *sources) {
    struct values read = values_read_by(m->context, node);
    for_each (value, read) {
        if (value->producer && value->producer->region == node->region)
            push(m->context, sources, value->producer);
    }
}

static struct nodes sources_of(const struct merger *m, const struct placement *placement) {
    struct nodes sources = {0};
    if (!placement->composite)
        add_sources(m, placement->node, &sources);
    for (size_t i = 0; placement->composite && i < MAX_PATTERN_STEPS; i++)
        if (placement->composite->steps[i].node)
            add_sources(m, placement->composite->steps[i].node, &sources);
    return sources;
}

static void add_to_groups(struct merger *m, const struct placement *placement) {
    struct group *own = group_of(m, placement->node);
    own->is_offloaded = placement->composite != NULL;
    struct nodes sources = sources_of(m, placement);
    // With one group before it there can be no other path, and a long chain needs no search.
    const struct group *only = NULL;
    bool has_several = false;
    for_each (source, sources) {
        struct group *from = group_of(m, source);
        if (from == own)
            continue;
        push(m->context, &from->users, own);
        has_several |= only && only != from;
        only = from;
    }
    for (size_t i = 0; own->is_offloaded && i < sources.count; i++) {
        struct group *from = group_of(m, sources.at[i]), *to = current(own);
        if (from->is_offloaded && from != to && !(has_several && has_detour(m, from, to)))
            contract_edge(m, from, to);
    }
}

static bool is_inner_step(const struct placement *placement) {
    return placement->composite && composite_last(placement->composite)->node != placement->node;
}

void merge_composites(struct program *program, struct partition *partition) {
    struct context *context = program->context;
    struct merger m = {context, partition,
                       NEW_ARRAY(context, struct group, partition->placements.count)};
    for_each (placement, partition->placements) {
        check_cancelled(context);
        if (program->options.backend->merges && !is_inner_step(&placement))
            add_to_groups(&m, &placement);
    }
    for (size_t i = 0; i < partition->placements.count; i++) {
        struct placement *placement = &partition->placements.at[i];
        if (!placement->composite)
            continue;
        struct group *group = group_of(&m, placement->node);
        if (!group->offload) {
            group->offload = NEW(context, struct offload);
            push(context, &partition->offloads, group->offload);
        }
        placement->offload = group->offload;
        if (!is_inner_step(placement))
            push(context, &group->offload->composites, placement->composite);
    }
}
