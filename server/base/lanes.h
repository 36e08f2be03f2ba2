// A queue that is fair at several levels. Namespaces take turns, within each its callers do, and
// within each of those its connections. One connection's tickets go in the order of arrival.
//
// One thread may use it at a time.
#ifndef KILN_BASE_LANES_H
#define KILN_BASE_LANES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

enum { LANE_LEVELS = 3 };

// The root, a lane at some level, or a ticket, whose owner provides the memory.
struct lane {
    struct lane *parent; // null for the root, and for a ticket that isn't queued
    TAILQ_ENTRY(lane) link;
    TAILQ_HEAD(lane_list, lane) children; // whose turn it is comes first
    uint64_t key;
    size_t tickets; // at or below it
};

void lanes_init(struct lane *root);

// Fails only for lack of memory.
bool lanes_add(struct lane *root, const uint64_t keys[LANE_LEVELS], struct lane *ticket);
void lanes_remove(struct lane *ticket);

// Removes the ticket whose turn it is, or returns NULL.
struct lane *lanes_take(struct lane *root);

// The newest ticket of whoever has the most, level by level. Among equals that is `newcomer`, which
// must be the last that was added.
struct lane *lanes_find_surplus(struct lane *root, const struct lane *newcomer);

#endif
