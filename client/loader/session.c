// Holds the memory that a run needs, and calls the descriptor's entry point.
#include "client/base/error.h"
#include "client/loader/driver.h"
#include "client/loader/signature.h"

#include <stdlib.h>

enum { WORKSPACE_ALIGNMENT = 64 };

struct kiln_session {
    const kiln_artifact *artifact;
    const struct kiln_descriptor *descriptor;
    size_t threads;
    kiln_parallel_for *parallel_for;
    void *pool;
    kiln_pool *own_pool;
    struct attached_driver attached;
    const struct kiln_probe *probe;
    void *workspace;
    size_t *dimensions;
    const void **input_data;
    struct kiln_array **outputs; // allocated at their largest; a run rewrites their shapes
    void **output_data;
    size_t **output_shapes;
    const char *target;
    bool has_outputs;
};

static bool allocate_tables(kiln_session *session, struct kiln_error *error) {
    const struct kiln_descriptor *descriptor = session->descriptor;
    // One spare entry each, as calloc may return null for none.
    session->dimensions = calloc(descriptor->dimension_count + 1, sizeof(size_t));
    session->input_data = calloc(descriptor->input_count + 1, sizeof(void *));
    session->outputs = calloc(descriptor->output_count + 1, sizeof(struct kiln_array *));
    session->output_data = calloc(descriptor->output_count + 1, sizeof(void *));
    session->output_shapes = calloc(descriptor->output_count + 1, sizeof(size_t *));
    return (session->dimensions && session->input_data && session->outputs &&
            session->output_data && session->output_shapes) ||
           fail_memory(error);
}

static bool allocate_outputs(kiln_session *session, struct kiln_error *error) {
    for (size_t i = 0; i < session->descriptor->output_count; i++) {
        const struct kiln_tensor *tensor = &session->descriptor->outputs[i];
        struct kiln_array *array =
            kiln_array_new(tensor->type, tensor->rank, tensor->max_shape, error);
        if (!array)
            return false;
        session->outputs[i] = array;
        session->output_shapes[i] = (size_t *)array->shape;
    }
    return true;
}

static bool allocate_workspace(kiln_session *session, struct kiln_error *error) {
    const struct kiln_descriptor *descriptor = session->descriptor;
    size_t size;
    if (__builtin_mul_overflow(session->threads - 1, descriptor->workspace_size_per_thread,
                               &size) ||
        __builtin_add_overflow(size, descriptor->workspace_size, &size))
        return fail(error, KILN_REFUSED, "%zu threads are too many", session->threads);
    if (posix_memalign(&session->workspace, WORKSPACE_ALIGNMENT, size ? size : 1) != 0)
        return fail(error, KILN_FAILED, "out of memory for a workspace of %zu bytes", size);
    return true;
}

kiln_session *kiln_session_open_on(const kiln_artifact *artifact, size_t threads,
                                   kiln_parallel_for *parallel_for, void *pool,
                                   struct kiln_error *error) {
    kiln_session *session = calloc(1, sizeof *session);
    if (!session) {
        fail_memory(error);
        return NULL;
    }
    session->artifact = artifact;
    session->descriptor = kiln_artifact_descriptor(artifact);
    session->target = session->descriptor->target;
    session->threads = threads ? threads : 1;
    session->parallel_for = parallel_for;
    session->pool = pool;
    if (allocate_tables(session, error) && allocate_outputs(session, error) &&
        allocate_workspace(session, error))
        return session;
    kiln_session_close(session);
    return NULL;
}

kiln_session *kiln_session_open(const kiln_artifact *artifact, size_t threads,
                                struct kiln_error *error) {
    kiln_pool *pool = kiln_pool_open(threads, error);
    kiln_session *session =
        pool ? kiln_session_open_on(artifact, threads, kiln_pool_parallel_for, pool, error) : NULL;
    if (session)
        session->own_pool = pool;
    else
        kiln_pool_close(pool);
    return session;
}

void kiln_session_close(kiln_session *session) {
    if (!session)
        return;
    kiln_pool_close(session->own_pool);
    driver_release(&session->attached);
    for (size_t i = 0; session->outputs && i < session->descriptor->output_count; i++)
        kiln_array_free(session->outputs[i]);
    free(session->workspace);
    free(session->dimensions);
    free(session->input_data);
    free(session->outputs);
    free(session->output_data);
    free(session->output_shapes);
    free(session);
}

void kiln_session_set_probe(kiln_session *session, const struct kiln_probe *probe) {
    session->probe = probe;
}

