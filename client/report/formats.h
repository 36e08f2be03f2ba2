// The writers of the formats. They run in the C locale with UTF-8, and their caller tests the
// stream.
#ifndef KILN_CLIENT_REPORT_FORMATS_H
#define KILN_CLIENT_REPORT_FORMATS_H

#include "client/base/json.h"
#include "client/report/cells.h"

struct listing {
    FILE *stream;
    const kiln_report *report;
    const kiln_report *joined; // null for a report without a graph
    // The table that was chosen.
    const struct kiln_column **columns;
    size_t column_count, row_count;
};

bool write_table(const struct listing *listing, struct kiln_error *error);
bool write_dot(const struct listing *listing, struct kiln_error *error);
bool write_html(const struct listing *listing, struct kiln_error *error);
bool write_trace(const struct listing *listing, struct kiln_error *error);

void write_json_cell(struct json *json, const char *name, const struct kiln_column *column,
                     size_t row);

#endif
