// The daemon's toolchains, its own and the cross ones, each probed again when its files change.
//
// Any thread may call but the loop's, which only opens and closes them.
#ifndef KILN_TOOLCHAIN_TOOLCHAINS_H
#define KILN_TOOLCHAIN_TOOLCHAINS_H

#include "server/toolchain/sandbox.h"

// The pointers are borrowed until toolchains_close.
struct toolchain_settings {
    const char *compiler;    // an absolute path, or a name on the search path
    const char *search_path; // as in PATH
    enum sandbox_mode sandbox;
};

struct toolchains {
    struct toolchain_settings settings;
    const struct folder *folder; // for the probes' files
    pthread_mutex_t probe_lock, known_lock;
    struct toolchain *known[COMPILER_ARCHITECTURE_COUNT];
};

void toolchains_open(struct toolchains *toolchains, const struct toolchain_settings *settings,
                     const struct folder *folder);
void toolchains_close(struct toolchains *toolchains);

// These return a reference to today's toolchain. The first is quick, and returns NULL if the
// toolchain is unknown or has changed. The second then probes it.
struct toolchain *toolchains_recall(struct toolchains *toolchains,
                                    enum compiler_architecture architecture);
struct toolchain *toolchains_probe(struct toolchains *toolchains,
                                   enum compiler_architecture architecture,
                                   struct failure *failure);

#endif
