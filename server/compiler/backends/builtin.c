// The back ends that --backend knows by name.
#include "server/compiler/backends/backend.h"

extern const struct backend cmsis_nn_backend;

static const struct backend *const backends[] = {&cmsis_nn_backend, NULL};

const struct backend *builtin_backend(struct context *context, const char *name) {
    struct text known = {.context = context};
    for (const struct backend *const *backend = backends; *backend; backend++) {
        if (string_equal((*backend)->name, name))
            return *backend;
        text_add(&known, "%s, or ", (*backend)->name);
    }
    refuse(context, "unknown back end '%s'\n  --backend takes %sthe file of a description",
           printable(context, name), text_string(&known));
}
