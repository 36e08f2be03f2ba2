// Traces a value back to the graph inputs that it is computed from.
#include "server/compiler/operators/advice.h"

#include "server/compiler/base/table.h"
#include "server/compiler/base/text.h"

// A model may earn a refusal at every node, so each trace is kept short.
enum { MAX_TRACED_VALUES = 2000 };

struct trace {
    struct table seen;
    struct values queue;
};

static bool follows_from_shapes(const struct value *x) {
    for (int64_t i = 0; x->elements && i < shape_max_count(x->shape); i++)
        if (!x->elements[i])
            return false;
    return x->elements != NULL;
}

static void reach(struct trace *trace, struct value *x) {
    if (!x || x->is_constant || follows_from_shapes(x))
        return;
    void **seen = table_slot(&trace->seen, &x->id, sizeof x->id);
    if (!*seen)
        push(trace->seen.context, &trace->queue, x);
    *seen = x;
}

static void reach_sources(struct trace *trace, const struct node *node) {
    for_each (input, node->inputs)
        reach(trace, input);
    for_each (region, node->regions) {
        for_each (result, region->results)
            reach(trace, result);
    }
}

const char *binding_advice(struct builder *b, struct value *x) {
    struct context *context = b->context;
    struct trace trace = {.seen.context = context};
    reach(&trace, x);
    for (size_t i = 0; i < trace.queue.count && i < MAX_TRACED_VALUES; i++)
        if (trace.queue.at[i]->producer)
            reach_sources(&trace, trace.queue.at[i]->producer);
    struct text flags = {.context = context};
    for_each (input, b->program->graph.body->parameters) {
        if (input->image && table_find(&trace.seen, &input->image->id, sizeof input->image->id))
            text_add(&flags, " --bind %s=VALUE", printable(context, input->name));
    }
    if (flags.size == 0 && b->program->dimensions.count > 0)
        return "fix the dimensions that it is computed from, with --dim or --shape";
    return format(context, "make it a constant with%s, where VALUE is numbers or a .npy file",
                  flags.size > 0 ? text_string(&flags) : " --bind INPUT=VALUE");
}
