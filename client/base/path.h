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

// Up to the extension: "libfoo.so" and "libfoo.so.1.2" both have the stem "libfoo".
int path_stem_length(const char *path);

// A binary's file of regions lies beside it, and has its stem.
#define PATH_REGIONS_SUFFIX "_regions.json"
bool path_of_regions(char path[PATH_MAX], const char *binary, struct kiln_error *error);

// Whether `name` can only mean a visible file directly inside a folder.
bool path_is_plain_name(const char *name);

// Whether both exist and are one file, by whatever links.
bool path_is_same_file(const char *first, const char *second);

// Refuses an output that is the same file as an input. `kind` is what the message calls it.
bool path_check_distinct(const char *kind, const char *output, const char *input,
                         struct kiln_error *error);

// Creates each missing folder that is followed by a slash in `path`.
bool path_make_parents(const char *path, mode_t mode, struct kiln_error *error);
// Creates an empty folder in TMPDIR, which the caller removes.
bool path_make_temporary_folder(char path[PATH_MAX], struct kiln_error *error);

#endif
