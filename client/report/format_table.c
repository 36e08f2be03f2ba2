// Writes a table with aligned columns, and the report's summary below it.
#include "client/base/error.h"
#include "client/base/terminal_text.h"
#include "client/report/formats.h"

#include <stdlib.h>

// A longer cell pushes the rest of its own line aside, and no other. A long name is cut instead.
enum { MAX_COLUMN_WIDTH = 80, MAX_NAME_BYTES = 56, GAP = 2 };

struct layout {
    const struct listing *listing;
    size_t *widths; // 0 for a column that is left out because it is empty
    size_t blanks;  // owed before the next text, so that no line ends in any
};

static size_t width_of(const char *text) {
    return write_terminal_text(NULL, text);
}

struct label {
    char text[sizeof "..." + MAX_NAME_BYTES];
};

_Static_assert(sizeof(struct label) >= NUMBER_TEXT_SIZE, "a label holds any number");

// Names differ at their ends.
static const char *label_of(const struct kiln_column *column, size_t row, struct label *label) {
    const char *text = cell_label(column, row, label->text);
    bool is_name = same_text(column->name, "name") || same_text(column->name, "value_name");
    if (!is_name || strlen(text) < sizeof label->text)
        return text;
    text += strlen(text) - MAX_NAME_BYTES;
    while ((*text & 0xc0) == 0x80)
        text++;
    snprintf(label->text, sizeof label->text, "...%s", text);
    return label->text;
}

static size_t measure_column(const struct kiln_column *column) {
    size_t widest = 0;
    for (size_t row = 0; row < column->count; row++) {
        size_t width = width_of(label_of(column, row, &(struct label){0}));
        widest = width > widest ? width : widest;
    }
    widest = widest > MAX_COLUMN_WIDTH ? MAX_COLUMN_WIDTH : widest;
    size_t heading = width_of(column->name);
    return widest == 0 && column->count > 0 ? 0 : heading > widest ? heading : widest;
}

static void write_cell(struct layout *layout, const char *text, size_t width, bool is_number) {
    size_t own = width_of(text), padding = width > own ? width - own : 0;
    layout->blanks += is_number ? padding : 0;
    if (own > 0) {
        fprintf(layout->listing->stream, "%*s", (int)layout->blanks, "");
        write_terminal_text(layout->listing->stream, text);
        layout->blanks = 0;
    }
    layout->blanks += (is_number ? 0 : padding) + GAP;
}

static void end_line(struct layout *layout) {
    putc('\n', layout->listing->stream);
    layout->blanks = 0;
}

// The row NO_ROW has the columns' names.
static void write_row(struct layout *layout, size_t row) {
    for (size_t i = 0; i < layout->listing->column_count; i++) {
        const struct kiln_column *column = layout->listing->columns[i];
        if (layout->widths[i] > 0)
            write_cell(layout,
                       row == NO_ROW ? column->name : label_of(column, row, &(struct label){0}),
                       layout->widths[i],
                       column->type == KILN_COLUMN_INTEGER || column->type == KILN_COLUMN_REAL);
    }
    end_line(layout);
}

// Each group's name stands over its first column, and widens its last one if it must.
static void write_groups(struct layout *layout) {
    const struct listing *listing = layout->listing;
    for (size_t i = 0; i < listing->column_count;) {
        const struct kiln_column *first = listing->columns[i];
        const char *name = is_structure(first) ? "" : first->group;
        size_t width = 0, last = i;
        for (; i < listing->column_count && same_text(listing->columns[i]->group, first->group);
             i++) {
            width += layout->widths[i] > 0 ? layout->widths[i] + GAP : 0;
            last = layout->widths[i] > 0 ? i : last;
        }
        if (width == 0)
            continue;
        layout->widths[last] += width_of(name) + GAP > width ? width_of(name) + GAP - width : 0;
        write_cell(layout, name, width - GAP, false);
    }
    end_line(layout);
}

static bool is_in_summary(const struct kiln_column *column) {
    return same_text(column->table, "summary") && !is_structure(column) &&
           cell_at(column, 0).is_set;
}

static void write_summary(struct layout *layout) {
    const struct kiln_column *column;
    size_t width = 0;
    for (size_t i = 0; (column = kiln_report_column(layout->listing->report, i)); i++)
        if (is_in_summary(column) && width_of(column->name) > width)
            width = width_of(column->name);
    if (width > 0)
        end_line(layout);
    for (size_t i = 0; (column = kiln_report_column(layout->listing->report, i)); i++) {
        char buffer[NUMBER_TEXT_SIZE];
        if (!is_in_summary(column))
            continue;
        write_cell(layout, column->name, width, false);
        write_cell(layout, cell_label(column, 0, buffer), 0, false);
        end_line(layout);
    }
}

bool write_table(const struct listing *listing, struct kiln_error *error) {
    struct layout layout = {listing, calloc(listing->column_count, sizeof(size_t)), 0};
    if (!layout.widths)
        return fail_memory(error);
    bool has_groups = false;
    for (size_t i = 0; i < listing->column_count; i++) {
        layout.widths[i] = measure_column(listing->columns[i]);
        has_groups |= layout.widths[i] > 0 &&
                      !same_text(listing->columns[i]->group, listing->columns[0]->group);
    }
    if (has_groups)
        write_groups(&layout);
    write_row(&layout, NO_ROW);
    for (size_t row = 0; row < listing->row_count; row++)
        write_row(&layout, row);
    if (!same_text(listing->columns[0]->table, "summary"))
        write_summary(&layout);
    free(layout.widths);
    return true;
}
