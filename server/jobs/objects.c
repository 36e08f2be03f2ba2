// Compiles a build's translation units in parallel, and caches those of its kernels.
#include "server/jobs/objects.h"

#include "server/jobs/log.h"
#include "server/jobs/scratch.h"
#include "server/jobs/tools.h"

#include <stdlib.h>
#include <unistd.h>

#define ENTRY_OBJECT "kiln-entry.o"
#define WEIGHTS_OBJECT "kiln-weights.o"

enum { UNIT_NAME_SIZE = 80, GENERATED_UNITS = 2 };

struct unit {
    const struct compiler_kernel *kernel; // null for the entry file and the weights
    const char *const *flags;
    struct cache_address address;
    char source[UNIT_NAME_SIZE], object[UNIT_NAME_SIZE];
};

struct compile {
    struct process process; // first, so that the two pointers convert
    const struct unit *unit;
};

struct batch {
    struct build *build;
    size_t count, started, finished;
    struct process *running[PROCESS_MAX_AWAITED];
    size_t running_count;
    // Once the job has generated its files, one process runs on its slot. The others borrow theirs.
    size_t own_slots;
    struct unit units[];
};

// An object file records its source's name, so the name must follow from the key.
static void describe_kernel(struct unit *unit, const struct order *order,
                            const struct compiler_kernel *kernel) {
    struct digester digester;
    digester_start(&digester);
    digester_add_string(&digester, "kiln kernel");
    digester_add(&digester, &order->toolchain->identity, DIGEST_SIZE);
    digester_add_field(&digester, kernel->text, kernel->size);
    for (const char *const *flag = kernel->flags; *flag; flag++)
        digester_add_string(&digester, *flag);
    *unit = (struct unit){
        .kernel = kernel,
        .flags = kernel->flags,
        .address = {order->namespace, CACHE_KERNEL, digester_finish(&digester)},
    };
    char hex[DIGEST_HEX_SIZE];
    digest_to_hex(&unit->address.key, hex);
    snprintf(unit->source, sizeof unit->source, "kiln-%s.c", hex);
    snprintf(unit->object, sizeof unit->object, "kiln-%s.o", hex);
}

static bool write_object_list(const struct batch *batch) {
    struct failure *failure = &batch->build->reporter.failure;
    FILE *file = scratch_create(batch->build->folder, OBJECT_LIST_FILE, failure);
    if (file)
        fputs(ENTRY_OBJECT "\n" WEIGHTS_OBJECT "\n", file);
    for (size_t i = 0; file && i < batch->count; i++)
        fprintf(file, "%s\n", batch->units[i].object);
    return file && scratch_finish(file, failure);
}

