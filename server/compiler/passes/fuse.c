// The pass `fuse`: decides which values are stored.
//
// Each stored value is the root of one kernel, which computes everything between it and other
// stored values. The pass walks from consumers to producers, passing on the index at which each
// value is wanted. Views and iotas are free anywhere. Other work joins a kernel if all its uses
// want it at the same index, once. A kernel may also have one anchor, such as a product or a
// reduction, whose loops drive it: the work after the anchor becomes its epilogue.
#include "server/compiler/passes/passes.h"

// An epilogue is repeated for each register of a tile, and the C compiler's time grows with it.
// The depth also bounds the generators' recursion.
enum { MAX_EPILOGUE_NODES = 64, MAX_KERNEL_NODES = 256, MAX_DEPTH = 96 };
// Each reshape that an index passes through may double its length.
enum { MAX_RESHAPES = 6 };

static const char too_large[] = "its reader's kernel is too large already";
static const char writes_all[] = "it is computed whole, not an element at a time";

struct kernel_sketch {
    const struct region *region;
    size_t node_count;
    bool has_anchor;
};

// One index space within a kernel. Values that share a frame are wanted at the same index.
struct frame {
    struct kernel_sketch *kernel;
    bool reaches_root; // each element here decides exactly one of the root, by an invertible map
    bool repeats;      // an element may be wanted many times
};

struct want {
    const struct frame *frame; // null until some use wants the value
    bool is_mixed;             // uses want it in different frames
    bool needs_address;        // a kernel addresses it directly, through nothing but views
    int depth;
    int reshapes; // views between here and the kernel's loops that divide an index, either way
};

struct fusion {
    struct context *context;
    struct want *wants; // by value
};

static void want(struct fusion *fusion, const struct value *value, struct want by) {
    struct want *wanted = &fusion->wants[value->id];
    wanted->is_mixed |= by.is_mixed || (wanted->frame && wanted->frame != by.frame);
    wanted->needs_address |= by.needs_address;
    wanted->depth = by.depth + 1 > wanted->depth ? by.depth + 1 : wanted->depth;
    wanted->reshapes = by.reshapes > wanted->reshapes ? by.reshapes : wanted->reshapes;
    wanted->frame = by.frame;
}

// What a node wants of an input that it reads at another index than its own.
static struct want in_new_frame(struct fusion *fusion, struct want outer, bool reaches_root,
                                bool repeats) {
    struct frame frame = {outer.frame->kernel, outer.frame->reaches_root && reaches_root,
                          outer.frame->repeats || repeats};
    outer.frame = duplicate(fusion->context, &frame, 1, sizeof frame);
    return outer;
}

// The end of a quantization.
static bool makes_bytes(const struct node *node) {
    const struct value *output = node->outputs.at[0];
    return node->operation == OP_CAST && dtype_is(output->dtype, CLASS_INTEGER) &&
           dtype_size(output->dtype) == 1 && dtype_size(node->inputs.at[0]->dtype) > 1;
}

// An instruction or two, which costs no more than reading the wider copy would.
static bool widens_half(const struct node *node) {
    return node_is_map(node, OP_CAST) && dtype_is_half(node->inputs.at[0]->dtype);
}

static const char *why_anchor_cannot_join(const struct frame *frame) {
    if (frame->kernel->has_anchor)
        return "its reader has a product, window, reduction or concatenation of its own";
    if (!frame->reaches_root)
        return "its reader pads, slices or gathers it";
    return frame->kernel->node_count < MAX_EPILOGUE_NODES ? NULL : too_large;
}

