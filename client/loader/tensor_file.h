// Writes a tensor file without publishing it, for a caller that replaces several together.
#ifndef KILN_CLIENT_LOADER_TENSOR_FILE_H
#define KILN_CLIENT_LOADER_TENSOR_FILE_H

#include "client/base/staged_file.h"
#include "client/loader/kiln_loader.h"

// As kiln_array_write, but it leaves `file` closed, for the caller to publish and to discard.
bool tensor_file_stage(struct staged_file *file, const struct kiln_array *array, const char *name,
                       enum kiln_format format, const char *path, struct kiln_error *error);

#endif
