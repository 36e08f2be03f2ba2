// What the cache knows in memory about the use of its entries: which are open, which are being
// evicted, and when each was last found. It lets a lookup go ahead without the writer's lock.
//
// Any thread may call.
#ifndef KILN_STORAGE_USAGE_H
#define KILN_STORAGE_USAGE_H

#include "proto/digest.h"

#include <pthread.h>
#include <sys/queue.h>

enum { USAGE_MAX_CONDEMNED = 64, USAGE_MAX_TOUCHES = 4096 };

// What pins and claims go by, so that equal keys in two namespaces have no effect on each other.
struct digest usage_key(const char *namespace, const struct digest *key);

// Keeps the entries under a key from eviction. Its owner provides the memory.
struct pin {
    LIST_ENTRY(pin) link;
    struct digest key;
};

struct touch {
    int64_t entry, time;
};

struct usage {
    pthread_mutex_t lock;
    LIST_HEAD(, pin) pins;
    struct digest condemned[USAGE_MAX_CONDEMNED];
    size_t condemned_count;
    struct touch touches[USAGE_MAX_TOUCHES]; // a hash table by entry, where 0 marks a free slot
    int64_t latest_time;
};

void usage_init(struct usage *usage);
void usage_destroy(struct usage *usage);

// For a database that has just been opened: forgets the touches, and gives no later time below
// `latest_time`, even if the clock has been set back.
void usage_restart(struct usage *usage, int64_t latest_time);

// Always pins. Returns false if eviction was first, in which case the entry is as good as gone.
bool usage_pin(struct usage *usage, struct pin *pin, struct digest key);
void usage_unpin(struct usage *usage, struct pin *pin);

// Claims a key for eviction, unless it is pinned. At most USAGE_MAX_CONDEMNED claims can stand.
bool usage_condemn(struct usage *usage, struct digest key);
void usage_end_eviction(struct usage *usage);

// Microseconds since 1970, and greater on every call.
int64_t usage_now(struct usage *usage);
void usage_touch(struct usage *usage, int64_t entry);
// Moves the pending touches into `touches`, and returns their number.
size_t usage_take_touches(struct usage *usage, struct touch touches[USAGE_MAX_TOUCHES]);

#endif
