// Lays out values and tables in columns.
#include "client/cli/lists.h"

#include "client/base/terminal_text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { MAX_COLUMNS = 8, CELL_SIZE = 512, GAP = 2 };

uint64_t number_named(const kiln_list *list, const char *name) {
    for (size_t i = 0; i < kiln_list_count(list); i++)
        if (strcmp(kiln_list_name(list, i), name) == 0)
            return kiln_list_number(list, i);
    return 0;
}

// The lines of a failure's message are joined.
static const char *format_cell(const kiln_list *list, size_t index, char cell[CELL_SIZE]) {
    const char *text = kiln_list_text(list, index);
    time_t seconds = (time_t)kiln_list_number(list, index);
    struct tm date;
    if (text)
        snprintf(cell, CELL_SIZE, "%s", text);
    else if (strcmp(kiln_list_name(list, index), "last_used") == 0 && gmtime_r(&seconds, &date))
        strftime(cell, CELL_SIZE, "%Y-%m-%dT%H:%M:%SZ", &date);
    else
        snprintf(cell, CELL_SIZE, "%" PRIu64, kiln_list_number(list, index));
    for (char *at = cell; (at = strchr(at, '\n'));)
        *at = ' ';
    return cell;
}

static void widen(int *width, const char *text) {
    int own = (int)write_terminal_text(NULL, text);
    *width = own > *width ? own : *width;
}

// A cell may have other users' text in it, which must not drive the terminal.
static void print_cell(const char *text, int width, bool ends_line) {
    int own = (int)write_terminal_text(stdout, text);
    if (ends_line)
        putchar('\n');
    else
        printf("%*s", width - own + GAP, "");
}

int name_width(const kiln_list *list) {
    int width = 0;
    for (size_t i = 0; i < kiln_list_count(list); i++)
        widen(&width, kiln_list_name(list, i));
    return width;
}

void print_values(const kiln_list *list) {
    char cell[CELL_SIZE];
    int width = name_width(list);
    for (size_t i = 0; i < kiln_list_count(list); i++) {
        print_cell(kiln_list_name(list, i), width, false);
        print_cell(format_cell(list, i, cell), 0, true);
    }
}

static void print_line(const kiln_list *row, const int *widths, bool as_heading) {
    char cell[CELL_SIZE];
    for (size_t i = 0, count = kiln_list_count(row); i < count && i < MAX_COLUMNS; i++)
        print_cell(as_heading ? kiln_list_name(row, i) : format_cell(row, i, cell), widths[i],
                   i + 1 == count);
}

void print_rows(const kiln_list *list, const char *table) {
    char cell[CELL_SIZE];
    int widths[MAX_COLUMNS] = {0};
    const kiln_list *row;
    for (size_t index = 0; (row = kiln_list_row(list, table, index)); index++) {
        for (size_t i = 0; i < kiln_list_count(row) && i < MAX_COLUMNS; i++) {
            widen(&widths[i], kiln_list_name(row, i));
            widen(&widths[i], format_cell(row, i, cell));
        }
    }
    for (size_t index = 0; (row = kiln_list_row(list, table, index)); index++) {
        if (index == 0)
            print_line(row, widths, true);
        print_line(row, widths, false);
    }
}

void print_tab_separated(const char *table) {
    int widths[MAX_COLUMNS] = {0};
    for (int pass = 0; pass < 2; pass++) {
        int column = 0, padding = 0;
        for (const char *cell = table; *cell;) {
            size_t size = strcspn(cell, "\t\n");
            if (pass == 1 && size > 0)
                printf("%*s", padding, "");
            int width = (int)write_terminal_span(pass == 1 ? stdout : NULL, cell, size);
            widths[column] = width > widths[column] ? width : widths[column];
            padding = (size > 0 ? 0 : padding) + widths[column] - width + GAP;
            column = (column + 1) % MAX_COLUMNS;
            if (cell[size] != '\t') {
                column = padding = 0;
                fputs(pass == 1 ? "\n" : "", stdout);
            }
            cell += size + (cell[size] != '\0');
        }
    }
}

void json_values(struct json *json, const kiln_list *list) {
    for (size_t i = 0; i < kiln_list_count(list); i++)
        if (kiln_list_text(list, i))
            json_text(json, kiln_list_name(list, i), kiln_list_text(list, i));
        else
            json_count(json, kiln_list_name(list, i), kiln_list_number(list, i));
}

void json_rows(struct json *json, const kiln_list *list, const char *table) {
    const kiln_list *row;
    json_open(json, table, '[');
    for (size_t index = 0; (row = kiln_list_row(list, table, index)); index++) {
        json_open(json, NULL, '{');
        json_values(json, row);
        json_close(json, '}');
    }
    json_close(json, ']');
}