static bool write_file(struct build *build, const char *name, const void *bytes, size_t size) {
    FILE *file = scratch_create(build->folder, name, &build->reporter.failure);
    if (file)
        fwrite(bytes, 1, size, file);
    return file && scratch_finish(file, &build->reporter.failure);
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

static bool restore_kernel(struct build *build, const struct unit *unit) {
    struct cache_entry *entry = service_find(build->order->service, &unit->address);
    uint8_t *bytes = entry ? read_entry(entry) : NULL;
    bool restored = bytes && write_file(build, unit->object, bytes, entry->size);
    free(bytes);
    cache_release(entry);
    build->kernels_reused += restored;
    order_count(build->order, COUNT_KERNELS_REUSED, restored);
    return restored;
}

// Leaves in the batch only the units that need compiling.
static void restore_kernels(struct batch *batch) {
    size_t kept = 0;
    for (size_t i = 0; i < batch->count && reporter_proceed(&batch->build->reporter); i++)
        if (!restore_kernel(batch->build, &batch->units[i]))
            batch->units[kept++] = batch->units[i];
    batch->count = kept;
}

// The weights and the entry file count as the longest.
static size_t unit_length(const struct unit *unit) {
    return unit->kernel ? unit->kernel->size : SIZE_MAX;
}

// A long unit that started last would leave the other workers idle.
static int longest_first(const void *first, const void *second) {
    return (unit_length(first) < unit_length(second)) - (unit_length(first) > unit_length(second));
}

static bool read_object(const void *descriptor, uint64_t offset, uint8_t *bytes, size_t size) {
    return scratch_read(*(const int *)descriptor, offset, bytes, size);
}

static void store_kernel(struct build *build, const struct unit *unit) {
    int descriptor;
    struct cache_source source = {.read = read_object, .user = &descriptor};
    descriptor = scratch_open(build->folder, unit->object, &source.size, &build->reporter.failure);
    if (descriptor < 0)
        return;
    service_store(build->order->service, &unit->address, &source);
    close(descriptor);
    build->kernels_compiled++;
    order_count(build->order, COUNT_KERNELS_COMPILED, 1);
}

static struct process *start_unit(struct build *build, const struct unit *unit) {
    if (unit->kernel && !write_file(build, unit->source, unit->kernel->text, unit->kernel->size))
        return NULL;
    struct compile *compile = malloc(sizeof *compile);
    if (!compile) {
        fail_for_memory(&build->reporter.failure);
        return NULL;
    }
    compile->unit = unit;
    if (tool_start(build, &compile->process, TOOL_CC, unit->flags,
                   WORDS("-c", unit->source, "-o", unit->object)))
        return &compile->process;
    free(compile);
    return NULL;
}

static void start_more(struct batch *batch) {
    struct budget *budget = &batch->build->order->service->budget;
    while (batch->started < batch->count && batch->running_count < PROCESS_MAX_AWAITED) {
        bool borrows = batch->running_count >= batch->own_slots;
        if (borrows && !budget_borrow(budget))
            return;
        struct process *process = start_unit(batch->build, &batch->units[batch->started++]);
        if (!process) {
            if (borrows)
                budget_return(budget);
            return;
        }
        batch->running[batch->running_count++] = process;
    }
}

static void retire(struct batch *batch, size_t index) {
    process_kill(batch->running[index]);
    free(batch->running[index]);
    batch->running[index] = batch->running[--batch->running_count];
    if (batch->running_count >= batch->own_slots)
        budget_return(&batch->build->order->service->budget);
}

static void finish_ended(struct batch *batch) {
    struct build *build = batch->build;
    for (size_t i = batch->running_count; i-- > 0;) {
        const struct compile *compile = (struct compile *)batch->running[i];
        if (compile->process.pid != 0)
            continue;
        if (tool_check(build, &compile->process, TOOL_CC) && compile->unit->kernel)
            store_kernel(build, compile->unit);
        retire(batch, i);
        batch->finished++;
        if (batch->own_slots > 0)
            reporter_progress(&build->reporter, "cc", batch->finished, batch->count);
    }
}

static void sort_waiting(struct batch *batch) {
    qsort(batch->units + batch->started, batch->count - batch->started, sizeof *batch->units,
          longest_first);
}

static bool open_batch(struct build *build) {
    size_t count = build->product.kernel_count;
    struct batch *batch = build->batch =
        calloc(1, sizeof *batch + (count + GENERATED_UNITS) * sizeof *batch->units);
    if (!batch)
        return fail_for_memory(&build->reporter.failure);
    batch->build = build;
    for (; batch->count < count; batch->count++)
        describe_kernel(&batch->units[batch->count], build->order,
                        &build->product.kernels[batch->count]);
    if (!write_object_list(batch))
        return false;
    restore_kernels(batch);
    sort_waiting(batch);
    return true;
}

bool advance_objects(struct build *build) {
    if (!build->batch && !open_batch(build))
        return false;
    process_poll(build->batch->running, build->batch->running_count);
    finish_ended(build->batch);
    start_more(build->batch);
    return reporter_proceed(&build->reporter);
}

static void add_generated_units(struct batch *batch) {
    const struct order *order = batch->build->order;
    batch->units[batch->count++] =
        (struct unit){.source = COMPILER_WEIGHTS_ASSEMBLY_FILE, .object = WEIGHTS_OBJECT};
    batch->units[batch->count++] = (struct unit){.flags = order->settings.entry_flags,
                                                 .source = COMPILER_ENTRY_FILE,
                                                 .object = ENTRY_OBJECT};
    sort_waiting(batch);
    batch->own_slots = 1;
    if (batch->running_count > 0)
        budget_return(&order->service->budget);
}

bool finish_objects(struct build *build) {
    if (!build->batch && !open_batch(build))
        return false;
    struct batch *batch = build->batch;
    add_generated_units(batch);
    reporter_progress(&build->reporter, "cc", batch->finished, batch->count);
    while (batch->finished < batch->count && reporter_proceed(&build->reporter)) {
        start_more(batch);
        process_await(batch->running, batch->running_count);
        finish_ended(batch);
    }
    return reporter_proceed(&build->reporter);
}

void discard_objects(struct build *build) {
    while (build->batch && build->batch->running_count > 0)
        retire(build->batch, build->batch->running_count - 1);
    free(build->batch);
    build->batch = NULL;
}
