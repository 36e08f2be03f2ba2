// Cuts a report into messages that any client accepts.
#ifndef KILN_JOBS_REPORT_H
#define KILN_JOBS_REPORT_H

#include "proto/kiln.pb.h"
#include "server/compiler/compiler.h"

enum { REPORT_PART_CELLS = 1024 };

// Start it zeroed but for the report.
struct report_reader {
    struct compiler_report report;
    size_t column, row; // where the next part starts
};

// Fills `part`, which then points into the report and into `cells`. Returns false past the last.
bool report_next_part(struct report_reader *reader, kiln_v1_Cell cells[REPORT_PART_CELLS],
                      kiln_v1_Column *part);

#endif
