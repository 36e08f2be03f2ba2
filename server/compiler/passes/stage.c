// The pass `stage`: joins neighbouring kernels into one that works a slab at a time.
//
// A softmax or a normalization, however it was spelled, becomes one pass over its rows; attention
// one pass over its heads; a chain of convolutions one pass over bands of the image, with the rows
// between two bands computed twice. The pass knows none of those by name. It tries ways to cut each
// kernel into slabs, follows a slab back through the kernels before it, and keeps the set of runs
// that the cost model likes best.
#include "server/compiler/analyses/aliases.h"
#include "server/compiler/passes/passes.h"
#include "server/compiler/passes/stage_cost.h"

#include <math.h>

// These bound the C compiler's time for one function, and this pass's for one kernel.
enum { MAX_STAGED_NODES = 400, MAX_REACH = 16 };
// In cycles. A heavy stage has to pay for making its kernel unlike any other. The steps around a
// reduction belong together even where they are too small to measure.
enum { HEAVY_STAGE_PRICE = 2000, REDUCTION_BONUS = 2000 };
static const double mark_bonus = 1e13; // more than any cost
// The share of its time that a kernel is charged for having one task, and so one thread.
static const double serial_penalty = 0.25;

struct outline_list LIST_OF(const struct outline *);

struct stager {
    struct context *context;
    const struct target *target;
    const struct outlines *outlines;
    const struct aliases *aliases;
    struct needs needs;
};

// A task has `size` positions of the loop at `level`, and all of the loops inside. Of the loops
// outside it has one position, or all.
struct cut {
    int level;
    int64_t size;
    bool keeps_outer_loops;
};

// The kernels from `first` to the one that is cut, but for those that can't join or wouldn't pay.
struct run {
    struct cut cut;
    size_t first;
    double gain; // in cycles
};

// A run, while it grows backwards.
struct growth {
    struct task_counts tasks;
    const struct outline *newest;
    size_t node_count;
    double footprint;        // the bytes that one task touches
    double handed_bytes;     // written or read again within the run
    double gain;             // before the cost of moving those
    struct staging *staging; // if not null, gets the stages
};

static int loop_axis(const struct outline *kernel, int level) {
    return is_light_kernel(kernel) ? outline_domain(kernel)->order[level] : level;
}

static double bytes_in(const struct part *part, const struct value *value) {
    return part_count(part, value->shape) * (double)dtype_size(value->dtype);
}

static double weight_bytes(const struct outline *kernel) {
    double bytes = 0;
    for_each (input, kernel->inputs)
        bytes += input->is_folded && !is_light_kernel(kernel) ? value_rough_bytes(input) : 0;
    return bytes;
}

// Each byte of the value that is moved now finds the cache as the run leaves it.
static void hand_over(const struct stager *stager, struct growth *growth, const struct value *value,
                      double moves) {
    growth->handed_bytes += moves * value_rough_bytes(value);
    growth->gain += moves * value_rough_bytes(value) *
                    cycles_per_byte(stager->target, 2 * value_rough_bytes(value));
}

static struct span *copy_spans(struct context *context, const struct part *part, int rank) {
    return duplicate(context, part->along, (size_t)rank, sizeof *part->along);
}

static void add_stage(struct stager *stager, struct growth *growth, const struct outline *kernel,
                      const struct part *loops, const struct part *held) {
    needs_trace(&stager->needs, kernel, loops, held);
    for_each (input, kernel->inputs) {
        struct part part;
        if (needs_of(&stager->needs, input, &part) == 1)
            growth->footprint += bytes_in(&part, input);
        else if (!input->is_folded)
            hand_over(stager, growth, input, 1);
        // Tasks read the same weights again and again, though mostly while they compute.
        if (!is_light_kernel(kernel))
            growth->handed_bytes +=
                fmax(bytes_in(&part, input) * growth->tasks.all - value_rough_bytes(input), 0) / 4;
    }
    growth->gain -= cycles_lost(stager->target, kernel, loops, &growth->tasks) +
                    kernel_cycles(stager->target, kernel) * serial_penalty / growth->tasks.all;
    growth->node_count += kernel->nodes.count;
    growth->newest = kernel;
    if (growth->staging)
        push(stager->context, &growth->staging->stages,
             (struct stage){kernel->root,
                            copy_spans(stager->context, loops, outline_domain(kernel)->shape.rank),
                            copy_spans(stager->context, held, kernel->root->shape.rank)});
}

