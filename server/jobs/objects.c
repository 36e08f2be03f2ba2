// Compiles a build's translation units in parallel, and caches those of its kernels.
#include "server/jobs/objects.h"

#include "server/jobs/log.h"
#include "server/jobs/scratch.h"
#include "server/jobs/tools.h"

#include <stdlib.h>
#include <unistd.h>

enum { UNIT_NAME_SIZE = 80 };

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
    struct unit *units;
    size_t count, started, finished;
    // The first runs on the job's own slot, and the others on borrowed ones.
    struct process *running[PROCESS_MAX_AWAITED];
    size_t running_count;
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

static void describe_units(struct batch *batch) {
    const struct build *build = batch->build;
    batch->units[0] = (struct unit){
        .flags = build->order->settings.entry_flags,
        .source = COMPILER_ENTRY_FILE,
        .object = "kiln-entry.o",
    };
    for (size_t i = 0; i < build->product.kernel_count; i++)
        describe_kernel(&batch->units[1 + i], build->order, &build->product.kernels[i]);
    batch->units[batch->count - 1] = (struct unit){
        .source = COMPILER_WEIGHTS_ASSEMBLY_FILE,
        .object = "kiln-weights.o",
    };
}

static bool write_object_list(const struct batch *batch) {
    struct failure *failure = &batch->build->reporter.failure;
    FILE *file = scratch_create(batch->build->folder, OBJECT_LIST_FILE, failure);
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
        if (!batch->units[i].kernel || !restore_kernel(batch->build, &batch->units[i]))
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
        bool borrows = batch->running_count > 0;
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
    if (batch->running_count > 0)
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
        reporter_progress(&build->reporter, "cc", ++batch->finished, batch->count);
    }
}

static void run_batch(struct batch *batch) {
    reporter_progress(&batch->build->reporter, "cc", 0, batch->count);
    while (batch->finished < batch->count && reporter_proceed(&batch->build->reporter)) {
        start_more(batch);
        process_await(batch->running, batch->running_count);
        finish_ended(batch);
    }
    while (batch->running_count > 0)
        retire(batch, batch->running_count - 1);
}

bool compile_objects(struct build *build) {
    struct batch batch = {.build = build, .count = build->product.kernel_count + 2};
    batch.units = calloc(batch.count, sizeof *batch.units);
    if (!batch.units)
        return fail_for_memory(&build->reporter.failure);
    describe_units(&batch);
    if (write_object_list(&batch)) {
        restore_kernels(&batch);
        qsort(batch.units, batch.count, sizeof *batch.units, longest_first);
        run_batch(&batch);
    }
    free(batch.units);
    return reporter_proceed(&build->reporter);
}
