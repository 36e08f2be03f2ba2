// Turns generated C into object files, on a build's thread.
#ifndef KILN_JOBS_OBJECTS_H
#define KILN_JOBS_OBJECTS_H

#include "server/jobs/build.h"

// Names the object files, one to a line, in the order for linking.
#define OBJECT_LIST_FILE "kiln-objects.txt"

// Takes the kernels that it can from the cache, and compiles the rest on all idle slots.
bool compile_objects(struct build *build);

#endif
