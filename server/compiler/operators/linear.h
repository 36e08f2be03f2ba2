// Gemm, for the operators that are built around it.
#ifndef KILN_COMPILER_LINEAR_H
#define KILN_COMPILER_LINEAR_H

#include "server/compiler/operators/definition.h"

#define GEMM_ATTRIBUTES "alpha:f=1 beta:f=1 transA:i=0 transB:i=0"

// A times B, transposed as the attributes say.
struct value *gemm_product(struct builder *b, const struct call *call);
// Reads GEMM_ATTRIBUTES, and the call's first three inputs.
struct value *gemm(struct builder *b, const struct call *call);

#endif
