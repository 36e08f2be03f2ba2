// Writes the page in the folder `page`, and the report as its data.
#include "client/base/error.h"
#include "client/report/formats.h"

static const unsigned char page[] = {
#include "page.inc"
};

static void write_columns(struct json *json, const kiln_report *report) {
    static const char *const types[] = {[KILN_COLUMN_INTEGER] = "integer",
                                        [KILN_COLUMN_REAL] = "real",
                                        [KILN_COLUMN_TEXT] = "text",
                                        [KILN_COLUMN_TRUTH] = "truth"};
    const struct kiln_column *column;
    for (size_t i = 0; (column = kiln_report_column(report, i)); i++) {
        json_open(json, NULL, '{');
        json_text(json, "table", column->table);
        json_text(json, "name", column->name);
        json_text(json, "group", column->group);
        json_text(json, "description", column->description);
        json_text(json, "type", types[column->type]);
        json_open(json, "cells", '[');
        for (size_t row = 0; row < column->count; row++)
            write_json_cell(json, NULL, column, row);
        json_close(json, ']');
        json_close(json, '}');
    }
}

bool write_html(const struct listing *listing, struct kiln_error *error) {
    if (!listing->joined)
        return fail(error, KILN_MISUSED, "the report has no graph to draw");
    fwrite(page, 1, sizeof page, listing->stream);
    fputs("<script type=\"application/json\" id=\"report\">", listing->stream);
    struct json json = {.stream = listing->stream};
    json_open(&json, NULL, '[');
    write_columns(&json, listing->joined);
    write_columns(&json, listing->report);
    json_close(&json, ']');
    fputs("</script>\n", listing->stream);
    return true;
}
