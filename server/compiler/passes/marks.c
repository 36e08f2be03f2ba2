// Tells the author of a definition that is marked as fused when it hasn't become one kernel.
#include "server/compiler/analyses/outlines.h"
#include "server/compiler/base/table.h"
#include "server/compiler/passes/passes.h"

struct marked_call {
    const struct origin *origin;
    size_t kernel_count;
};

struct census {
    struct context *context;
    const struct outlines *outlines;
    struct table by_origin, parts; // the latter by call and kernel
    struct LIST_OF(struct marked_call *) calls;
};

static void count_part(struct census *census, const struct origin *origin, const void *kernel) {
    void **call = table_slot(&census->by_origin, &origin, sizeof origin);
    if (!*call) {
        *call = duplicate(census->context, &(struct marked_call){origin}, 1,
                          sizeof(struct marked_call));
        push(census->context, &census->calls, *call);
    }
    const void *key[] = {origin, kernel};
    void **part = table_slot(&census->parts, key, sizeof key);
    ((struct marked_call *)*call)->kernel_count += !*part;
    *part = *call;
}

// A view is no work, so it may lie in any kernel.
static void count_kernels(struct census *census, const struct region *region) {
    for_each (node, region->nodes) {
        for_each (inner, node->regions)
            count_kernels(census, inner);
        const struct value *root = node->outputs.count > 0 ? node->outputs.at[0] : NULL;
        const struct outline *outline = root ? census->outlines->of[root->id] : NULL;
        for (size_t i = 0; outline && i < outline->nodes.count; i++) {
            const struct node *part = outline->nodes.at[i];
            if (part->kind != NODE_VIEW && part->source && part->source->onnx->fused)
                count_part(census, part->source->onnx->fused,
                           root->staging ? (const void *)root->staging : root);
        }
    }
}

void warn_of_split_calls(struct program *program) {
    struct context *context = program->context;
    struct census census = {context, analysis_outlines(program), {context}, {context}};
    count_kernels(&census, program->graph.body);
    for_each (call, census.calls) {
        if (call->kernel_count > 1)
            warn(context,
                 "%s: it is marked as fused, but takes %zu kernels\n"
                 "  one kernel has one output, a few hundred operations, and no sort, scatter or "
                 "control flow%s",
                 origin_text(context, call->origin), call->kernel_count,
                 enclosure_text(context, call->origin));
    }
}
