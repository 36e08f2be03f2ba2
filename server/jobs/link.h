// Joins a build's object files into a shared object or an archive, on the build's thread.
#ifndef KILN_JOBS_LINK_H
#define KILN_JOBS_LINK_H

#include "server/jobs/build.h"

bool link_binary(struct build *build, const char *output);

// Adds the flags that link_binary uses, which decide an artifact's bytes as much as the compiler's.
void link_digest_recipe(struct digester *digester);

#endif
