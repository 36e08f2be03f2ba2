// Kernels' object files, between a build's folder and the caches. For the build's thread.
#ifndef KILN_JOBS_KERNELS_H
#define KILN_JOBS_KERNELS_H

#include "server/jobs/build.h"

enum { KERNEL_FILE_NAME_SIZE = 80 };

struct digest kernel_key(const struct order *order, const struct compiler_kernel *kernel);
// An object file records its source's name, so both names follow from the key.
void kernel_file_name(const struct digest *key, const char *extension,
                      char name[KERNEL_FILE_NAME_SIZE]);

// Puts in the folder the object files of those of the product's kernels that a cache has.
void kernels_restore(struct build *build);
bool kernel_is_restored(const struct build *build, const struct digest *key);

// Caches an object file that the C compiler has just made.
void kernel_store(struct build *build, const struct digest *key);

#endif
