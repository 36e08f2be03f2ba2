// Prints libkiln's lists and tables on standard output, for people or as JSON.
#ifndef KILN_CLIENT_CLI_LISTS_H
#define KILN_CLIENT_CLI_LISTS_H

#include "client/base/json.h"
#include "client/lib/kiln.h"

// 0 if there is no such value.
uint64_t number_named(const kiln_list *list, const char *name);

// A line for each value. The names take name_width columns.
void print_values(const kiln_list *list);
int name_width(const kiln_list *list);

// A line of names, and one for each row. An empty table prints nothing.
void print_rows(const kiln_list *list, const char *table);

// The same for lines of text with tabs between their cells.
void print_tab_separated(const char *table);

// Both add members to the open object.
void json_values(struct json *json, const kiln_list *list);
void json_rows(struct json *json, const kiln_list *list, const char *table);

#endif
