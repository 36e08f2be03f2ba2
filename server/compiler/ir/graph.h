// The graph: typed SSA values, and nodes in nested regions.
//
// It holds ONNX operators up to the pass `lower`, and primitives after it. Constants belong to no
// region and serve both levels. docs/architecture.md describes the primitives at more length.
#ifndef KILN_COMPILER_GRAPH_H
#define KILN_COMPILER_GRAPH_H

#include "server/compiler/base/list.h"
#include "server/compiler/ir/operation.h"
#include "server/compiler/ir/tuple.h"

struct values LIST_OF(struct value *);
struct nodes LIST_OF(struct node *);
struct regions LIST_OF(struct region *);

// What a consumer needs of the way that a value lies in memory.
enum demand {
    DEMAND_NONE,
    DEMAND_ROWS,   // strided in memory, with the last axis contiguous
    DEMAND_STORED, // dense and row-major, in a buffer of its own
};

struct value {
    size_t id;
    enum dtype dtype;
    struct tuple shape;    // unknown until the pass `infer`
    struct node *producer; // null for a parameter or a constant from the model
    // For messages and dumps alone: the graph hash ignores it, so no artifact may show it.
    const char *name;

    bool is_constant;     // the evaluator can compute it
    bool is_folded;       // and does: its producer, if any, is in no region
    bool is_literal;      // one number that no weight decides, which kernels may spell out
    int64_t source_count; // of a constant: how many stored elements it is computed from
    const void *data;     // of a constant: its elements, unaligned, if they are at hand
    // Of a small integer tensor that is computed from shapes: each element, or null if unknown.
    const struct expr **elements;
    // While lowering: the sequence or empty optional that it stands for, in place of a tensor.
    const struct container *container;

    enum demand demand;
    bool is_widening;        // bytes, cast and perhaps centred: cheaper to repeat than to store
    bool is_stored;          // set by `layout` and `fuse`: it isn't just computed where used
    const char *why_stored;  // for reports: why `fuse` couldn't join it to what reads it
    uint8_t order[MAX_RANK]; // set by `layout`: its axes in memory, outermost first
    const struct staging *staging; // set by `stage`: the kernel that it is the root of a stage of
    // If not null, only this much of it exists at a time, in the scratch of the task's thread.
    struct box *slab;

    struct value *image; // what the pass at work has turned it into
};

// Numbered as in ONNX's AttributeProto.AttributeType.
enum attribute_kind {
    ATTRIBUTE_NONE,
    ATTRIBUTE_FLOAT,
    ATTRIBUTE_INT,
    ATTRIBUTE_STRING,
    ATTRIBUTE_TENSOR,
    ATTRIBUTE_GRAPH,
    ATTRIBUTE_FLOATS,
    ATTRIBUTE_INTS,
    ATTRIBUTE_STRINGS,
    ATTRIBUTE_OTHER,
};

struct integers LIST_OF(int64_t);
struct floats LIST_OF(float);

// A single number or string is a list of one.
struct attribute {
    const char *name;
    enum attribute_kind kind;
    const char *reference; // in a function's body: the function's attribute that it stands for
    struct integers ints;
    struct floats floats;
    struct strings strings;
    struct value *tensor;
    struct region *region;
};

struct attributes LIST_OF(struct attribute);

// Where an operator stood in the model. Like a value's name, it is for messages alone.
struct origin {
    size_t index;
    const char *name, *type;
    const struct origin *parent; // the node whose subgraph or function holds it
    const char *place;           // in a function: where that was written, or null
};

// An integer q stands for scale * (q - zero_point). Both are folded constants.
struct quantizer {
    struct value *scale;      // float; null for an operand that isn't quantized
    struct value *zero_point; // null for 0
    int axis;                 // that they run along, or -1 if they are one number each
};

