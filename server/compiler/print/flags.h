// The C compiler's flags for the files of a binary. Each list is null-terminated.
#ifndef KILN_COMPILER_FLAGS_H
#define KILN_COMPILER_FLAGS_H

#include "server/compiler/ir/target.h"

const char *const *kernel_flags(struct context *context, const struct target *target);
const char *const *entry_flags(struct context *context, enum compiler_form form);

#endif