bool kiln_session_set_driver(kiln_session *session, const struct kiln_driver *driver,
                             struct kiln_error *error) {
    return driver_attach(&session->attached, session->artifact, driver, error);
}

bool kiln_session_load_driver(kiln_session *session, const char *path, struct kiln_error *error) {
    return driver_load(&session->attached, session->artifact, path, error);
}

// The run has only to report the axes that it computes.
static void predict_output_shapes(kiln_session *session) {
    for (size_t i = 0; i < session->descriptor->output_count; i++) {
        const struct kiln_tensor *tensor = &session->descriptor->outputs[i];
        for (size_t axis = 0; axis < tensor->rank; axis++)
            session->output_shapes[i][axis] = tensor->axes[axis] >= 0
                                                  ? session->dimensions[tensor->axes[axis]]
                                                  : tensor->max_shape[axis];
    }
}

static bool check_output_shapes(const kiln_session *session, struct kiln_error *error) {
    for (size_t i = 0; i < session->descriptor->output_count; i++) {
        const struct kiln_tensor *tensor = &session->descriptor->outputs[i];
        for (size_t axis = 0; axis < tensor->rank; axis++)
            if (session->output_shapes[i][axis] > tensor->max_shape[axis])
                return fail(error, KILN_FAILED,
                            "the artifact gave output '%s' a size past its bound", tensor->name);
    }
    return true;
}

static bool check_run_code(const kiln_session *session, int code, struct kiln_error *error) {
    switch (code) {
    case KILN_RUN_OK: return true;
    case KILN_RUN_BAD_ARGUMENT:
        return fail(error, KILN_MISUSED, "the run failed: a tensor's pointer is null");
    case KILN_RUN_BAD_DIMENSION:
        return fail(error, KILN_REFUSED,
                    "the run failed: the model can't take inputs of these sizes\n"
                    "  values can cause this too: a length, a position in a sequence, or the "
                    "condition of a branch that the compile warned of");
    case KILN_RUN_UNSUPPORTED_CPU:
        return fail(error, KILN_REFUSED,
                    "the run failed: this CPU lacks instructions that it needs");
    case KILN_RUN_BAD_INDEX:
        return fail(error, KILN_REFUSED, "the run failed: an index in the data is out of range");
    case KILN_RUN_NO_DRIVER:
    case KILN_RUN_DRIVER_FAILED:
        return driver_explain(&session->attached, session->descriptor, error);
    default:
        return fail(error, KILN_REFUSED, "the run failed with the artifact's error code %d", code);
    }
}

static bool run(kiln_session *session, const struct kiln_array *inputs, size_t count,
                struct kiln_error *error) {
    session->has_outputs = false;
    if (!signature_match(session->descriptor, inputs, count, session->dimensions, error))
        return false;
    for (size_t i = 0; i < count; i++)
        session->input_data[i] = inputs[i].data;
    predict_output_shapes(session);
    struct kiln_call call = {
        .size = sizeof call,
        .inputs = session->input_data,
        .outputs = session->output_data,
        .workspace = session->workspace,
        .dimensions = session->dimensions,
        .output_shapes = session->output_shapes,
        .threads = session->threads,
        .parallel_for = session->parallel_for,
        .pool = session->pool,
        .driver = session->attached.driver,
        .probe = session->probe,
        .target = &session->target,
    };
    return check_run_code(session, session->descriptor->run(&call), error) &&
           check_output_shapes(session, error);
}

bool kiln_session_run(kiln_session *session, const struct kiln_array *inputs, size_t count,
                      struct kiln_error *error) {
    for (size_t i = 0; i < session->descriptor->output_count; i++)
        session->output_data[i] = session->outputs[i]->data;
    session->has_outputs = run(session, inputs, count, error);
    return session->has_outputs;
}

bool kiln_session_run_into(kiln_session *session, const struct kiln_array *inputs, size_t count,
                           struct kiln_array *outputs, struct kiln_error *error) {
    for (size_t i = 0; i < session->descriptor->output_count; i++) {
        session->output_data[i] = outputs[i].data;
        outputs[i] = *session->outputs[i];
        outputs[i].data = session->output_data[i];
    }
    return run(session, inputs, count, error);
}

const struct kiln_array *kiln_session_output(const kiln_session *session, size_t index) {
    bool exists = session->has_outputs && index < session->descriptor->output_count;
    return exists ? session->outputs[index] : NULL;
}

const char *kiln_session_target(const kiln_session *session) {
    return session->target;
}
