// Keeps tickets in a tree whose every node serves its children in rotation.
#include "server/base/lanes.h"

#include <stdlib.h>

void lanes_init(struct lane *root) {
    *root = (struct lane){0};
    TAILQ_INIT(&root->children);
}

static void attach(struct lane *parent, struct lane *lane, uint64_t key) {
    lanes_init(lane);
    lane->parent = parent;
    lane->key = key;
    TAILQ_INSERT_TAIL(&parent->children, lane, link);
}

static struct lane *enter(struct lane *parent, uint64_t key) {
    struct lane *lane = TAILQ_FIRST(&parent->children);
    while (lane && lane->key != key)
        lane = TAILQ_NEXT(lane, link);
    if (!lane && (lane = malloc(sizeof *lane)))
        attach(parent, lane, key);
    return lane;
}

static void free_empty_lanes(struct lane *lane) {
    for (struct lane *parent; (parent = lane->parent) && lane->tickets == 0; lane = parent) {
        TAILQ_REMOVE(&parent->children, lane, link);
        free(lane);
    }
}

bool lanes_add(struct lane *root, const uint64_t keys[LANE_LEVELS], struct lane *ticket) {
    struct lane *lane = root;
    for (size_t level = 0; level < LANE_LEVELS; level++) {
        struct lane *child = enter(lane, keys[level]);
        if (!child) {
            free_empty_lanes(lane);
            return false;
        }
        lane = child;
    }
    attach(lane, ticket, 0);
    for (lane = ticket; lane; lane = lane->parent)
        lane->tickets++;
    return true;
}

void lanes_remove(struct lane *ticket) {
    struct lane *parent = ticket->parent;
    TAILQ_REMOVE(&parent->children, ticket, link);
    ticket->parent = NULL;
    parent->tickets--;
    for (struct lane *lane = parent->parent; lane; lane = lane->parent)
        lane->tickets--;
    free_empty_lanes(parent);
}

struct lane *lanes_take(struct lane *root) {
    if (root->tickets == 0)
        return NULL;
    struct lane *lane = root;
    for (struct lane *first; (first = TAILQ_FIRST(&lane->children)); lane = first) {
        TAILQ_REMOVE(&lane->children, first, link);
        TAILQ_INSERT_TAIL(&lane->children, first, link);
    }
    lanes_remove(lane);
    return lane;
}

static bool holds(const struct lane *lane, const struct lane *ticket) {
    while (ticket && ticket != lane)
        ticket = ticket->parent;
    return ticket != NULL;
}

struct lane *lanes_find_surplus(struct lane *root, const struct lane *newcomer) {
    struct lane *fullest = TAILQ_LAST(&root->children, lane_list);
    if (!fullest)
        return root;
    for (struct lane *lane = fullest; lane; lane = TAILQ_PREV(lane, lane_list, link))
        if (lane->tickets > fullest->tickets ||
            (lane->tickets == fullest->tickets && holds(lane, newcomer)))
            fullest = lane;
    return lanes_find_surplus(fullest, newcomer);
}