static struct growth start_run(struct stager *stager, const struct outline *kernel, struct cut cut,
                               struct staging *staging) {
    struct growth growth = {.tasks = {{1}, 1}, .staging = staging};
    struct part loops = whole_part();
    for (int level = 0; level <= cut.level; level++) {
        int axis = loop_axis(kernel, level);
        const struct expr *extent = outline_domain(kernel)->shape.at[axis];
        int64_t size = level == cut.level ? cut.size : 1;
        bool is_cut = (level == cut.level || !cut.keeps_outer_loops) && size < extent->high &&
                      can_cut_axis(kernel, axis);
        if (is_cut)
            loops.along[axis] = (struct span){level, size, 0, size - 1};
        growth.tasks.along[level] = is_cut ? ceil((double)extent->high / (double)size) : 1;
        growth.tasks.all *= growth.tasks.along[level];
        if (staging)
            tuple_push(&staging->tasks,
                       is_cut ? expr_over_up(extent, size) : expr_constant(stager->context, 1));
    }
    if (staging && cut.level < 0)
        tuple_push(&staging->tasks, expr_constant(stager->context, 1));
    struct part held = root_for_loops(kernel, loops);
    growth.footprint = value_rough_bytes(kernel->root) / growth.tasks.all;
    needs_forget(&stager->needs);
    add_stage(stager, &growth, kernel, &loops, &held);
    return growth;
}

static bool reduces(const struct outline *kernel) {
    return outline_kind(kernel) == NODE_REDUCE;
}

static const struct origin *fusion_mark(const struct node *node) {
    return node->source ? node->source->onnx->fused : NULL;
}

// Whether the kernel ends within an operator that its author wants as one, and `next` goes on.
static bool splits_marked_operator(const struct outline *kernel, const struct outline *next) {
    const struct origin *mark = fusion_mark(kernel->root->producer);
    for (size_t i = 0; mark && i < next->nodes.count; i++)
        if (fusion_mark(next->nodes.at[i]) == mark)
            return true;
    return false;
}

static double bonus_for(const struct stager *stager, const struct outline *kernel,
                        const struct outline *next) {
    if (splits_marked_operator(kernel, next))
        return mark_bonus;
    if (!is_light_kernel(kernel) || !is_light_kernel(next))
        return -HEAVY_STAGE_PRICE;
    if (!reduces(kernel) && !reduces(next))
        return 0;
    return REDUCTION_BONUS + 2 * serial_penalty * kernel_cycles(stager->target, kernel);
}

// Makes the kernel the run's first stage, if only the run reads it and it could pay its way.
static bool join(struct stager *stager, struct growth *growth, const struct outline *kernel) {
    const struct value *root = kernel->root;
    struct part needed;
    size_t readers = needs_of(&stager->needs, root, &needed);
    if (readers == 0 || readers != stager->outlines->readers[root->id] ||
        !can_run_in_parts(kernel) || growth->node_count + kernel->nodes.count > MAX_STAGED_NODES)
        return false;
    struct part loops = loops_for_root(kernel, needed), held = root_for_loops(kernel, loops);
    double growth_in_bytes = bytes_in(&held, root) - bytes_in(&needed, root);
    double bonus = bonus_for(stager, kernel, growth->newest);
    // With no cache to gain from, slabs that nobody asked for would only add to the workspace.
    if (stager->target->is_bare_metal && bonus < mark_bonus)
        return false;
    double hope =
        fmax(bonus, 0) + 4 * value_rough_bytes(root) * cycles_per_byte(stager->target, INFINITY);
    bool fits =
        growth->footprint + growth_in_bytes + weight_bytes(kernel) <= stager->target->cache_bytes;
    if (cycles_lost(stager->target, kernel, &loops, &growth->tasks) > hope ||
        (!fits && bonus < mark_bonus))
        return false;
    growth->footprint += growth_in_bytes;
    growth->gain += bonus;
    hand_over(stager, growth, root, 2);
    add_stage(stager, growth, kernel, &loops, &held);
    return true;
}

static double gain_of(const struct stager *stager, const struct growth *growth) {
    return growth->gain - growth->handed_bytes * cycles_per_byte(stager->target, growth->footprint);
}

