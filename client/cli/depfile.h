// Tells a build system which files a compile has read.
#ifndef KILN_CLIENT_CLI_DEPFILE_H
#define KILN_CLIENT_CLI_DEPFILE_H

#include "client/lib/kiln.h"

// Refuses, before anything is compiled, a depfile that would overwrite an input or can't name one.
bool depfile_check(const char *path, const char *target, const kiln_request *request,
                   struct kiln_error *error);

// Writes a rule in the dialect of `cc -MD -MP`. Its target is `target`, or if that is null the
// result's first file.
bool depfile_write(const char *path, const char *target, const kiln_request *request,
                   const kiln_result *result, struct kiln_error *error);

#endif
