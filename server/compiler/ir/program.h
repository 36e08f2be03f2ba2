// Everything that is known about the model being compiled. Each pass advances it.
#ifndef KILN_COMPILER_PROGRAM_H
#define KILN_COMPILER_PROGRAM_H

#include "server/compiler/ir/graph.h"
#include "server/compiler/ir/target.h"

struct range {
    int64_t min, max;
};

// A `dim` option has one range, and a `shape` option one for each axis.
struct size_option {
    const char *name;
    struct ranges LIST_OF(struct range) ranges;
};

struct size_options LIST_OF(struct size_option);

// How quantized operators round: once, as ONNX defines them, or as TFLite's kernels do.
enum integer_rounding { ROUNDING_OF_MODEL, ROUNDING_ONNX, ROUNDING_TFLITE };

// What an artifact tells the caller's kiln_probe.
enum probe { PROBE_NONE, PROBE_STEPS, PROBE_VALUES };

struct options {
    enum compiler_form form;
    const char *name;
    const struct target *target;
    const struct backend *backend; // null if kiln computes everything
    enum integer_rounding rounding;
    enum probe probe;
    bool flushes_subnormals;
    struct size_options dims, shapes;
    struct LIST_OF(struct compiler_option) binds;
};

// An axis of a graph input, as the model declares it. A free one has a size of -1.
struct declared_axis {
    int64_t size;
    const char *name; // null if it has none
    bool is_default;  // an option may give it another size
};

struct declared_axes LIST_OF(struct declared_axis);

// An integer q stands for scale * (q - zero_point). A scale of 0 says that none is known.
struct quantization {
    double scale;
    int64_t zero_point;
};

// A graph input or output, as the model declares it.
struct declaration {
    const char *name;
    enum dtype dtype;
    bool has_shape;
    struct declared_axes axes;
    struct quantization quantization; // stated by the model, or found by `quantization`
};

struct declarations LIST_OF(struct declaration);

// A free dimension of the inputs. Its position in the program's list is its symbol's id.
struct dimension {
    const char *name;
    bool is_named; // by the model; otherwise the name is made of the input's and the axis
    bool is_bounded;
    // Its symbol, or the constant or other symbol that an option or inference has made it.
    const struct expr *size;
};

struct program {
    struct context *context;
    struct options options;
    const struct compiler_file *files;
    size_t file_count;

    struct graph graph;
    struct declarations inputs, outputs; // one for each of the body's parameters and results
    // In the resolver's order, the model's own functions first; see library/library.h.
    struct LIST_OF(struct library *) libraries;
    enum integer_rounding model_rounding; // that of the file's format
    struct digest graph_hash;
    struct LIST_OF(struct obstacle *) obstacles; // see passes/obstacles.h

    struct LIST_OF(struct dimension) dimensions;
    int symbol_count; // the dimensions, and then the sizes that depend on data
    // The primitives that `infer` has lowered the whole model to. No pass changes or compiles them.
    struct region *sketch;

    struct partition *partition; // see backends/partition.h
    struct schedule *schedule;
    struct program *fallback; // the same model, compiled for the target's fallback

    struct analysis_cache *analyses; // see analyses/analysis.h
    struct report *report;           // null unless a person has asked for views
};

static inline bool rounds_as_tflite(const struct program *program) {
    enum integer_rounding chosen = program->options.rounding;
    return (chosen == ROUNDING_OF_MODEL ? program->model_rounding : chosen) == ROUNDING_TFLITE;
}

// Whether the caller chooses it at run time.
static inline bool dimension_is_free(const struct program *program, size_t index) {
    const struct expr *size = program->dimensions.at[index].size;
    return size->kind == EXPR_SYMBOL && (size_t)size->id == index;
}

#endif
