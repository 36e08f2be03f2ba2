// Writes a profile's events in Chrome's trace format, which Perfetto reads too.
#include "client/base/error.h"
#include "client/report/formats.h"

static void write_event(struct json *json, const kiln_report *report, size_t event,
                        size_t step_count) {
    size_t step = key_at(kiln_report_find(report, "events", "step"), event, step_count);
    const char *kind = text_at(kiln_report_find(report, "steps", "kind"), step),
               *operators = text_at(kiln_report_find(report, "steps", "operators"), step);
    json_open(json, NULL, '{');
    json_text(json, "name", *operators ? operators : kind);
    json_text(json, "cat", kind);
    json_text(json, "ph", "X");
    write_json_cell(json, "ts", kiln_report_find(report, "events", "start_us"), event);
    write_json_cell(json, "dur", kiln_report_find(report, "events", "duration_us"), event);
    json_count(json, "pid", 1);
    json_count(json, "tid", 1);
    json_open(json, "args", '{');
    const struct kiln_column *column;
    for (size_t i = 0; (column = kiln_report_column(report, i)); i++)
        if (same_text(column->table, "steps") && cell_at(column, step).is_set)
            write_json_cell(json, column->name, column, step);
    json_close(json, '}');
    json_close(json, '}');
}

bool write_trace(const struct listing *listing, struct kiln_error *error) {
    const struct kiln_column *events = kiln_report_find(listing->report, "events", "step");
    if (!events)
        return fail(error, KILN_MISUSED, "a trace needs a profile, which 'kiln profile' takes");
    struct json json = {.stream = listing->stream};
    json_open(&json, NULL, '{');
    json_text(&json, "displayTimeUnit", "ms");
    json_open(&json, "traceEvents", '[');
    size_t step_count = row_count(listing->report, "steps");
    for (size_t event = 0; event < events->count; event++)
        write_event(&json, listing->report, event, step_count);
    json_close(&json, ']');
    json_close(&json, '}');
    return true;
}