// Null if the node can join the kernel that wants it. The words are for reports.
static const char *why_cannot_join(const struct node *node, struct want wanted) {
    const struct frame *frame = wanted.frame;
    bool is_view = node->kind == NODE_VIEW, is_free = is_view || node->kind == NODE_IOTA;
    if (!frame)
        return "nothing reads it";
    if (wanted.depth > MAX_DEPTH && !(is_view && node->inputs.at[0]->is_folded))
        return too_large;
    if (wanted.reshapes > MAX_RESHAPES)
        return "its reader's index has passed through too many reshapes";
    if (is_free ? !wanted.needs_address || (is_view && !node->view->padded_axes)
                : node->outputs.at[0]->is_widening)
        return NULL;
    if (wanted.needs_address)
        return "a product or a window reads it from memory";
    if (wanted.is_mixed)
        return "several kernels read it, or one at several indices";
    if (frame->repeats && !widens_half(node))
        return "its reader takes each element many times";
    if (frame->kernel->region != node->region)
        return "a subgraph reads it";
    // If the kernel must be cut somewhere above, the bytes are the least to store.
    if (makes_bytes(node) && (frame->kernel->has_anchor || !frame->reaches_root))
        return why_anchor_cannot_join(frame);
    switch (node->kind) {
    case NODE_MAP:
    case NODE_GATHER: return frame->kernel->node_count < MAX_KERNEL_NODES ? NULL : too_large;
    case NODE_CONCAT:
    case NODE_REDUCE:
    case NODE_SCAN:
    case NODE_CONTRACT:
    case NODE_WINDOW:
    case NODE_TRANSFORM: return why_anchor_cannot_join(frame);
    default: return writes_all;
    }
}

static struct want start_kernel(struct fusion *fusion, const struct node *node) {
    struct kernel_sketch *kernel = NEW(fusion->context, struct kernel_sketch);
    kernel->region = node->region;
    struct frame frame = {.kernel = kernel, .reaches_root = true};
    return (struct want){.frame = duplicate(fusion->context, &frame, 1, sizeof frame)};
}

// A pad reads no element twice, however much it adds.
static bool view_repeats(const struct node *node) {
    const struct value *input = node->inputs.at[0], *output = node->outputs.at[0];
    return !node->view->has_inverse && !node->view->padded_axes &&
           shape_max_count(output->shape) > shape_max_count(input->shape);
}

static bool view_divides(const struct node *node) {
    return !index_is_linear(node->view->source, node->outputs.at[0]->shape.rank) ||
           !index_is_linear(node->view->inverse, node->inputs.at[0]->shape.rank);
}

static struct want want_of_input(struct fusion *fusion, const struct node *node, size_t i,
                                 struct want own) {
    switch (node->kind) {
    case NODE_MAP: return own;
    case NODE_VIEW:
        own.reshapes += view_divides(node);
        return in_new_frame(fusion, own, node->view->has_inverse, i > 0 || view_repeats(node));
    case NODE_GATHER: return in_new_frame(fusion, own, false, i == 0);
    default:
        own.reshapes = 0;
        own.needs_address = node->kind == NODE_CONTRACT || node->kind == NODE_WINDOW;
        // A transform's tiles overlap.
        return in_new_frame(fusion, own, false, node->kind == NODE_TRANSFORM);
    }
}

static void fuse_region(struct fusion *fusion, const struct region *region) {
    for (size_t n = region->nodes.count; n-- > 0;) {
        const struct node *node = region->nodes.at[n];
        struct value *output = node->outputs.count == 1 ? node->outputs.at[0] : NULL;
        struct want own = output ? fusion->wants[output->id] : (struct want){0};
        const char *why = !output             ? writes_all
                          : output->is_stored ? NULL
                                              : why_cannot_join(node, own);
        if (why || output->is_stored) {
            own = start_kernel(fusion, node);
            for_each (stored, node->outputs) {
                stored->is_stored = true;
                stored->why_stored = why;
            }
        }
        own.frame->kernel->node_count += node->kind != NODE_VIEW;
        own.frame->kernel->has_anchor |= node_is_anchor(node);
        for (size_t i = 0; i < node->inputs.count; i++)
            want(fusion, node->inputs.at[i], want_of_input(fusion, node, i, own));
        for_each (inner, node->regions)
            fuse_region(fusion, inner);
    }
}

void fuse_kernels(struct program *program) {
    struct fusion fusion = {program->context,
                            NEW_ARRAY(program->context, struct want, program->graph.value_count)};
    fuse_region(&fusion, program->graph.body);
}
