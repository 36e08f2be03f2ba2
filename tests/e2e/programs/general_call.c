// Runs model.input to model.output through the descriptor, on the number of threads given, and
// prints the target that ran. It fails if the caller's own code ever sees subnormals flushed.
#include "model.h"

#include "tensor_files.h"

#include <pthread.h>

enum { MAX_THREADS = 8 };

struct task {
    void (*run)(void *argument, size_t index);
    void *argument;
    size_t index;
    pthread_t thread;
};

static void require_subnormals(void) {
    volatile float tiny = 1e-37F;
    tiny /= 1024;
    REQUIRE(tiny * 1024 > 0);
}

static void *run_task(void *argument) {
    const struct task *task = argument;
    task->run(task->argument, task->index);
    require_subnormals();
    return NULL;
}

// A new thread inherits this one's mode.
static void parallel_for(void *calls, void (*run)(void *, size_t), void *argument, size_t count) {
    struct task tasks[MAX_THREADS];
    require_subnormals();
    ++*(int *)calls;
    for (size_t i = 0; i < count; i++) {
        tasks[i] = (struct task){.run = run, .argument = argument, .index = i};
        REQUIRE(pthread_create(&tasks[i].thread, NULL, run_task, &tasks[i]) == 0);
    }
    for (size_t i = 0; i < count; i++)
        REQUIRE(pthread_join(tasks[i].thread, NULL) == 0);
}

int main(int count, char **words) {
    const struct kiln_descriptor *model = &model_kiln_descriptor;
    size_t threads = count == 2 ? strtoul(words[1], NULL, 10) : 0;
    REQUIRE(threads >= 1 && threads <= MAX_THREADS);
    void *input = malloc(tensor_size(model->inputs)), *output = malloc(tensor_size(model->outputs));
    read_tensor("model.input", input, tensor_size(model->inputs));
    const char *target = "none";
    int calls = 0;
    struct kiln_call call = {
        .size = sizeof call,
        .inputs = (const void *[]){input},
        .outputs = &output,
        .workspace = aligned_alloc(64, MODEL_WORKSPACE_SIZE +
                                           (threads - 1) * MODEL_WORKSPACE_SIZE_PER_THREAD),
        .threads = threads,
        .parallel_for = parallel_for,
        .pool = &calls,
        .target = &target,
    };
    int status = model->run(&call);
    require_subnormals();
    REQUIRE(status != KILN_RUN_OK || (calls > 0) == (threads > 1));
    write_tensor("model.output", output, tensor_size(model->outputs));
    puts(target);
    return status;
}
