// Users' definitions, and the libraries that hold them.
//
// The pass `link` inlines a composite, between two operators that hold it to its relation. A
// tensor expression stays one operator. From there on they are lowered as built-ins are.
#ifndef KILN_COMPILER_LIBRARY_H
#define KILN_COMPILER_LIBRARY_H

#include "server/compiler/import/message.h"
#include "server/compiler/library/syntax.h"
#include "server/compiler/operators/definition.h"

// An attribute that a function declares.
struct parameter {
    const char *name;
    enum attribute_kind kind; // ATTRIBUTE_NONE for one of any kind, which is also optional
};

struct function {
    // What the resolver finds. Its type is DOMAIN::NAME, which no pass can take for a built-in's.
    // It lowers a tensor expression, or checks the inputs of a composite.
    struct definition definition;
    struct definition exit; // checks a composite's inputs and outputs together

    const char *domain, *name, *overload;
    const struct library *library;
    const char *place;      // for messages; null if there is nothing to say
    struct message message; // its FunctionProto
    bool is_fused;
    struct strings inputs, outputs;
    struct LIST_OF(struct parameter) parameters;
    struct attributes defaults;
    struct clauses relation;
    struct region *body;            // of a composite
    struct assignments assignments; // of a tensor expression
    struct digest digest;           // of what the relation and the expression mean
};

struct functions LIST_OF(struct function *);

struct library {
    const char *name; // for messages; null for the model's own functions
    struct functions functions;
    struct table by_name; // from domain and name to `struct functions`
};

// Whether the operator is one of the two around a composite, which compute nothing.
static inline bool only_checks_relation(const struct onnx_operator *onnx) {
    return onnx->definition && onnx->definition->function && onnx->definition->function->body;
}

// library.c.

// Completes a function that has been read, and refuses one that the library has already.
void library_add(struct library *library, struct function *function);
// The library's functions of this domain and name, whatever their version and overload.
struct functions library_namesakes(const struct library *library, const char *domain,
                                   const char *name);
// The function that `onnx` would call if this library were the only one, or null.
struct function *library_find(const struct library *library, const struct onnx_operator *onnx);
const char *library_text(const struct library *library);
// As in "acme::Blur:wide, version 2".
const char *function_text(struct context *context, const struct function *function);
// As in "acme::Blur" or "ai.onnx::Relu".
const char *qualified_name(struct context *context, const char *domain, const char *name);

bool function_declares(const struct function *function, const char *attribute);
void check_operand_counts(struct context *context, const struct function *function,
                          const struct node *call);
// Checks a call's attributes against the function's. Returns them in its order and with its
// defaults, but without graphs.
struct attributes settle_arguments(struct context *context, const struct function *function,
                                   const struct attributes *given);

// The lowerings of a function's two definitions: lower_call.c.

// Passes on the inputs that aren't omitted.
struct value *lower_entry(struct builder *b, struct call *call);
// Takes all the inputs and then all the results, and passes on the results that aren't omitted.
struct value *lower_exit(struct builder *b, struct call *call);
struct value *lower_tensor_expression(struct builder *b, struct call *call);

// import/libraries.c.

// Reads a file in any form, which may be a whole model or one FunctionProto.
struct library *read_library(struct program *program, const struct compiler_file *file);

#endif