// An operator that reads and gives integers, and means its definition on what they stand for. A
// MatMul may then have a third input, its bias.
struct quantized_operator {
    struct quantizer *inputs; // one for each
    struct quantizer output;  // for the whole tensor. Only a product's may lack a scale.
    double low, high;         // of a Relu or Clip before the quantization, or else infinite
};

struct onnx_operator {
    const char *domain, *type, *overload;
    int64_t opset; // of its domain; -1 if the model imports none
    struct attributes attributes;
    const struct definition *definition;        // set by `link`
    size_t position;                            // set by `canonicalize`
    const struct quantized_operator *quantized; // set by `quantize`, or null
    struct origin origin;
    const struct origin *fused; // the call that it is part of and that must be one kernel, or null
};

// A sliding window over the spatial axes of a channels-last tensor. Output position o and tap k
// meet at input position o * stride + k * dilation - before. Positions outside don't count.
struct window {
    struct tuple taps, strides, dilations, before;
};

// A view's map from the output's index, as variables 0, 1 and so on, to the input's.
struct view {
    struct tuple source;
    unsigned padded_axes; // input axes that `source` may leave, where the view gives input 1
    bool has_inverse;     // each input element appears once at most, at `inverse`
    struct tuple inverse;
    unsigned cropped_axes; // output axes that `inverse` may run past, for elements that are dropped
};

enum { MAX_TRANSFORM_SIZE = 6 };

// A small matrix, applied along each of a tensor's first two axes.
struct small_matrix {
    int rows, columns;
    const double *entries;
};

// out[batch, rows, column] sums a[batch, rows, depth] * b[batch, depth, column] over the depth.
struct contraction {
    int batch_rank, depth_rank;
    // If not 0, b is packed: it is b[batch, column / panel, depth, column % panel], padded with 0.
    int panel;
    // If not 0, the operands are bytes and the result is int32. b then holds this many neighbours
    // along the last depth axis side by side, in each column. With 2, a is widened to int16,
    // and with 4 it is unsigned; b is then signed. A last group that would be short overlaps the
    // one before.
    int group;
};

enum node_kind {
    NODE_OPERATOR,
    NODE_MAP,       // `operation` on inputs of the output's shape
    NODE_IOTA,      // `expr` of the output's index, as int64
    NODE_VIEW,      // input 0, rearranged by `view`
    NODE_GATHER,    // input 0 at an index read from the other inputs, one for each of its axes
    NODE_CONCAT,    // the inputs joined along `axis`
    NODE_REDUCE,    // `operation` over the trailing axes that the output lacks
    NODE_SCAN,      // `operation` over each inclusive prefix along `axis`
    NODE_SCATTER,   // input 0, with input 1 put at the index in the others, merged by `operation`
    NODE_CONTRACT,  // a matrix product; see `contraction`
    NODE_CONVOLVE,  // [batch, space, channel] by [filter, channel of its group, taps]
    NODE_WINDOW,    // `operation` over `window` in each channel, weighted by input 1 if present
    NODE_TRANSFORM, // input 0 under `transform`
    NODE_ROUTINE,   // an irregular computation, written in C
    NODE_REQUIRE,   // ends the run with an error unless `expr` is at least 0
    NODE_MEASURE,   // gives the symbol `expr` the value of input 0
    NODE_PROBE,     // shows input 0 to the caller, as the model's value number `expr`
    NODE_IF,        // the results of region 0 if input 0 holds, or else those of region 1
    NODE_LOOP,      // see build_loop; `expr`, if any, bounds its iterations
    NODE_KIND_COUNT,
};

struct node {
    enum node_kind kind;
    struct values inputs, outputs; // an operator's omitted inputs are null
    struct regions regions;
    struct region *region;     // the one that it stands in
    const struct node *source; // the operator that a primitive was lowered from
    int mark;                  // for the pass at work

