// Asks the shared cache once for all the requests that want an entry, and keeps what it finds.
#include "server/jobs/fetch.h"

#include <stdlib.h>

struct fetch {
    LIST_ENTRY(fetch) link;
    LIST_HEAD(, fetch_waiter) waiters;
    struct service *service;
    struct cache_address address;
    char request[REQUEST_ID_SIZE]; // of the one that started it
    bool met_damage;
    uint64_t queue_time; // in nanoseconds
    atomic_bool cancelled;

    struct task task;
    struct artifact *artifact;
    bool met_trouble;
    struct storage_error trouble;
};

// On a fetcher.

static void keep_entry(void *user, size_t index, struct shared_entry *entry) {
    struct fetch *fetch = user;
    (void)index;
    if (fetch->address.kind == CACHE_GRAPH_HASH)
        cache_store_later(fetch->service->settings.cache, &fetch->address, entry->record,
                          entry->record_size);
    else if ((fetch->artifact = artifact_adopt(entry)))
        artifact_store(fetch->artifact, fetch->service, &fetch->address);
}

static void run_fetch(struct task *task) {
    struct fetch *fetch = CONTAINER_OF(task, struct fetch, task);
    // An equal fetch may have ended between the request's lookup and this one's start.
    if (fetch->address.kind == CACHE_ARTIFACT && !fetch->met_damage &&
        (fetch->artifact = artifact_find(fetch->service, &fetch->address)))
        return;
    struct shared_search search = {
        .addresses = &fetch->address,
        .count = 1,
        .arrive = keep_entry,
        .user = fetch,
        .cancelled = &fetch->cancelled,
        .waited = (uv_hrtime() - fetch->queue_time) / 1000000,
    };
    fetch->met_trouble = !shared_fetch(fetch->service->settings.shared, &search, &fetch->trouble);
}

// On the loop.

static void end_fetch(struct task *task) {
    struct fetch *fetch = CONTAINER_OF(task, struct fetch, task);
    LIST_REMOVE(fetch, link);
    for (struct fetch_waiter *waiter; (waiter = LIST_FIRST(&fetch->waiters));) {
        LIST_REMOVE(waiter, link);
        waiter->fetch = NULL;
        waiter->done(waiter, fetch->artifact, fetch->met_trouble ? fetch->trouble.text : NULL);
    }
    artifact_release(fetch->artifact);
    free(fetch);
}

static struct fetch *start_fetch(const struct order *order, const struct cache_address *address) {
    struct fetch *fetch = malloc(sizeof *fetch);
    if (!fetch)
        return NULL;
    *fetch = (struct fetch){
        .service = order->service,
        .address = *address,
        .met_damage = order->met_damage,
        .queue_time = uv_hrtime(),
        .task = {.run = run_fetch, .done = end_fetch, .request = fetch->request},
    };
    memcpy(fetch->request, order->requester.id, REQUEST_ID_SIZE);
    LIST_INSERT_HEAD(&order->service->fetches, fetch, link);
    pool_submit(order->service->fetchers, &fetch->task);
    return fetch;
}

bool fetch_await(struct order *order, struct fetch_waiter *waiter) {
    enum cache_kind kind = order->has_key ? CACHE_ARTIFACT : CACHE_GRAPH_HASH;
    if (!order->service->settings.shared || order->dump || order->has_fetched[kind] ||
        (kind == CACHE_GRAPH_HASH && !order->inputs.have_digests))
        return false;
    order->has_fetched[kind] = true;
    struct cache_address address =
        order->has_key ? order_address(order) : order_graph_hash_address(order);
    struct fetch *fetch = LIST_FIRST(&order->service->fetches);
    while (fetch && (fetch->cancelled || !cache_address_equal(&fetch->address, &address)))
        fetch = LIST_NEXT(fetch, link);
    waiter->fetch = fetch ? fetch : start_fetch(order, &address);
    if (waiter->fetch)
        LIST_INSERT_HEAD(&waiter->fetch->waiters, waiter, link);
    return waiter->fetch != NULL;
}

void fetch_leave(struct fetch_waiter *waiter) {
    struct fetch *fetch = waiter->fetch;
    if (!fetch)
        return;
    LIST_REMOVE(waiter, link);
    waiter->fetch = NULL;
    if (!LIST_EMPTY(&fetch->waiters))
        return;
    fetch->cancelled = true;
    pool_withdraw(fetch->service->fetchers, &fetch->task);
}
