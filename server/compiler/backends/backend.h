// What a back end is: a table of patterns with conditions, and a lowering.
//
// A pattern is a chain of operators. Where it matches, those operators become a composite.
// Composites make up offloads, which users know as regions, and kiln compiles all the rest.
#ifndef KILN_COMPILER_BACKEND_H
#define KILN_COMPILER_BACKEND_H

#include "server/compiler/operators/definition.h"

// Matching tries each choice of the optional steps.
enum { MAX_PATTERN_STEPS = 8 };

struct pattern_step {
    const char *types; // separated by spaces; outside ONNX's own domain, as in com.microsoft::Gelu
    bool is_optional;
};

struct composite {
    const struct pattern *pattern;
    // One for each step, to read its inputs and attributes from. An omitted step has no node.
    struct call steps[MAX_PATTERN_STEPS];
};

// Each step but the last has one output, and the next step is its only use.
struct pattern {
    const char *name;
    struct pattern_step steps[MAX_PATTERN_STEPS];
    // Refuses a match that the back end can't take, and `kiln analyze` shows its words. The steps'
    // inputs are typed, and folded if constant. What it builds is thrown away. It may be null.
    void (*check)(struct builder *b, const struct composite *composite);
    // For a back end that has no `lower` of its own: builds the last step's one output. Here the
    // steps' inputs are primitive values, and their outputs are what kiln would have computed.
    struct value *(*lower)(struct builder *b, const struct composite *composite);
    const void *details;  // for those two
    bool takes_quantized; // operators too; see `struct quantized_operator`
};

// Composites that run on the back end as a whole: no path leaves them and comes back.
struct offload {
    size_t number;                                 // in the order that they run
    struct LIST_OF(struct composite *) composites; // each after those that it depends on
    // The values that cross its edge. The inputs leave out constants.
    struct values inputs, outputs;
};

struct backend {
    const char *name;
    const struct pattern *patterns; // the first that matches at an operator takes it
    size_t pattern_count;
    bool merges; // neighbouring composites; otherwise each is an offload by itself
    // Refuses an offload that should stay with kiln after all. It may be null.
    void (*check)(struct builder *b, const struct offload *offload);
    // Builds the outputs, or is null to leave that to the patterns. By then lowered_form gives each
    // input's primitive value, and each output has its type.
    struct values (*lower)(struct builder *b, const struct offload *offload);
    const void *details; // for those two
    // Refuses options that it can't work with, and sets those that it implies. It may be null.
    void (*settle_options)(struct context *context, struct options *options);
};

// Refuses a name that no back end has.
const struct backend *builtin_backend(struct context *context, const char *name);

// An operator's type as a step spells it.
const char *qualified_type(struct context *context, const char *domain, const char *type);

// The first and the last of the steps that are present.
const struct call *composite_first(const struct composite *composite);
const struct call *composite_last(const struct composite *composite);

#endif
