// Compiles a build's translation units in parallel, except the kernels that a cache has.
#include "server/jobs/objects.h"

#include "server/base/scratch.h"
#include "server/jobs/kernels.h"
#include "server/jobs/tools.h"

#include <stdlib.h>

#define ENTRY_OBJECT "kiln-entry.o"
#define WEIGHTS_OBJECT "kiln-weights.o"

enum { GENERATED_UNITS = 2 };

struct unit {
    const struct compiler_kernel *kernel; // null for the entry file and the weights
    const char *const *flags;
    struct digest key;
    char source[KERNEL_FILE_NAME_SIZE], object[KERNEL_FILE_NAME_SIZE];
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

static void describe_kernel(struct unit *unit, const struct order *order,
                            const struct compiler_kernel *kernel) {
    *unit = (struct unit){kernel, kernel->flags, .key = kernel_key(order, kernel)};
    kernel_file_name(&unit->key, "c", unit->source);
    kernel_file_name(&unit->key, "o", unit->object);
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

static void drop_restored(struct batch *batch) {
    size_t kept = 0;
    for (size_t i = 0; i < batch->count; i++)
        if (!kernel_is_restored(batch->build, &batch->units[i].key))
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

static struct process *start_unit(struct build *build, const struct unit *unit) {
    if (unit->kernel && !scratch_write(build->folder, unit->source, unit->kernel->text,
                                       unit->kernel->size, &build->reporter.failure))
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
            kernel_store(build, &compile->unit->key);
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
    kernels_restore(build);
    drop_restored(batch);
    sort_waiting(batch);
    return reporter_proceed(&build->reporter);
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
