// The program as a list of steps over buffers, and where those buffers are.
#ifndef KILN_COMPILER_SCHEDULE_H
#define KILN_COMPILER_SCHEDULE_H

#include "server/compiler/ir/program.h"
#include "server/compiler/loops/kernel.h"

#define NO_STEP SIZE_MAX

enum { BUFFER_ALIGNMENT = 64 };

enum step_kind {
    STEP_KERNEL,  // operands: the kernel's inputs, then its outputs
    STEP_OFFLOAD, // the driver computes `node`, whose inputs and outputs are the operands
    STEP_COPY,    // to operand 0 from operand 1; with an operand 2, into the slice that it numbers
    STEP_REQUIRE, // `expr` is at least 0
    STEP_MEASURE, // operand 0 becomes the symbol `expr`
    STEP_PROBE,   // shows operand 0 to the caller, as the model's value number `expr`
    STEP_IF,      // on operand 0
    STEP_ELSE,
    STEP_LOOP, // counts in operand 0, up to operand 1, while operand 2; at most to `expr`
    STEP_END,  // of an if or a loop. These two also list the outputs that the steps inside write.
};

struct step {
    enum step_kind kind;
    struct values operands;
    const struct expr *expr;
    const struct kernel *kernel;
    const struct node *node; // the primitive that it is for: of a kernel, the root's
    struct nodes sources;    // the operators that a kernel has a part of
    size_t outer;            // the if or loop that it stands in, or NO_STEP
    size_t end;              // of an if or loop: its STEP_END
};

enum place_kind {
    PLACE_NONE,
    PLACE_INPUT,
    PLACE_OUTPUT,
    PLACE_WEIGHT,
    PLACE_WORKSPACE,
    PLACE_SCRATCH, // the running thread's own; a task must write what it reads there
};

struct place {
    enum place_kind kind;
    size_t at; // the position among the inputs, outputs or weights; else an offset
};

struct schedule {
    struct LIST_OF(struct step) steps;

    // Set by plan_memory.
    struct place *places; // by value
    struct values weights;
    size_t workspace_bytes, scratch_bytes; // multiples of BUFFER_ALIGNMENT
};

// The caller's workspace on one thread: the buffers, and then that thread's scratch.
static inline size_t schedule_workspace_size(const struct schedule *schedule) {
    return schedule->workspace_bytes + schedule->scratch_bytes;
}

// What each further thread adds: a cache line for its share of the tasks, and its scratch.
static inline size_t schedule_thread_size(const struct schedule *schedule) {
    return BUFFER_ALIGNMENT + schedule->scratch_bytes;
}

// The kernel that stores `root`: for a staged one, that of its last stage.
const struct kernel *generate_kernel(struct program *program, const struct value *root);
// Generates a kernel for each stored value.
void schedule_kernels(struct program *program);
void plan_memory(struct program *program);
// The room that a value takes in the workspace.
size_t buffer_bytes(struct context *context, const struct value *value);
// Verifies each kernel and, once there are places, that no two live buffers overlap.
void schedule_verify(struct program *program);

#endif
