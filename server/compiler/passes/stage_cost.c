// The cost model of staged kernels. Its numbers are those of one core of a server of 2020 to 2025.
#include "server/compiler/passes/stage_cost.h"

#include <math.h>
#include <stdlib.h>

enum { FIRST_LEVEL_BYTES = 32 * 1024, LIGHT_START_CYCLES = 30, HEAVY_START_CYCLES = 100 };
enum { SECOND_LEVEL_BYTES_A_CYCLE = 48, FAR_BYTES_A_CYCLE = 12 };

bool is_light_kernel(const struct outline *kernel) {
    enum node_kind kind = outline_kind(kernel);
    return kind != NODE_CONTRACT && kind != NODE_WINDOW && kind != NODE_TRANSFORM;
}

static double count_of(struct tuple shape) {
    return (double)shape_max_count(shape);
}

// In vector instructions for each lane.
static double node_operations(const struct node *node) {
    struct tuple shape = node->outputs.at[0]->shape;
    switch (node->kind) {
    case NODE_VIEW: return 0;
    case NODE_MAP: return count_of(shape) * operation_cost(node->operation);
    case NODE_CONTRACT:
        return count_of(node->inputs.at[0]->shape) * (double)shape.at[shape.rank - 1]->high;
    case NODE_WINDOW: return 1.5 * count_of(shape) * count_of(node->window->taps);
    case NODE_TRANSFORM: return 6 * count_of(shape);
    case NODE_REDUCE: return 2 * count_of(node->inputs.at[0]->shape);
    default: return 2 * count_of(shape);
    }
}

double kernel_cycles(const struct target *target, const struct outline *kernel) {
    double operations = 2 * count_of(kernel->root->shape);
    for_each (node, kernel->nodes)
        operations += node_operations(node);
    return operations / fmax(2 * target->lanes, target->array_lanes);
}

// How often each element is computed, on average.
static double repetitions(const struct part *part, struct tuple shape,
                          const struct task_counts *tasks) {
    double times = tasks->all;
    for (int axis = 0; axis < shape.rank; axis++) {
        struct span span = part->along[axis];
        if (span.task_axis == WHOLE_AXIS)
            continue;
        double size = (double)shape.at[axis]->high, count = tasks->along[span.task_axis];
        double length = (double)span_length(span, shape.at[axis]);
        double overlap = length - (double)llabs(span.step);
        times *= fmin(count * length, size + (count - 1) * fmax(overlap, 0)) / count / size;
    }
    return times;
}

// The share of a product's tiles that holds no new rows.
static double tile_waste(const struct target *target, const struct node *product,
                         const struct part *loops) {
    struct tuple shape = product->outputs.at[0]->shape;
    double rows = 1;
    for (int axis = product->contraction.batch_rank; axis < shape.rank - 1; axis++)
        rows *= (double)span_length(loops->along[axis], shape.at[axis]);
    double height =
        fmin(2, (double)target->tile_vectors * target->lanes / product->contraction.panel) *
        target->tile_rows;
    return height > 1 ? ceil(rows / height) * height / rows - 1 : 0;
}

double cycles_lost(const struct target *target, const struct outline *kernel,
                   const struct part *loops, const struct task_counts *tasks) {
    struct tuple shape = outline_domain(kernel)->shape;
    double times = repetitions(loops, shape, tasks);
    if (outline_kind(kernel) == NODE_CONTRACT) {
        // A short last slab makes poor tiles, so it counts as a full one.
        struct part all = whole_part();
        times = tasks->all * part_count(loops, shape) / count_of(shape) *
                (1 + tile_waste(target, kernel->anchor, loops)) /
                (1 + tile_waste(target, kernel->anchor, &all));
    }
    return kernel_cycles(target, kernel) * fmax(times - 1, 0) +
           tasks->all * (is_light_kernel(kernel) ? LIGHT_START_CYCLES : HEAVY_START_CYCLES);
}

// Misses begin when a cache is half full.
static double miss_rate(double footprint, double capacity) {
    return fmin(fmax(footprint / capacity - 0.5, 0), 1);
}

double cycles_per_byte(const struct target *target, double footprint) {
    return miss_rate(footprint, FIRST_LEVEL_BYTES) / SECOND_LEVEL_BYTES_A_CYCLE +
           miss_rate(footprint, target->cache_bytes) / FAR_BYTES_A_CYCLE;
}
