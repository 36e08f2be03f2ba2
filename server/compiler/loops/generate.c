// Picks the generator for a kernel, and puts the stages of a staged one under one loop of tasks.
#include "server/compiler/analyses/outlines.h"
#include "server/compiler/analyses/uses.h"
#include "server/compiler/ir/staging.h"
#include "server/compiler/loops/emitter.h"
#include "server/compiler/loops/schedule.h"

static void (*const generators[NODE_KIND_COUNT])(struct emitter *) = {
    [NODE_MAP] = generate_map,
    [NODE_CONCAT] = generate_concat,
    [NODE_REDUCE] = generate_reduce,
    [NODE_SCAN] = generate_scan,
    [NODE_SCATTER] = generate_scatter,
    [NODE_CONTRACT] = generate_product,
    [NODE_WINDOW] = generate_window,
    [NODE_ROUTINE] = generate_routine,
    [NODE_TRANSFORM] = generate_transform,
};

static void generate_box(struct emitter *e, const struct outline *outline, struct box box) {
    enum node_kind kind = outline_kind(outline);
    if (!generators[kind])
        defect(e->context, "a %s has no kernel", node_kind_name(kind));
    e->root = outline->root;
    e->anchor = outline->anchor;
    e->outline = outline;
    e->box = box;
    e->lanes = 1;
    e->active = expr_constant(e->context, 1);
    struct scope scope = scope_begin(e);
    generators[kind](e);
    scope_end(e, scope);
}

static const struct expr *span_start(struct span span, const struct expr *task) {
    return expr_plus(expr_times(task, span.step), span.low);
}

static const struct expr *length_within(struct span span, const struct expr *task,
                                        const struct expr *size) {
    const struct expr *start = span_start(span, task);
    return expr_sub(expr_min(expr_plus(start, span_length(span, size)), size),
                    expr_at_least(start, 0));
}

// Generators make better code if they know the shortest, which is the first task's or the last's.
static const struct expr *bind_length(struct emitter *e, struct span span, const struct expr *task,
                                      const struct expr *size) {
    int64_t first = length_within(span, expr_constant(e->context, 0), size)->low,
            last = length_within(span, expr_constant(e->context, task->high), size)->low;
    int64_t least = first < last ? first : last, most = span_length(span, size);
    if (least == most)
        return expr_constant(e->context, most);
    const struct expr *length = length_within(span, task, size);
    if (least < 0) {
        length = expr_at_least(length, 0);
        least = 0;
    }
    return expr_plus(bind_code(e, "length", code_index(e, expr_plus(length, -least)),
                               expr_constant(e->context, most - least + 1)),
                     least);
}

static struct box bind_box(struct emitter *e, const struct span *spans, struct tuple task,
                           struct tuple shape) {
    struct box box = box_of(shape);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (spans[axis].task_axis == WHOLE_AXIS)
            continue;
        const struct expr *position = task.at[spans[axis].task_axis],
                          *start = span_start(spans[axis], position);
        if (start->low < 0) {
            start = expr_at_least(start, 0);
            start = bind_index(e, "from", start, expr_constant(e->context, start->high + 1));
        }
        box.start.at[axis] = start;
        box.extent.at[axis] = bind_length(e, spans[axis], position, shape.at[axis]);
    }
    return box;
}

static void generate_stages(struct emitter *e, const struct outlines *outlines,
                            const struct staging *staging) {
    struct tuple task = open_tasks(e, staging->tasks);
    for (size_t i = staging->stages.count; i-- > 0;) {
        struct stage stage = staging->stages.at[i];
        const struct outline *outline = outlines->of[stage.root->id];
        for (int axis = 0; stage.held && axis < stage.root->shape.rank; axis++)
            if (stage.held[axis].task_axis != WHOLE_AXIS)
                stage.root->slab->start.at[axis] =
                    span_start(stage.held[axis], task.at[stage.held[axis].task_axis]);
        generate_box(e, outline, bind_box(e, stage.loops, task, outline_domain(outline)->shape));
    }
}

const struct kernel *generate_kernel(struct program *program, const struct value *root) {
    const struct outlines *outlines = analysis_outlines(program);
    struct kernel *kernel = NEW(program->context, struct kernel);
    struct emitter e = {.context = program->context,
                        .graph = &program->graph,
                        .target = program->options.target,
                        .use_counts = analysis_uses(program)->count,
                        .kernel = kernel,
                        .block = &kernel->body};
    const struct outline *outline = outlines->of[root->id];
    if (root->staging)
        generate_stages(&e, outlines, root->staging);
    else
        generate_box(&e, outline, box_of(outline_domain(outline)->shape));
    kernel_finish(program->context, kernel);
    return kernel;
}
