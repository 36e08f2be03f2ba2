// The resolver, which maps a domain, a name, an overload and an opset to a definition. It searches
// the program's libraries in order and then the built-ins, and has no state.
#ifndef KILN_COMPILER_RESOLVER_H
#define KILN_COMPILER_RESOLVER_H

#include "server/compiler/ir/program.h"

struct domain {
    const char *name;
    int64_t newest_opset;
};

// Null past the last.
const struct domain *domain_at(size_t index);
// Null for a domain without built-in definitions.
const struct domain *find_domain(const char *name);

// The definition that a node calls. Refuses if there is none, and says what comes close.
const struct definition *resolve_definition(const struct program *program,
                                            const struct onnx_operator *onnx);

// Its two steps, each of which returns null if it finds nothing.
struct function *find_function(const struct program *program, const struct onnx_operator *onnx);
const struct definition *find_builtin(const char *domain, const char *type, int64_t opset);

// Why kiln leaves out a standard operator on purpose, or null.
const char *reason_for_exclusion(const struct onnx_operator *onnx);

#endif
