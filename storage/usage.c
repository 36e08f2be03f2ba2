// Tracks pins, evictions in progress and recency.
#include "storage/usage.h"

#include <string.h>
#include <time.h>

void usage_init(struct usage *usage) {
    memset(usage, 0, sizeof *usage);
    pthread_mutex_init(&usage->lock, NULL);
}

void usage_restart(struct usage *usage, int64_t latest_time) {
    pthread_mutex_lock(&usage->lock);
    memset(usage->touches, 0, sizeof usage->touches);
    usage->latest_time = latest_time;
    pthread_mutex_unlock(&usage->lock);
}

void usage_destroy(struct usage *usage) {
    pthread_mutex_destroy(&usage->lock);
}

struct digest usage_key(const char *namespace, const struct digest *key) {
    struct digest mixed = digest_of(namespace, strlen(namespace));
    for (size_t i = 0; i < DIGEST_SIZE; i++)
        mixed.bytes[i] ^= key->bytes[i];
    return mixed;
}

bool usage_pin(struct usage *usage, struct pin *pin, struct digest key) {
    bool condemned = false;
    pin->key = key;
    pthread_mutex_lock(&usage->lock);
    LIST_INSERT_HEAD(&usage->pins, pin, link);
    for (size_t i = 0; i < usage->condemned_count && !condemned; i++)
        condemned = digest_equal(&usage->condemned[i], &key);
    pthread_mutex_unlock(&usage->lock);
    return !condemned;
}

void usage_unpin(struct usage *usage, struct pin *pin) {
    pthread_mutex_lock(&usage->lock);
    LIST_REMOVE(pin, link);
    pthread_mutex_unlock(&usage->lock);
}

bool usage_condemn(struct usage *usage, struct digest key) {
    pthread_mutex_lock(&usage->lock);
    const struct pin *pin = LIST_FIRST(&usage->pins);
    while (pin && !digest_equal(&pin->key, &key))
        pin = LIST_NEXT(pin, link);
    bool claimed = !pin && usage->condemned_count < USAGE_MAX_CONDEMNED;
    if (claimed)
        usage->condemned[usage->condemned_count++] = key;
    pthread_mutex_unlock(&usage->lock);
    return claimed;
}

void usage_end_eviction(struct usage *usage) {
    pthread_mutex_lock(&usage->lock);
    usage->condemned_count = 0;
    pthread_mutex_unlock(&usage->lock);
}

static int64_t advance_clock(struct usage *usage) {
    struct timespec clock;
    clock_gettime(CLOCK_REALTIME, &clock);
    int64_t now = (int64_t)clock.tv_sec * 1000000 + clock.tv_nsec / 1000;
    if (now > usage->latest_time)
        usage->latest_time = now;
    else if (usage->latest_time < INT64_MAX)
        usage->latest_time++;
    return usage->latest_time;
}

int64_t usage_now(struct usage *usage) {
    pthread_mutex_lock(&usage->lock);
    int64_t now = advance_clock(usage);
    pthread_mutex_unlock(&usage->lock);
    return now;
}

// When the table is crowded a touch replaces another, which only makes that entry look older.
void usage_touch(struct usage *usage, int64_t entry) {
    enum { MAX_PROBES = 16 };
    pthread_mutex_lock(&usage->lock);
    struct touch *slot = NULL;
    for (uint64_t probe = 0; probe < MAX_PROBES; probe++) {
        slot = &usage->touches[((uint64_t)entry + probe) % USAGE_MAX_TOUCHES];
        if (slot->entry == 0 || slot->entry == entry)
            break;
    }
    *slot = (struct touch){entry, advance_clock(usage)};
    pthread_mutex_unlock(&usage->lock);
}

size_t usage_take_touches(struct usage *usage, struct touch touches[USAGE_MAX_TOUCHES]) {
    size_t count = 0;
    pthread_mutex_lock(&usage->lock);
    for (size_t i = 0; i < USAGE_MAX_TOUCHES; i++) {
        if (usage->touches[i].entry != 0)
            touches[count++] = usage->touches[i];
        usage->touches[i].entry = 0;
    }
    pthread_mutex_unlock(&usage->lock);
    return count;
}
