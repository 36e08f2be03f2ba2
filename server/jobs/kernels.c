// Takes compiled kernels from the daemon's cache and the shared one, and adds new ones to both.
#include "server/jobs/kernels.h"

#include "server/base/log.h"
#include "server/base/scratch.h"

#include <stdlib.h>
#include <unistd.h>

struct digest kernel_key(const struct order *order, const struct compiler_kernel *kernel) {
    struct digester digester;
    digester_start(&digester);
    digester_add_string(&digester, "kiln kernel");
    digester_add(&digester, &order->toolchain->identity, DIGEST_SIZE);
    digester_add_field(&digester, kernel->text, kernel->size);
    for (const char *const *flag = kernel->flags; *flag; flag++)
        digester_add_string(&digester, *flag);
    return digester_finish(&digester);
}

void kernel_file_name(const struct digest *key, const char *extension,
                      char name[KERNEL_FILE_NAME_SIZE]) {
    char hex[DIGEST_HEX_SIZE];
    snprintf(name, KERNEL_FILE_NAME_SIZE, "kiln-%s.%s", digest_to_hex(key, hex), extension);
}

static bool read_object(const void *descriptor, uint64_t offset, uint8_t *bytes, size_t size) {
    return scratch_read(*(const int *)descriptor, offset, bytes, size);
}

static void write_object(struct build *build, const struct digest *key, const uint8_t *bytes,
                         size_t size) {
    char name[KERNEL_FILE_NAME_SIZE];
    kernel_file_name(key, "o", name);
    bool written = scratch_write(build->folder, name, bytes, size, &build->reporter.failure);
    build->kernels_reused += written;
    order_count(build->order, COUNT_KERNELS_REUSED, written);
}

// Returns the contents for the caller to free, or NULL.
static uint8_t *read_entry(struct cache_entry *entry) {
    uint8_t *bytes = malloc(entry->size);
    struct storage_error error;
    for (uint64_t offset = 0; bytes && offset < entry->size; offset += CACHE_CHUNK_SIZE) {
        if (!cache_read(entry, offset, bytes + offset, &error)) {
            log_line(LEVEL_ERROR, "can't read the cache: %s", error.text);
            free(bytes);
            return NULL;
        }
    }
    return bytes;
}

static bool restore_own(struct build *build, const struct cache_address *address) {
    struct cache_entry *entry = service_find(build->order->service, address);
    uint8_t *bytes = entry ? read_entry(entry) : NULL;
    bool is_found = bytes != NULL;
    if (is_found)
        write_object(build, &address->key, bytes, entry->size);
    free(bytes);
    cache_release(entry);
    return is_found;
}

// The kernels that the daemon's own cache lacks.
struct missing {
    struct build *build;
    struct cache_address *addresses;
    size_t count;
};

static void restore_shared(void *user, size_t index, struct shared_entry *entry) {
    const struct missing *missing = user;
    const struct cache_address *address = &missing->addresses[index];
    struct cache_source source = {.size = entry->size, read_object, &entry->contents};
    uint8_t *bytes = entry->size > 0 ? malloc(entry->size) : NULL;
    if (bytes && scratch_read(entry->contents, 0, bytes, entry->size)) {
        write_object(missing->build, &address->key, bytes, entry->size);
        service_store(missing->build->order->service, address, &source);
    }
    free(bytes);
}

void kernels_restore(struct build *build) {
    const struct order *order = build->order;
    size_t count = build->product.kernel_count;
    struct missing missing = {build, calloc(count + 1, sizeof *missing.addresses), 0};
    if (!missing.addresses) {
        fail_for_memory(&build->reporter.failure);
        return;
    }
    for (size_t i = 0; i < count && reporter_proceed(&build->reporter); i++) {
        struct cache_address address = {order->namespace, CACHE_KERNEL,
                                        kernel_key(order, &build->product.kernels[i])};
        if (!restore_own(build, &address))
            missing.addresses[missing.count++] = address;
    }
    struct shared_search search = {missing.addresses, missing.count, restore_shared, &missing,
                                   .cancelled = &build->reporter.cancelled};
    if (order->service->settings.shared && reporter_proceed(&build->reporter))
        shared_fetch(order->service->settings.shared, &search, &(struct storage_error){0});
    free(missing.addresses);
}

bool kernel_is_restored(const struct build *build, const struct digest *key) {
    char name[KERNEL_FILE_NAME_SIZE];
    kernel_file_name(key, "o", name);
    return scratch_exists(build->folder, name);
}

void kernel_store(struct build *build, const struct digest *key) {
    struct cache_address address = {build->order->namespace, CACHE_KERNEL, *key};
    char name[KERNEL_FILE_NAME_SIZE];
    int descriptor;
    struct cache_source source = {.read = read_object, .user = &descriptor};
    kernel_file_name(key, "o", name);
    descriptor = scratch_open(build->folder, name, &source.size, &build->reporter.failure);
    if (descriptor < 0)
        return;
    service_store(build->order->service, &address, &source);
    service_share(build->order->service, &address, &source, NULL);
    close(descriptor);
    build->kernels_compiled++;
    order_count(build->order, COUNT_KERNELS_COMPILED, 1);
}
