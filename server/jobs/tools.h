// Runs the toolchain's programs in a build's scratch folder, on the build's thread.
//
// Commands name files by plain names only, so that no path finds its way into an artifact.
#ifndef KILN_JOBS_TOOLS_H
#define KILN_JOBS_TOOLS_H

#include "server/jobs/build.h"
#include "server/toolchain/process.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

// The arguments are `flags`, which may be null, and then `files`; both end with a null pointer.
bool tool_start(struct build *build, struct process *process, enum tool tool,
                const char *const *flags, const char *const *files);

// Whether a process that has ended succeeded, with the same toolchain that the key names.
bool tool_check(struct build *build, const struct process *process, enum tool tool);

// Starts, waits and checks. Cancellation kills the program.
bool tool_run(struct build *build, enum tool tool, const char *const *flags,
              const char *const *files);

#endif
