// Starts and stops what requests share, and keeps the cache and the toolchain up to date.
#include "server/jobs/service.h"

#include "server/jobs/log.h"

enum { READER_THREADS = 4, MIN_IMPORTER_THREADS = 4, MAINTENANCE_MILLISECONDS = 2000 };

static void maintain(struct task *task) {
    struct service *service = CONTAINER_OF(task, struct service, maintenance);
    struct storage_error error;
    bool failed = !cache_maintain(service->settings.cache, &error);
    if (failed && !service->maintenance_failed)
        log_line("can't maintain the cache: %s", error.text);
    service->maintenance_failed = failed;
}

static void end_maintenance(struct task *task) {
    CONTAINER_OF(task, struct service, maintenance)->is_maintaining = false;
}

static void start_maintenance(uv_timer_t *timer) {
    struct service *service = timer->data;
    if (service->is_maintaining)
        return;
    service->is_maintaining = true;
    pool_submit(service->importers, &service->maintenance);
}

bool service_open(struct service *service, uv_loop_t *loop,
                  const struct service_settings *settings) {
    *service = (struct service){
        .settings = *settings,
        .budget = BUDGET_OF(settings->workers),
        .toolchain_lock = PTHREAD_MUTEX_INITIALIZER,
        .probe_lock = PTHREAD_MUTEX_INITIALIZER,
        .maintenance = {.run = maintain, .done = end_maintenance},
    };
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
    return service->readers && service->importers && service->workers &&
           uv_timer_start(&service->maintenance_timer, start_maintenance, MAINTENANCE_MILLISECONDS,
                          MAINTENANCE_MILLISECONDS) == 0;
}

void service_close(struct service *service) {
    if (!service->maintenance_timer.data)
        return;
    pool_stop(service->readers);
    pool_stop(service->importers);
    pool_stop(service->workers);
    for (size_t i = 0; i < COMPILER_ARCHITECTURE_COUNT; i++)
        toolchain_release(service->toolchains[i]);
    uv_close((uv_handle_t *)&service->maintenance_timer, NULL);
    mailbox_close(&service->mailbox);
}

bool service_is_busy(const struct service *service) {
    return service->mailbox.unfinished > (size_t)service->is_maintaining;
}

static struct toolchain **toolchain_slot(struct service *service,
                                         enum compiler_architecture architecture) {
    bool is_cross = toolchain_cross_compiler(architecture) != NULL;
    return &service->toolchains[is_cross ? architecture : COMPILER_ANY_ARCHITECTURE];
}

struct toolchain *service_known_toolchain(struct service *service,
                                          enum compiler_architecture architecture) {
    pthread_mutex_lock(&service->toolchain_lock);
    struct toolchain *toolchain = toolchain_retain(*toolchain_slot(service, architecture));
    pthread_mutex_unlock(&service->toolchain_lock);
    if (toolchain && toolchain_is_current(toolchain))
        return toolchain;
    toolchain_release(toolchain);
    return NULL;
}

static void adopt_toolchain(struct service *service, struct toolchain **slot,
                            struct toolchain *toolchain) {
    char hex[DIGEST_HEX_SIZE];
    log_line("the C compiler is %s, in toolchain %.16s", toolchain->programs[TOOL_CC],
             digest_to_hex(&toolchain->identity, hex));
    pthread_mutex_lock(&service->toolchain_lock);
    toolchain_release(*slot);
    *slot = toolchain_retain(toolchain);
    pthread_mutex_unlock(&service->toolchain_lock);
}

struct toolchain *service_probe_toolchain(struct service *service,
                                          enum compiler_architecture architecture,
                                          struct failure *failure) {
    const struct service_settings *settings = &service->settings;
    pthread_mutex_lock(&service->probe_lock);
    struct toolchain *toolchain = service_known_toolchain(service, architecture);
    if (!toolchain) {
        const char *cross = toolchain_cross_compiler(architecture);
        toolchain = toolchain_probe(cross ? cross : settings->compiler, settings->search_path,
                                    settings->folder, failure);
        if (toolchain)
            adopt_toolchain(service, toolchain_slot(service, architecture), toolchain);
    }
    pthread_mutex_unlock(&service->probe_lock);
    return toolchain;
}

struct cache_entry *service_find(struct service *service, const struct cache_address *address) {
    struct cache_entry *entry;
    struct storage_error error;
    if (!cache_find(service->settings.cache, address, &entry, &error))
        log_line("can't read the cache: %s", error.text);
    return entry;
}

void service_store(struct service *service, const struct cache_address *address,
                   const struct cache_source *source) {
    struct storage_error error;
    char hex[DIGEST_HEX_SIZE];
    if (!cache_store(service->settings.cache, address, source, &error))
        log_line("not storing %.16s: %s", digest_to_hex(&address->key, hex), error.text);
}