    enum operation operation;
    int axis;
    unsigned proven_axes; // of a gather or scatter: those whose indices need no check
    bool is_across; // of a reduction: vectors should run along the result, however the input lies
    struct contraction contraction;
    const struct expr *expr;
    const struct view *view;
    const struct window *window;
    const struct small_matrix *transform;
    const struct routine *routine;
    struct onnx_operator *onnx;
    struct offload *offload; // that it stands for; see backends/backend.h
};

// A value between operators, and the primitive value that stands for it.
struct lowered {
    struct value *value, *image;
};

// Nodes come after those that they depend on, and may use the values of enclosing regions.
struct region {
    struct values parameters, results;
    struct nodes nodes;
    struct LIST_OF(struct lowered) lowered; // for analyses: all that has been lowered into it
};

// Numbers the values, so that analyses can index arrays by them.
struct graph {
    struct context *context;
    struct region *body;
    size_t value_count;
};

struct value *value_new(struct graph *graph, enum dtype dtype, struct tuple shape);
// Borrows `data`.
struct value *constant_new(struct graph *graph, enum dtype dtype, struct tuple shape,
                           const void *data);
// Covers its type and its `data`.
struct digest constant_digest(struct context *context, const struct value *constant);
// The memory that it takes at the dimensions' upper bounds. Refuses what no machine could hold.
size_t value_max_bytes(struct context *context, const struct value *value);
// The same for estimates of cost, which refuse nothing.
double value_rough_bytes(const struct value *value);
// The node that computes it at run time, or null for a parameter or a folded constant.
struct node *value_computer(const struct value *value);
// Of a primitive value: what a pass has put in its place, or else the value itself.
struct value *value_replacement(struct value *value);
// As in "float[1,seq,384]".
const char *value_type_text(struct context *context, const struct value *value);

struct node *node_new(struct context *context, enum node_kind kind);
void node_add_output(struct context *context, struct node *node, struct value *value);
void region_append(struct context *context, struct region *region, struct node *node);
// Null if it is omitted, or past the last.
struct value *node_input(const struct node *node, size_t index);
// False for null.
bool node_is_map(const struct node *node, enum operation operation);
// Whether it needs loops of its own, rather than giving any one element on demand.
bool node_is_anchor(const struct node *node);
// How many products each element of its output sums; null for a node that sums none.
const struct expr *product_depth(struct context *context, const struct node *node);
// How many elements a reduction combines into each one.
const struct expr *reduced_count(struct context *context, const struct node *node);
const char *node_kind_name(enum node_kind kind);
// As reports and exported regions spell it.
const char *attribute_kind_word(enum attribute_kind kind);
const struct attribute *attribute_find(const struct attributes *attributes, const char *name);
// Of an operator that may lack it.
int64_t int_attribute_or(const struct node *node, const char *name, int64_t fallback);
double float_attribute_or(const struct node *node, const char *name, double fallback);

// Until blame_end, messages name the operator that `node` is or came from, and list its inputs.
void blame_node(struct context *context, struct blame *blame, const struct node *node);
// As in "node 14 'encoder/fc1' (MatMul)".
const char *origin_text(struct context *context, const struct origin *origin);

// The lines that say where it was written, and inside which nodes it stands.
const char *enclosure_text(struct context *context, const struct origin *origin);

// Orders the nodes canonically, drops the dead ones and refuses a cycle, in nested regions too.
void region_order(struct context *context, struct region *region);
// Removes the nodes that no result depends on, and keeps the order of the others.
void graph_prune(struct graph *graph);
// Reports a defect unless the graph is well formed, and well typed if it holds primitives.
void graph_verify(const struct graph *graph);
const char *graph_text(const struct graph *graph);
// As in "float[2]{0.5, 1}", with "..." for many elements.
const char *constant_text(struct context *context, const struct value *value);
// As in "1,1".
const char *attribute_items_text(struct context *context, const struct attribute *attribute);
// As in "pads=1,1".
const char *attribute_text(struct context *context, const struct attribute *attribute);

#endif
