// Named values, and tables whose rows are such values.
#include "client/lib/list.h"

#include <stdlib.h>

struct list_value {
    char *name, *text;
    uint64_t number;
};

// The capacity is the next power of two.
static void *make_room(void *items, size_t count, size_t size) {
    return count & (count - 1) ? items : reallocarray(items, count ? 2 * count : 1, size);
}

void list_add(kiln_list *list, struct wire_bytes name, const struct wire_bytes *text,
              uint64_t number) {
    if (!list)
        return;
    struct list_value *values = make_room(list->values, list->count, sizeof *values);
    struct list_value value = {0};
    if (values) {
        value =
            (struct list_value){wire_copy_text(name), text ? wire_copy_text(*text) : NULL, number};
        list->values = values;
        values[list->count++] = value;
    }
    if (!value.name || (text && !value.text))
        (list->owner ? list->owner : list)->is_incomplete = true;
}

void list_add_text(kiln_list *list, const char *name, struct wire_bytes text) {
    list_add(list, wire_string(name), &text, 0);
}

void list_add_number(kiln_list *list, const char *name, uint64_t number) {
    list_add(list, wire_string(name), NULL, number);
}

// The table of that name, or else the first unused one, or else the last.
static size_t find_table(const kiln_list *list, const char *name) {
    size_t at = 0;
    while (at < LIST_MAX_TABLES - 1 && list->tables[at].name &&
           strcmp(list->tables[at].name, name) != 0)
        at++;
    return at;
}

kiln_list *list_add_row(kiln_list *list, const char *table) {
    struct list_table *found = &list->tables[find_table(list, table)];
    kiln_list **rows = make_room(found->rows, found->count, sizeof(kiln_list *));
    kiln_list *row = rows ? calloc(1, sizeof *row) : NULL;
    found->name = table;
    found->rows = rows ? rows : found->rows;
    list->is_incomplete |= !row;
    if (row) {
        row->owner = list;
        rows[found->count++] = row;
    }
    return row;
}

size_t kiln_list_count(const kiln_list *list) {
    return list->count;
}

const char *kiln_list_name(const kiln_list *list, size_t index) {
    return index < list->count ? list->values[index].name : NULL;
}

const char *kiln_list_text(const kiln_list *list, size_t index) {
    return index < list->count ? list->values[index].text : NULL;
}

uint64_t kiln_list_number(const kiln_list *list, size_t index) {
    return index < list->count ? list->values[index].number : 0;
}

const kiln_list *kiln_list_row(const kiln_list *list, const char *table, size_t index) {
    const struct list_table *found = &list->tables[find_table(list, table)];
    return index < found->count && strcmp(found->name, table) == 0 ? found->rows[index] : NULL;
}

void kiln_list_free(kiln_list *list) {
    if (!list)
        return;
    for (size_t i = 0; i < list->count; i++) {
        free(list->values[i].name);
        free(list->values[i].text);
    }
    for (struct list_table *table = list->tables; table < list->tables + LIST_MAX_TABLES; table++) {
        for (size_t i = 0; i < table->count; i++)
            kiln_list_free(table->rows[i]);
        free(table->rows);
    }
    free(list->values);
    free(list);
}
