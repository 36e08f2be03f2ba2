// A back end that a file describes. docs/backends.md has the syntax.
#ifndef KILN_COMPILER_DESCRIPTION_H
#define KILN_COMPILER_DESCRIPTION_H

#include "server/compiler/backends/backend.h"

// Some tensors of a match.
struct selector {
    enum { SELECT_ALL, SELECT_INPUT, SELECT_OUTPUT, SELECT_OTHER } kind;
    int step;         // but for SELECT_ALL
    int64_t position; // among the inputs or outputs; -1 for each
};

// An order of axes in memory, outermost first.
struct axis_order {
    int rank;
    int axes[MAX_RANK];
};

struct input_layout {
    struct selector input;
    struct axis_order order;
};

struct conditions LIST_OF(const struct condition *);

// The `details` of a pattern.
struct described_pattern {
    const char *labels[MAX_PATTERN_STEPS];
    bool is_quantized[MAX_PATTERN_STEPS];
    struct conditions conditions;
    struct LIST_OF(struct input_layout) layouts;
};

// The `details` of the back end.
struct description {
    bool passes_constants;
    struct conditions conditions;            // on every match
    struct axis_order layouts[MAX_RANK + 1]; // by rank; a rank of 0 stands for ONNX's order
    struct strings needed, never_first;      // the names of patterns
};

// The back end of the request's description, or null if it has none. A fault is refused with its
// line.
const struct backend *read_description(const struct program *program);

// The functions of such a back end, in described.c.
void check_described_match(struct builder *b, const struct composite *composite);
void check_described_offload(struct builder *b, const struct offload *offload);
struct values lower_described_offload(struct builder *b, const struct offload *offload);

// Null for a built-in back end, or none.
const struct description *description_of(const struct program *program);
struct values selected_tensors(struct context *context, const struct composite *composite,
                               struct selector selector);

// A value as the driver has it.
struct laid_out {
    struct value *value;
    const struct axis_order *order; // null for ONNX's
};

struct laid_out_list LIST_OF(struct laid_out);

// What is computed in a region lies as the description says for its rank.
struct laid_out laid_out_result(const struct description *description, struct value *value);
// For an input that comes from outside the region.
struct laid_out laid_out_input(const struct description *description,
                               const struct composite *composite, int step, size_t position);
// What the driver is called with.
struct laid_out_list driver_inputs(struct program *program, const struct offload *offload);
// The values that the offload computes, as keys.
struct table *computed_values(struct context *context, const struct offload *offload);
// The primitive value, with its axes in that order.
struct value *in_memory_order(struct builder *b, struct laid_out tensor);

// Writes the file of regions, in export.c.
void export_regions(struct program *program, const struct digest *key);

#endif
