// Chooses the table and the format, and writes the two formats that are plain rows.
#include "client/base/error.h"
#include "client/report/formats.h"

#include <locale.h>
#include <stdlib.h>

// A spreadsheet takes a cell that starts with one of these for a formula, unless an apostrophe goes
// before. A text that looks escaped already gets one too, so that the escape can be undone.
static bool needs_apostrophe(const char *text) {
    text += strspn(text, "'");
    return *text && strchr("=+-@\t\r", *text);
}

static void write_csv_text(FILE *stream, const char *text) {
    bool is_quoted = strpbrk(text, "\",;\t\r\n") || text[0] == ' ';
    fputs(is_quoted ? "\"" : "", stream);
    fputs(needs_apostrophe(text) ? "'" : "", stream);
    for (; *text; text++) {
        if (*text == '"')
            putc('"', stream);
        putc(*text, stream);
    }
    fputs(is_quoted ? "\"" : "", stream);
}

static bool write_csv(const struct listing *listing, struct kiln_error *error) {
    (void)error;
    for (size_t i = 0; i < listing->column_count; i++) {
        write_csv_text(listing->stream, listing->columns[i]->name);
        putc(i + 1 < listing->column_count ? ',' : '\n', listing->stream);
    }
    for (size_t row = 0; row < listing->row_count; row++) {
        for (size_t i = 0; i < listing->column_count; i++) {
            char buffer[NUMBER_TEXT_SIZE];
            const char *text = cell_text(listing->columns[i], row, buffer);
            if (listing->columns[i]->type == KILN_COLUMN_TEXT)
                write_csv_text(listing->stream, text);
            else
                fputs(text, listing->stream);
            putc(i + 1 < listing->column_count ? ',' : '\n', listing->stream);
        }
    }
    return true;
}

void write_json_cell(struct json *json, const char *name, const struct kiln_column *column,
                     size_t row) {
    struct kiln_cell cell = cell_at(column, row);
    char buffer[NUMBER_TEXT_SIZE];
    if (!cell.is_set)
        json_literal(json, name, "null");
    else if (column->type == KILN_COLUMN_TEXT)
        json_text(json, name, cell.text);
    else if (column->type == KILN_COLUMN_REAL)
        json_exact_real(json, name, cell.real);
    else
        json_literal(json, name, cell_text(column, row, buffer));
}

static bool write_jsonl(const struct listing *listing, struct kiln_error *error) {
    (void)error;
    for (size_t row = 0; row < listing->row_count; row++) {
        struct json json = {.stream = listing->stream};
        json_open(&json, NULL, '{');
        for (size_t i = 0; i < listing->column_count; i++)
            write_json_cell(&json, listing->columns[i]->name, listing->columns[i], row);
        json_close(&json, '}');
    }
    return true;
}

typedef bool writer(const struct listing *listing, struct kiln_error *error);

static writer *find_writer(const char *format, struct kiln_error *error) {
    static const struct {
        const char *name;
        writer *write;
    } formats[] = {{"table", write_table}, {"csv", write_csv},   {"jsonl", write_jsonl},
                   {"dot", write_dot},     {"html", write_html}, {"trace", write_trace}};
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (same_text(formats[i].name, format))
            return formats[i].write;
    error_set(error, KILN_MISUSED,
              "unknown format '%s'\n  there are table, csv, jsonl, dot, html and trace", format);
    return NULL;
}

static const char *default_table(const kiln_report *report) {
    const char *own = NULL;
    const struct kiln_column *column;
    for (size_t i = 0; (column = kiln_report_column(report, i)); i++) {
        if (is_structure(column) || same_text(column->table, "summary"))
            continue;
        if (same_text(column->table, "nodes") || same_text(column->table, "values"))
            return "joined";
        own = own ? own : column->table;
    }
    return own ? own : "joined";
}

static bool fail_unknown_table(const kiln_report *report, const char *table,
                               struct kiln_error *error) {
    error_set(error, KILN_REFUSED, "the report has no table '%s'\n  it has joined", table);
    const struct kiln_column *column;
    for (size_t i = 0; (column = kiln_report_column(report, i)); i++) {
        size_t first = 0;
        while (!same_text(kiln_report_column(report, first)->table, column->table))
            first++;
        if (first == i)
            error_append(error, ", %s", column->table);
    }
    return false;
}

static bool choose_table(struct listing *listing, const char *table, struct kiln_error *error) {
    const kiln_report *source =
        listing->joined && same_text(table, "joined") ? listing->joined : listing->report;
    size_t count = 0;
    while (kiln_report_column(source, count))
        count++;
    listing->columns = calloc(count + 1, sizeof(struct kiln_column *));
    if (!listing->columns)
        return fail_memory(error);
    for (size_t i = 0; i < count; i++)
        if (same_text(kiln_report_column(source, i)->table, table))
            listing->columns[listing->column_count++] = kiln_report_column(source, i);
    listing->row_count = row_count(source, table);
    return listing->column_count > 0 || fail_unknown_table(source, table, error);
}

// The caller's locale might write a decimal comma.
static bool write_in_plain_locale(writer *write, const struct listing *listing,
                                  struct kiln_error *error) {
    locale_t plain = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    plain = plain ? plain : newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain)
        return fail_memory(error);
    locale_t callers = uselocale(plain);
    bool is_written = write(listing, error);
    uselocale(callers);
    freelocale(plain);
    return is_written;
}

static char *write_to_memory(writer *write, struct listing *listing, struct kiln_error *error) {
    char *text = NULL;
    size_t size;
    listing->stream = open_memstream(&text, &size);
    if (!listing->stream) {
        fail_memory(error);
        return NULL;
    }
    bool is_written = write_in_plain_locale(write, listing, error) &&
                      (!ferror(listing->stream) || fail_memory(error));
    if ((fclose(listing->stream) == 0 || fail_memory(error)) && is_written)
        return text;
    free(text);
    return NULL;
}

char *kiln_report_format(const kiln_report *report, const char *format, const char *table,
                         struct kiln_error *error) {
    writer *write = find_writer(format, error);
    bool has_graph = kiln_report_find(report, "nodes", "node");
    kiln_report *joined = write && has_graph ? kiln_report_join(report, error) : NULL;
    struct listing listing = {.report = report, .joined = joined};
    char *text = NULL;
    if (write && (joined || !has_graph) &&
        choose_table(&listing, table ? table : default_table(report), error))
        text = write_to_memory(write, &listing, error);
    free(listing.columns);
    kiln_report_free(joined);
    return text;
}

void kiln_text_free(char *text) {
    free(text);
}
