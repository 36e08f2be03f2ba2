// The C toolchain as it was at one moment: where its programs are, and an identity for cache keys.
//
// The identity covers contents, never paths or times, so it is equal on machines with equal
// toolchains. A toolchain never changes once it has been probed, and any thread may use it.
#ifndef KILN_TOOLCHAIN_TOOLCHAIN_H
#define KILN_TOOLCHAIN_TOOLCHAIN_H

#include "proto/digest.h"
#include "server/base/failure.h"
#include "server/compiler/compiler.h"
#include "server/toolchain/lookout.h"
#include "storage/folder.h"

#include <stdatomic.h>
#include <sys/stat.h>

enum tool { TOOL_CC, TOOL_AS, TOOL_LD, TOOL_AR, TOOL_OBJCOPY, TOOL_COUNT };

// A file that decided the identity, by its contents or by its absence.
struct watched_file {
    char *path;
    struct stat status; // zero if it was absent
};

struct toolchain {
    atomic_size_t references;
    struct digest identity;
    const char *search_path;          // borrowed
    const char *programs[TOOL_COUNT]; // absolute; null if absent, which the compiler never is
    struct watched_file *files;
    size_t file_count;
    struct lookout lookout;
    bool is_confined; // its programs run in a sandbox
};

extern const char *const tool_names[TOOL_COUNT];

// The compiler for another architecture than the daemon's own, or else NULL.
const char *toolchain_cross_compiler(enum compiler_architecture architecture);

// Runs `compiler`, a path or a name on `search_path`, and reads its files: this takes up to a
// second. Returns one reference, or NULL.
struct toolchain *toolchain_probe(const char *compiler, const char *search_path,
                                  const struct folder *folder, struct failure *failure);

// Whether its files are still the same, at the price of one stat for each.
bool toolchain_is_current(const struct toolchain *toolchain);
// The same for a hit, to which those would be half its cost. It usually takes one system call.
bool toolchain_seems_current(struct toolchain *toolchain);

struct toolchain *toolchain_retain(struct toolchain *toolchain);
void toolchain_release(struct toolchain *toolchain);

#endif
