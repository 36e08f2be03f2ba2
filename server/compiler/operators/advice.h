// Works out which option would lift a refusal.
#ifndef KILN_COMPILER_ADVICE_H
#define KILN_COMPILER_ADVICE_H

#include "server/compiler/primitives/builder.h"

// One line that says which graph inputs to bind, for the primitive value `x` to become known.
const char *binding_advice(struct builder *b, struct value *x);

#endif
