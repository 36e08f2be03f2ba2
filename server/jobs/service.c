// Starts and stops what requests share, and keeps the cache up to date.
#include "server/jobs/service.h"

#include "server/base/log.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    READER_THREADS = 4,
    FETCHER_THREADS = 16, // they mostly wait
    KEEPER_THREADS = 2,
    MIN_IMPORTER_THREADS = 4,
    MAINTENANCE_MILLISECONDS = 2000
};

static void maintain(struct task *task) {
    struct service *service = CONTAINER_OF(task, struct service, maintenance);
    struct storage_error error;
    bool failed = !cache_maintain(service->settings.cache, &error);
    if (failed && !service->maintenance_failed)
        log_line(LEVEL_ERROR, "can't maintain the cache: %s", error.text);
    service->maintenance_failed = failed;
    malloc_trim(0); // or each thread's arena would keep the most that it has ever needed
}

static void end_maintenance(struct task *task) {
    CONTAINER_OF(task, struct service, maintenance)->is_maintaining = false;
}

static void start_maintenance(uv_timer_t *timer) {
    struct service *service = timer->data;
    if (service->is_maintaining)
        return;
    service->is_maintaining = true;
    pool_submit(service->janitor, &service->maintenance);
}

bool service_open(struct service *service, uv_loop_t *loop,
                  const struct service_settings *settings) {
    *service = (struct service){
        .settings = *settings,
        .budget = BUDGET_OF(settings->workers),
        .maintenance = {.run = maintain, .done = end_maintenance},
    };
    TAILQ_INIT(&service->jobs);
    lanes_init(&service->queue);
    toolchains_open(&service->toolchains, &settings->toolchain, settings->folder);
    if (!mailbox_open(&service->mailbox, loop))
        return false;
    uv_timer_init(loop, &service->maintenance_timer);
    service->maintenance_timer.data = service;
    uv_unref((uv_handle_t *)&service->maintenance_timer);

    size_t workers = settings->workers;
    service->readers = pool_start(&service->mailbox, READER_THREADS);
    service->importers = pool_start(
        &service->mailbox, workers > MIN_IMPORTER_THREADS ? workers : MIN_IMPORTER_THREADS);
    service->workers = pool_start(&service->mailbox, workers);
    service->inspectors = pool_start(&service->mailbox, workers);
    service->fetchers = pool_start(&service->mailbox, settings->shared ? FETCHER_THREADS : 0);
    service->keepers = pool_start(&service->mailbox, KEEPER_THREADS);
    service->janitor = pool_start(&service->mailbox, 1);
    return service->readers && service->importers && service->workers && service->inspectors &&
           service->fetchers && service->keepers && service->janitor &&
           uv_timer_start(&service->maintenance_timer, start_maintenance, MAINTENANCE_MILLISECONDS,
                          MAINTENANCE_MILLISECONDS) == 0;
}

void service_close(struct service *service) {
    if (!service->maintenance_timer.data)
        return;
    pool_stop(service->readers);
    pool_stop(service->importers);
    pool_stop(service->inspectors);
    pool_stop(service->workers);
    pool_stop(service->fetchers);
    pool_stop(service->keepers);
    pool_stop(service->janitor);
    for (struct tenant *tenant = SLIST_FIRST(&service->tenants), *next; tenant; tenant = next) {
        next = SLIST_NEXT(tenant, link);
        free(tenant);
    }
    toolchains_close(&service->toolchains);
    uv_close((uv_handle_t *)&service->maintenance_timer, NULL);
    mailbox_close(&service->mailbox);
}

struct tenant *service_tenant(struct service *service, const char *name) {
    struct tenant *tenant = SLIST_FIRST(&service->tenants);
    while (tenant && strcmp(tenant->name, name) != 0)
        tenant = SLIST_NEXT(tenant, link);
    if (!tenant && (tenant = calloc(1, sizeof *tenant))) {
        snprintf(tenant->name, sizeof tenant->name, "%s", name);
        SLIST_INSERT_HEAD(&service->tenants, tenant, link);
    }
    return tenant;
}

void service_sum_counters(const struct service *service, const struct tenant *tenant,
                          uint64_t sums[COUNTER_COUNT]) {
    memset(sums, 0, COUNTER_COUNT * sizeof *sums);
    for (const struct tenant *each = SLIST_FIRST(&service->tenants); each;
         each = SLIST_NEXT(each, link))
        for (size_t i = 0; i < COUNTER_COUNT && (!tenant || tenant == each); i++)
            sums[i] += each->counters[i];
}

bool service_is_busy(const struct service *service) {
    return service->mailbox.unfinished > (size_t)service->is_maintaining;
}

struct cache_entry *service_find(struct service *service, const struct cache_address *address) {
    struct cache_entry *entry;
    struct storage_error error;
    if (!cache_find(service->settings.cache, address, &entry, &error))
        log_line(LEVEL_ERROR, "can't read the cache: %s", error.text);
    return entry;
}

void service_store(struct service *service, const struct cache_address *address,
                   const struct cache_source *source) {
    struct storage_error error;
    char hex[DIGEST_HEX_SIZE];
    if (!cache_store(service->settings.cache, address, source, &error)) {
        service->failed_stores++;
        log_line(LEVEL_WARNING, "not storing %.16s: %s", digest_to_hex(&address->key, hex),
                 error.text);
    }
}

void service_share(struct service *service, const struct cache_address *address,
                   const struct cache_source *source, void (*release)(const void *user)) {
    if (service->settings.shared)
        shared_publish(service->settings.shared, address, source, release);
    else if (release)
        release(source->user);
}
