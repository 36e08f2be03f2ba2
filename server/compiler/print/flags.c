// Chooses the C compiler's flags.
#include "server/compiler/print/flags.h"

// No -ffast-math: masks rely on infinities. Debug information and .ident would name this machine.
static const char *const common[] = {
    "-std=gnu11",
    "-fPIC",
    "-fno-math-errno",
    "-ffp-contract=fast",
    "-fno-strict-aliasing",
    "-fno-stack-protector",
    "-fno-ident",
    "-g0",
    "-w",
};

static const char *const *finish(struct context *context, struct strings flags) {
    for (size_t i = 0; i < COUNT_OF(common); i++)
        push(context, &flags, common[i]);
    push(context, &flags, NULL);
    return flags.at;
}

const char *const *kernel_flags(struct context *context, const struct target *target) {
    struct strings flags = {0};
    push(context, &flags, "-O2");
    push(context, &flags, "-fvisibility=hidden");
    for_each (flag, target->flags)
        push(context, &flags, flag);
    return finish(context, flags);
}

const char *const *entry_flags(struct context *context, enum compiler_form form) {
    struct strings flags = {0};
    push(context, &flags, "-O1");
    push(context, &flags,
         form == COMPILER_ARCHIVE ? "-fvisibility=hidden" : "-fvisibility=default");
    return finish(context, flags);
}
