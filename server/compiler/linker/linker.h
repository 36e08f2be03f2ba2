// What the compiler makes of a model and its libraries other than code: a linked model, the table
// of which definitions won, and a library in another form.
//
// All three work on the files' protobuf, not on the graph, so that they keep what import drops.
#ifndef KILN_COMPILER_LINKER_H
#define KILN_COMPILER_LINKER_H

#include "server/compiler/import/encode.h"
#include "server/compiler/library/library.h"

// write_document.c.

struct text write_document(struct program *program, enum compiler_document document,
                           const struct compiler_option *options, size_t count);

// What a model needs: needs.c.

// One operator at one opset, and all the nodes that call it.
struct need {
    const struct onnx_operator *onnx; // the first of them
    size_t count;
    // At most one of these is set. With neither, it is excluded, or standard but not kiln's.
    struct function *function;
    const struct definition *builtin;
};

// A function that goes into the linked model, where it has no overload and may have another name.
struct inclusion {
    const struct function *function;
    const struct origin *caller; // the first
    const char *domain, *name;
};

// A node that calls a composite.
struct call_site {
    struct message node;
    const struct function *holder, *callee; // the first is null in the model's graph
};

struct linkage {
    struct program *program;
    struct strings excluded;        // as DOMAIN::NAME
    const struct library *standard; // null unless its definitions are wanted
    struct LIST_OF(struct need *) operators;
    struct LIST_OF(struct inclusion *) functions;
    struct LIST_OF(struct call_site) calls;
    struct table by_call, by_function, by_argument;
};

// The caller sets the first three members. Refuses an operator that nothing defines.
void find_needs(struct linkage *linkage, struct message model);
// For a node in `holder`, which is null in the model's graph.
struct need *need_of(struct linkage *linkage, const struct onnx_operator *onnx,
                     const struct function *holder);
// Null unless the need is for a composite.
struct inclusion *inclusion_of(const struct linkage *linkage, const struct need *need);

// print_resolution.c.

// Tab-separated, with a heading.
struct text resolution_text(const struct linkage *linkage);

// arguments.c.

enum { GIVEN = 1, OMITTED = 2 };

void follow_arguments(struct linkage *linkage);
// Of an attribute of a node in `holder`. One that refers to the holder's may be both.
unsigned attribute_presence(struct linkage *linkage, struct message node,
                            const struct function *holder, const char *name);

// Writing ONNX: write_model.c.

struct text write_linked_model(struct linkage *linkage, struct message model);
struct text write_binary_library(struct program *program, const struct library *library);

// opsets.c.

struct opset {
    const char *domain;
    int64_t version;
};

struct opsets LIST_OF(struct opset);

struct opsets list_opsets(struct message owner, uint32_t field);
struct opset *find_opset(struct opsets opsets, const char *domain);
// The first leaves a version that the list has already, and the second keeps the higher.
void add_opset(struct context *context, struct opsets *opsets, struct opset opset);
void raise_opset(struct context *context, struct opsets *opsets, struct opset opset);

// upgrade.c.

// How a node changes in the linked model: mostly that of a built-in operator, for a later opset.
struct upgrade {
    const char *moved;    // an attribute that becomes input 1, or null
    bool is_dropped;      // it goes instead, since no call gives it a value
    size_t num_outputs;   // if not 0, it gains that attribute
    size_t least_outputs; // ONNX wants a call to list all of a function's, if only as omitted
};

// Refuses a node whose meaning it can't keep.
struct upgrade plan_upgrade(struct linkage *linkage, struct message node,
                            const struct function *holder, const struct onnx_operator *onnx,
                            int64_t opset);

// standard.c.

const struct library *read_standard_library(struct program *program);

// Writing text: print_library.c and print_values.c.

struct text write_text_library(struct program *program, const struct library *library);

void print_string(struct text *text, const char *string);
// Bare if it is a word.
void print_name(struct text *text, const char *name);
bool is_word(const char *string, size_t size);
void print_real(struct text *text, double value, enum dtype dtype);
// Refuses a message with any field but these, which end with 0: the text would lose it.
void check_printable(struct message message, const uint32_t *fields);
void print_type(struct text *text, struct message type, int depth);
// As in `float[2] "name" = {1, 2}`.
void print_tensor(struct program *program, struct text *text, struct message tensor);

#endif
