// An irregular computation that is written in C, in the folder `runtime`.
//
// The same source is linked into the compiler, where the evaluator calls it, and copied into the
// artifacts that need it.
#ifndef KILN_COMPILER_ROUTINE_H
#define KILN_COMPILER_ROUTINE_H

#include <stddef.h>

// `tensors` are the node's inputs and then its outputs, dense and row-major. `sizes` are the sizes
// of all their axes in the same order. Scratch memory is an output that nothing reads. The result
// is KILN_RUN_OK or another KILN_RUN_* code.
typedef int routine_function(void *const *tensors, const ptrdiff_t *sizes);

struct routine {
    const char *name; // of the function, and of its section in the runtime's source
    routine_function *function;
    // In place of those two, a library's function of that name; see backends/foreign.h.
    const struct foreign_call *foreign;
};

#endif
