// Builds paths and folders.
#ifndef KILN_CLIENT_BASE_PATH_H
#define KILN_CLIENT_BASE_PATH_H

#include "client/lib/kiln.h"

#include <limits.h>
#include <sys/types.h>

// Fails, with a message, when the result is longer than a path can be.
__attribute__((format(printf, 3, 4))) bool
path_format(char path[PATH_MAX], struct kiln_error *error, const char *format, ...);

// What follows the last slash. What precedes it is the folder, slash included, or nothing.
const char *path_name(const char *path);
int path_folder_length(const char *path);

// Whether `name` can only mean a visible file directly inside a folder.
bool path_is_plain_name(const char *name);

// Creates each missing folder that is followed by a slash in `path`.
bool path_make_parents(const char *path, mode_t mode, struct kiln_error *error);

#endif
