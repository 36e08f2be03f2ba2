// Turns generated C into object files, on a build's thread.
#ifndef KILN_JOBS_OBJECTS_H
#define KILN_JOBS_OBJECTS_H

#include "server/jobs/build.h"

// Names the object files, one to a line, in the order for linking.
#define OBJECT_LIST_FILE "kiln-objects.txt"

// These take the kernels that they can from the cache, and compile the rest on all idle slots. The
// first may be called any number of times while the compiler is still writing, and doesn't wait.
bool advance_objects(struct build *build);
bool finish_objects(struct build *build);
// Ends what is still running. It follows the two above, whatever their results.
void discard_objects(struct build *build);

#endif
