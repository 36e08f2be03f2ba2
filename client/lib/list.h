// Builds the lists that queries return.
//
// Adding can't fail: when memory runs out, the outermost list is marked as incomplete instead.
#ifndef KILN_CLIENT_LIB_LIST_H
#define KILN_CLIENT_LIB_LIST_H

#include "client/lib/kiln.h"
#include "proto/wire.h"

enum { LIST_MAX_TABLES = 2 };

// Start it zeroed, in memory from calloc.
struct kiln_list {
    struct list_value *values;
    size_t count;
    struct list_table {
        const char *name;
        kiln_list **rows;
        size_t count;
    } tables[LIST_MAX_TABLES];
    kiln_list *owner; // of a row
    bool is_incomplete;
};

// Each accepts a null list. A null `text` makes the value a number.
void list_add(kiln_list *list, struct wire_bytes name, const struct wire_bytes *text,
              uint64_t number);
void list_add_text(kiln_list *list, const char *name, struct wire_bytes text);
void list_add_number(kiln_list *list, const char *name, uint64_t number);

// `table` must be a constant. Returns the new row, or NULL.
kiln_list *list_add_row(kiln_list *list, const char *table);

#endif
