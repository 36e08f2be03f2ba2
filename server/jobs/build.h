// One compile on its worker thread: from an imported model to a stored artifact.
#ifndef KILN_JOBS_BUILD_H
#define KILN_JOBS_BUILD_H

#include "server/jobs/artifact.h"
#include "server/jobs/order.h"

#include <stdio.h>

// Its owner sets the order and the reporter, and zeroes the rest.
struct build {
    struct order *order;
    struct reporter reporter;
    uint64_t kernels_compiled, kernels_reused;

    char folder[SCRATCH_PATH_SIZE];
    struct compiler_product product;
    FILE *file; // the one that the compiler is writing
    char file_name[NAME_MAX + 1];
    uint64_t written;
    struct batch *batch; // see objects.c
};

// The caller holds one slot of the budget. Returns one reference, or NULL with the failure in the
// reporter. No file or process is left behind.
struct artifact *build_artifact(struct build *build);

#endif
