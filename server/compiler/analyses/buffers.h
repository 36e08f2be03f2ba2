// Finds the row of a report for each buffer of the schedule.
//
// A buffer that holds one of the model's values, in any order of its elements, has that value's
// row. Any other, such as a padded copy, gets a row of the kind `temporary`. Weights have none.
#ifndef KILN_COMPILER_BUFFERS_H
#define KILN_COMPILER_BUFFERS_H

#include "server/compiler/analyses/report.h"

// By value. Every call gives the same rows. The caller needs `graph`, `images` and `liveness`.
const struct row *buffer_rows(struct program *program, struct report *report);

#endif
