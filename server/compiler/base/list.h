// Growable arrays in a context's memory.
#ifndef KILN_COMPILER_LIST_H
#define KILN_COMPILER_LIST_H

#include "server/compiler/base/context.h"

#include <string.h>

// NOLINTBEGIN(bugprone-macro-parentheses): these arguments are types and names.

// The members of a list. A zeroed list is empty.
#define LIST_OF(type)           \
    {                           \
        type *at;               \
        size_t count, capacity; \
    }

static inline void *list_grow(struct context *context, void *items, size_t count, size_t *capacity,
                              size_t size) {
    if (count < *capacity)
        return items;
    *capacity = count < 2 ? 2 : 2 * count;
    void *grown = allocate(context, *capacity, size);
    return count > 0 ? memcpy(grown, items, count * size) : grown;
}

// The item is evaluated first, so it may itself add to the list.
#define push(context, list, ...)                                                              \
    do {                                                                                      \
        __typeof__(*(list)->at) pushed_ = __VA_ARGS__;                                        \
        (list)->at =                                                                          \
            list_grow(context, (list)->at, (list)->count, &(list)->capacity, sizeof pushed_); \
        (list)->at[(list)->count++] = pushed_;                                                \
    } while (0)

// Runs the statement with `item` as a copy of each element. `break` doesn't leave this loop.
#define for_each(item, list)                                              \
    for (size_t item##_at = 0, item##_once = 1; item##_at < (list).count; \
         item##_at++, item##_once = 1)                                    \
        for (__typeof__(*(list).at) item = (list).at[item##_at]; item##_once; item##_once = 0)

// NOLINTEND(bugprone-macro-parentheses)

struct strings LIST_OF(const char *);

#endif