// best[i] is the last run among the first i kernels, with the gain of all their runs.
static void try_cut(struct stager *stager, struct outline_list kernels, size_t last, struct cut cut,
                    struct run *best) {
    struct growth growth = start_run(stager, kernels.at[last], cut, NULL);
    for (size_t first = last; first-- > 0 && last - first <= MAX_REACH;) {
        if (!join(stager, &growth, kernels.at[first]))
            continue;
        double gain = best[first].gain + gain_of(stager, &growth);
        if (gain > best[last + 1].gain)
            best[last + 1] = (struct run){cut, first, gain};
    }
}

// Sizes that suit the register tiles, and small ones that leave nothing over.
static bool is_worth_trying(int64_t size, const struct expr *extent) {
    int64_t odd = size / (size & -size);
    return odd == 1 || odd == 3 || (size < 96 && size % 6 == 0) ||
           (size < 64 && expr_is_constant(extent) && extent->constant % size == 0);
}

static void try_cuts(struct stager *stager, struct outline_list kernels, size_t last,
                     struct run *best) {
    enum { MAX_SIZE = 1536 };
    const struct outline *kernel = kernels.at[last];
    struct tuple shape = outline_domain(kernel)->shape;
    bool has_outer_loops = false;
    try_cut(stager, kernels, last, (struct cut){.level = -1}, best);
    for (int level = 0; level < shape.rank; level++) {
        const struct expr *extent = shape.at[loop_axis(kernel, level)];
        if (extent->high == 1 || !can_cut_axis(kernel, loop_axis(kernel, level)))
            continue;
        // A reduction's results are scalars; other kernels have vectors along their last loop.
        int64_t unit = level == shape.rank - 1 && !reduces(kernel) ? 4 * stager->target->lanes : 1;
        for (int64_t size = unit; size < extent->high && size <= MAX_SIZE; size += unit)
            for (int keeps = 0; keeps <= has_outer_loops && is_worth_trying(size, extent); keeps++)
                try_cut(stager, kernels, last, (struct cut){level, size, keeps}, best);
        has_outer_loops = true;
    }
}

static void hold_in_slabs(struct context *context, struct stage stage) {
    struct tuple extent = stage.root->shape;
    for (int axis = 0; axis < extent.rank; axis++)
        if (stage.held[axis].task_axis != WHOLE_AXIS)
            extent.at[axis] =
                expr_constant(context, span_length(stage.held[axis], extent.at[axis]));
    stage.root->slab = NEW(context, struct box);
    *stage.root->slab = box_of(extent);
}

static void apply_run(struct stager *stager, struct outline_list kernels, size_t last,
                      struct run run) {
    struct staging *staging = NEW(stager->context, struct staging);
    struct growth growth = start_run(stager, kernels.at[last], run.cut, staging);
    for (size_t i = last; i-- > run.first;)
        join(stager, &growth, kernels.at[i]);
    staging->stages.at[0].held = NULL;
    for_each (stage, staging->stages) {
        stage.root->staging = staging;
        if (stage.held)
            hold_in_slabs(stager->context, stage);
    }
}

static void stage_region(struct stager *stager, const struct region *region) {
    struct outline_list kernels = {0};
    for_each (node, region->nodes) {
        for_each (inner, node->regions)
            stage_region(stager, inner);
        const struct value *root = node->outputs.count > 0 ? node->outputs.at[0] : NULL;
        if (root && root->is_stored && !stager->aliases->needs_no_kernel[root->id])
            push(stager->context, &kernels, stager->outlines->of[root->id]);
    }
    struct run *best = NEW_ARRAY(stager->context, struct run, kernels.count + 1);
    for (size_t last = 0; last < kernels.count; last++) {
        check_cancelled(stager->context);
        best[last + 1] = (struct run){.first = last, .gain = best[last].gain};
        if (can_run_in_parts(kernels.at[last]))
            try_cuts(stager, kernels, last, best);
    }
    for (size_t end = kernels.count; end > 0; end = best[end].first)
        if (best[end].first < end - 1)
            apply_run(stager, kernels, end - 1, best[end]);
}

void stage_kernels(struct program *program) {
    struct stager stager = {program->context, program->options.target, analysis_outlines(program),
                            analysis_aliases(program), needs_new(program)};
    stage_region(&stager, program->graph.body);
}
