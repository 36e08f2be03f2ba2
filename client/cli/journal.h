// Says what a compile did, as JSON: on standard output, or in the file of a whole build.
#ifndef KILN_CLIENT_CLI_JOURNAL_H
#define KILN_CLIENT_CLI_JOURNAL_H

#include "client/lib/kiln.h"

#include <stdio.h>

// One line. `milliseconds` is how long the command took.
void journal_print(const kiln_result *result, uint64_t milliseconds, FILE *stream);

// Appends that line to the file that KILN_JOURNAL names, if any. A failure is only a warning.
void journal_append(const kiln_result *result, uint64_t milliseconds);

#endif
