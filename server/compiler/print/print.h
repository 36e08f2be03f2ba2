// The printer: the only place where C is written.
#ifndef KILN_COMPILER_PRINT_H
#define KILN_COMPILER_PRINT_H

#include "server/compiler/base/table.h"
#include "server/compiler/base/text.h"
#include "server/compiler/loops/schedule.h"

// Writes the artifact's files through the host.
void print_artifact(struct program *program, const struct digest *key,
                    struct compiler_product *product);
// The kernels and the steps that call them, for dumps.
const char *schedule_text(struct program *program);

// What the files of this folder share.

// A different kernel. Steps whose kernels print alike share one.
struct printed_kernel {
    const char *name;
    const char *parameters, *body;
    const struct step *first_step;
};

// It prints the code for one target. The first also prints what the targets have in common.
struct printer {
    struct program *program;
    struct context *context;
    const char *name, *upper_name; // the artifact's
    bool is_source;
    const char *suffix;       // for this target's own names; empty if there is no other target
    struct printer *fallback; // for the next target, or null

    struct LIST_OF(struct printed_kernel *) kernels;
    struct printed_kernel **kernel_of_step;
    size_t *weight_at; // by weight: its offset in a binary, or its array's number in C source

    // In the first printer, for all targets.
    struct strings weight_declarations;
    size_t weight_bytes, workspace_size, thread_size;
};

// Spelling, in c_text.c.

const char *c_type(enum dtype dtype);
const char *c_number(struct context *context, enum dtype dtype, union scalar number);
// These two take any user's text.
const char *c_string(struct context *context, const char *string);
const char *c_comment(struct context *context, const char *string);
// `leaf` names the variables and symbols.
const char *c_index(const struct expr *index, const char *(*leaf)(const struct expr *, void *),
                    void *argument);
// Adds a statement that ends the function with `status` if the condition holds.
void c_return_if(struct text *text, const char *condition, const char *status);

// In c_preamble.c.

// The first word in `code` that is in no comment or string, or null.
const char *c_find_word(const char *code, size_t *length);
// The names that `code` uses, directly or through the runtime's sections.
struct table c_needed_names(struct context *context, const char *code);
// The includes and the runtime's sections that `code` needs, to go in front of it.
const char *c_preamble(const struct printer *printer, const char *code);

// In c_operation.c.

// An operation on spelled operands. `is_infix` tells whether it needs parentheses as an operand.
const char *c_operation(struct context *context, const struct code *code, const char *const *x,
                        bool *is_infix);
// The type of a vector of `dtype`, which has vectors.
const char *c_vector_type(enum dtype dtype);
// Whether c_operation puts the operands where they need parentheses if they are infix.
bool c_operation_binds_operands(const struct code *code);

// The parts of an artifact.

struct printed_kernel print_kernel(struct context *context, const struct kernel *kernel);
void print_weights(struct printer *printer);
const char *print_header(const struct printer *printer);
// A function for each stretch of the schedule, and `run_steps`, which calls them.
const char *print_steps(const struct printer *printer);
// In print_regions.c: the function that calls the driver, if a step needs it, and such a step.
const char *print_region_runner(const struct printer *printer);
void print_region_call(struct text *text, const struct step *step, const char *const *pointers);
// In print_choice.c: `cpu_fits` if the target needs it, and `run_best`, which picks a target.
const char *print_cpu_check(const struct printer *variant);
const char *print_choice(const struct printer *printer);
// In print_variants.c, for C source with several targets: kernels with their own runtime and
// instruction set, and code that is left out where its target can't be built.
const char *wrap_for_target(const struct printer *variant, const char *kernels);
const char *if_available(const struct printer *variant, const char *code);
// A size, where the array `size` holds the symbols.
const char *size_text(const struct expr *size);
// The entry points and the descriptor.
const char *print_entry(const struct printer *printer, const struct digest *key);
// As in "#3 Conv, #4 Relu: float[1,3,8,8] -> float[1,16,8,8]", with canonical positions.
const char *describe_step(struct context *context, const struct step *step);

#endif
