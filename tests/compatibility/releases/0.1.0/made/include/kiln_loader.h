/* libkiln-loader: opens a shared object that kiln compiled, runs it, and reads and writes tensor
 * files. It needs no daemon, and takes only its error type from kiln.h.
 *
 * Any number of threads may share an artifact or read an array. A session serves one thread at a
 * time. Every close and free function accepts null. A function that can fail returns false or null,
 * and then fills `error` unless that is null. */
#ifndef KILN_LOADER_H
#define KILN_LOADER_H

#include <kiln.h>
#include <kiln_artifact.h>
#include <kiln_driver.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Arrays ---- */

/* A dense, row-major tensor. bool is one byte; float16, bfloat16 and float8 are their bits; a 4-bit
 * or 2-bit element takes a byte, sign-extended if it is a signed integer. The caller may fill one
 * in over its own memory, so the struct never changes. */
struct kiln_array {
    int32_t type; /* ONNX's TensorProto.DataType */
    size_t rank;
    const size_t *shape;
    void *data;
};

enum kiln_format { KILN_FORMAT_NPY = 0, KILN_FORMAT_PB = 1 };

/* ONNX's name in lower case, such as "float", or null for a type that is not a number. */
const char *kiln_type_name(int32_t type);

/* An array of zeros. */
struct kiln_array *kiln_array_new(int32_t type, size_t rank, const size_t *shape,
                                  struct kiln_error *error);

/* Reads a .npy or TensorProto file, told apart by their contents. */
struct kiln_array *kiln_array_read(const char *path, struct kiln_error *error);

/* For arrays from kiln_array_new and kiln_array_read. */
void kiln_array_free(struct kiln_array *array);

size_t kiln_array_count(const struct kiln_array *array);

bool kiln_format_holds(enum kiln_format format, int32_t type);

/* Replaces `path` whole or not at all. Only a TensorProto stores `name`, which may be null. */
bool kiln_array_write(const struct kiln_array *array, const char *name, enum kiln_format format,
                      const char *path, struct kiln_error *error);

/* ---- Artifacts ---- */

typedef struct kiln_artifact kiln_artifact;

/* Refuses a file that is not an artifact, or that this machine can't run. Opening one trusts it as
 * much as linking it would. */
kiln_artifact *kiln_artifact_open(const char *path, struct kiln_error *error);

/* Close an artifact's sessions first. */
void kiln_artifact_close(kiln_artifact *artifact);
const struct kiln_descriptor *kiln_artifact_descriptor(const kiln_artifact *artifact);

/* ---- Threads ---- */

enum { KILN_MAX_THREADS = 1024 };

/* Threads that wait for work: spinning for a millisecond after the last, and then asleep. */
typedef struct kiln_pool kiln_pool;

/* `threads` counts the caller, which works too; 0 means 1. */
kiln_pool *kiln_pool_open(size_t threads, struct kiln_error *error);
void kiln_pool_close(kiln_pool *pool);

/* Takes a kiln_pool. Any threads may call it: one that finds the pool busy does its tasks alone. */
kiln_parallel_for kiln_pool_parallel_for;

/* ---- Sessions ---- */

/* The workspace and the outputs for one run at a time. */
typedef struct kiln_session kiln_session;

/* `threads` is the most that a run may use; 0 means 1. The session has a pool of its own. */
kiln_session *kiln_session_open(const kiln_artifact *artifact, size_t threads,
                                struct kiln_error *error);

/* The same on the caller's threads, such as a kiln_pool for many sessions, which outlives them. */
kiln_session *kiln_session_open_on(const kiln_artifact *artifact, size_t threads,
                                   kiln_parallel_for *parallel_for, void *pool,
                                   struct kiln_error *error);
void kiln_session_close(kiln_session *session);

/* Passes the probe, which stays the caller's, to each later run. Null ends that. */
void kiln_session_set_probe(kiln_session *session, const struct kiln_probe *probe);

/* Gives the artifact's regions a driver, which stays the caller's and outlives the session. */
bool kiln_session_set_driver(kiln_session *session, const struct kiln_driver *driver,
                             struct kiln_error *error);

/* The same from a shared object with a kiln_driver_open, which the session closes with itself. */
bool kiln_session_load_driver(kiln_session *session, const char *path, struct kiln_error *error);

/* Checks the inputs, which come in the descriptor's order, takes the free dimensions from their
 * shapes, and runs. It allocates nothing. An input must not be this session's own output. */
bool kiln_session_run(kiln_session *session, const struct kiln_array *inputs, size_t count,
                      struct kiln_error *error);

/* The same, with the outputs in the caller's memory. The caller sets each one's `data`, with room
 * for the shape that the inputs give it, or for `max_shape` if it has a computed axis. The run sets
 * the other fields, and the shapes last until the next. */
bool kiln_session_run_into(kiln_session *session, const struct kiln_array *inputs, size_t count,
                           struct kiln_array *outputs, struct kiln_error *error);

/* An output of kiln_session_run, valid until the next run. Null past the last, or on failure. */
const struct kiln_array *kiln_session_output(const kiln_session *session, size_t index);

/* Which of the artifact's targets the runs use. Until the first run, it names them all. */
const char *kiln_session_target(const kiln_session *session);

#ifdef __cplusplus
}
#endif

#endif
