/* libkiln: asks a kiln daemon to compile a model, and writes the artifact.
 *
 * Calls block. The library starts no thread, handles no signal and has no global state. A client
 * serves one thread at a time, except for kiln_client_cancel; calls only read a request, so several
 * threads may share one. Strings passed in are copied, and strings handed out belong to their
 * handle. Every close and free function accepts null.
 *
 * A function that can fail returns false or null, and then fills `error` unless that is null.
 *
 * A later version may add functions, values to an enum and names to a list. No struct here ever
 * changes. */
#ifndef KILN_H
#define KILN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The first five are also the exit statuses of the `kiln` command. */
enum kiln_status {
    KILN_OK = 0,
    KILN_REFUSED = 1,     /* the model, an input or the request is at fault */
    KILN_MISUSED = 2,     /* an argument is malformed, or a needed one is missing */
    KILN_UNAVAILABLE = 3, /* the daemon is unreachable or busy; trying again may help */
    KILN_FAILED = 4,      /* kiln, its toolchain, the memory or the disk failed */
    KILN_TIMED_OUT = 5,
    KILN_CANCELLED = 6
};

enum { KILN_MESSAGE_SIZE = 4096, KILN_HASH_SIZE = 65 };

struct kiln_error {
    enum kiln_status status;
    char message[KILN_MESSAGE_SIZE]; /* one or more lines, with no line end after the last */
};

const char *kiln_version(void);

/* ---- Clients ---- */

typedef struct kiln_client kiln_client;

/* `address` is HOST:PORT, unix:PATH or, for TLS, grpcs://HOST:PORT. The first call connects, and
 * later ones reuse that. The client starts with what the environment has in KILN_TOKEN,
 * KILN_TLS_CA, KILN_TLS_CERT, KILN_TLS_KEY and KILN_RETRY_SECONDS. */
kiln_client *kiln_client_open(const char *address, struct kiln_error *error);
void kiln_client_close(kiln_client *client);

/* The bearer token for later calls, or null for none. */
bool kiln_client_set_token(kiln_client *client, const char *token, struct kiln_error *error);

/* PEM files: the authorities to trust, or null for the system's; the client's own certificate, or
 * null for none; and its key, or null if that is in the same file. They are read on connecting. */
bool kiln_client_set_tls(kiln_client *client, const char *authorities, const char *certificate,
                         const char *key, struct kiln_error *error);

/* While the daemon says that it is busy, or if it goes away during a call over TCP, the call pauses
 * and starts again, until its pauses would add up to this. It then fails with KILN_UNAVAILABLE. The
 * default is a minute. */
void kiln_client_set_patience(kiln_client *client, uint64_t milliseconds);

/* Gives each later call a deadline, this long after its start. 0, the default, means none. */
void kiln_client_set_timeout(kiln_client *client, uint64_t milliseconds);

/* Ends the running call, or else the next one, with KILN_CANCELLED. The client stays usable.
 * Any thread, callback or signal handler may call this. */
void kiln_client_cancel(kiln_client *client);

/* ---- Requests ---- */

typedef struct kiln_request kiln_request;

/* A request for the model in a file, and for the external data that it names. */
kiln_request *kiln_request_from_file(const char *path, struct kiln_error *error);

/* The same for a model in memory, which is borrowed until the request is freed. External data is
 * looked for in `folder`, which may be null for a model that has none. */
kiln_request *kiln_request_from_memory(const void *model, size_t size, const char *folder,
                                       struct kiln_error *error);

/* A request without a model, for kiln_convert. */
kiln_request *kiln_request_new(struct kiln_error *error);
void kiln_request_free(kiln_request *request);

/* Adds a compile option, such as ("dim", "seq=1..512"). The daemon checks names and values. */
bool kiln_request_add_option(kiln_request *request, const char *name, const char *value,
                             struct kiln_error *error);

/* Makes a model's input a constant, with the value in a .npy or TensorProto file. */
bool kiln_request_bind_file(kiln_request *request, const char *input, const char *path,
                            struct kiln_error *error);

/* Adds a library of definitions, in text or binary form. Those added first are searched first. */
bool kiln_request_add_library_file(kiln_request *request, const char *path,
                                   struct kiln_error *error);

/* The same for a library in memory, which is borrowed until the request is freed. Diagnostics call
 * it `name`. */
bool kiln_request_add_library(kiln_request *request, const char *name, const void *library,
                              size_t size, struct kiln_error *error);

/* Hands matching operators to a built-in back end, such as "cmsis-nn", or to the one that a file
 * describes. `backend` is a path if it has a '/' or a '.', or if there is a file of that name. */
bool kiln_request_add_backend(kiln_request *request, const char *backend, struct kiln_error *error);

/* Makes kiln_compile refuse an artifact of any other compiler. `identity` is what
 * kiln_result_compiler gave, or only its part before the dash, which leaves the C toolchain free.
 */
bool kiln_request_pin_compiler(kiln_request *request, const char *identity,
                               struct kiln_error *error);

enum kiln_severity { KILN_SEVERITY_ERROR = 1, KILN_SEVERITY_WARNING = 2 };

/* Callbacks run on the calling thread, and their strings last until they return. Of the client's
 * functions they may call only kiln_client_cancel. `total` is 0 for a stage that doesn't count. */
typedef void kiln_progress_callback(void *user, const char *stage, uint64_t done, uint64_t total);
typedef void kiln_diagnostic_callback(void *user, enum kiln_severity severity, const char *text);
typedef void kiln_dump_callback(void *user, const char *stage, const char *text, size_t size);

void kiln_request_on_progress(kiln_request *request, kiln_progress_callback *callback, void *user);

/* When a call fails after the daemon has reported errors, its message repeats the first one. */
void kiln_request_on_diagnostic(kiln_request *request, kiln_diagnostic_callback *callback,
                                void *user);

/* Receives the program's text after each stage, in parts. This forces a compile. */
void kiln_request_on_dump(kiln_request *request, kiln_dump_callback *callback, void *user);

/* ---- Compiling ---- */

typedef struct kiln_result kiln_result;

/* Writes a binary to `output` with a header of the same stem beside it, or C source into the folder
 * `output`. Files are replaced only once all have arrived and match their digests, and one that is
 * already right is left alone. A back end's description adds STEM_regions.json, and a compile
 * without one removes that. */
kiln_result *kiln_compile(kiln_client *client, const kiln_request *request, const char *output,
                          struct kiln_error *error);
void kiln_result_free(kiln_result *result);

const char *kiln_result_key(const kiln_result *result);
const char *kiln_result_graph_hash(const kiln_result *result);

/* "hit", "miss", "joined" for a compile that was already running, or "shared" for the shared cache.
 * An answer of a later daemon that this library has no word for is "unknown". */
const char *kiln_result_cache(const kiln_result *result);

uint64_t kiln_result_uploaded_bytes(const kiln_result *result);
uint64_t kiln_result_downloaded_bytes(const kiln_result *result);
uint64_t kiln_result_kernels_compiled(const kiln_result *result);
uint64_t kiln_result_kernels_reused(const kiln_result *result);
uint64_t kiln_result_workspace_bytes(const kiln_result *result);
uint64_t kiln_result_weight_bytes(const kiln_result *result);

/* The identity of kiln's compiler and, after a dash, that of a binary's C toolchain. */
const char *kiln_result_compiler(const kiln_result *result);

/* How long the artifact took to make. For a hit, that was in an earlier call. */
uint64_t kiln_result_compile_milliseconds(const kiln_result *result);

/* The path of each of the artifact's files, and null past the last. */
const char *kiln_result_file(const kiln_result *result, size_t index);

/* Gives the graph hash in hexadecimal, and compiles nothing. */
bool kiln_hash(kiln_client *client, const kiln_request *request, char hash[KILN_HASH_SIZE],
               struct kiln_error *error);

/* Returns whether the model has no obstacle to compiling, and compiles nothing. Each obstacle goes
 * to the diagnostic callback as an error, and the status is then KILN_REFUSED. */
bool kiln_check(kiln_client *client, const kiln_request *request, struct kiln_error *error);

/* ---- Analyses ---- */

/* Tables of typed columns. kiln_report.h adds profiles to a report, and formats it. */
typedef struct kiln_report kiln_report;

enum kiln_column_type {
    KILN_COLUMN_INTEGER = 1,
    KILN_COLUMN_REAL = 2,
    KILN_COLUMN_TEXT = 3,
    KILN_COLUMN_TRUTH = 4
};

/* Unless it is empty, the column's type says which field holds it. A truth value is an integer. */
struct kiln_cell {
    bool is_set;
    int64_t integer;
    double real;
    const char *text; /* UTF-8 */
};

struct kiln_column {
    const char *table;
    const char *name;  /* unique in the table */
    const char *group; /* the analysis that it belongs to */
    const char *description;
    enum kiln_column_type type;
    size_t count;
    const struct kiln_cell *cells; /* one for each row */
};

/* Gives the views of the analyses, whose names are separated by commas, and always that of "graph".
 * They describe the artifact that kiln_compile would make of the request, but compile nothing. */
kiln_report *kiln_analyze(kiln_client *client, const kiln_request *request, const char *analyses,
                          struct kiln_error *error);

/* A report without columns. */
kiln_report *kiln_report_new(struct kiln_error *error);
void kiln_report_free(kiln_report *report);

/* Null past the last, or if there is none of that name. A column lasts until it is replaced. */
const struct kiln_column *kiln_report_column(const kiln_report *report, size_t index);
const struct kiln_column *kiln_report_find(const kiln_report *report, const char *table,
                                           const char *name);

/* Adds a copy of the column, in place of the one with the same table and name. */
bool kiln_report_put(kiln_report *report, const struct kiln_column *column,
                     struct kiln_error *error);

/* ---- Linking ---- */

/* The contents of one file. */
typedef struct kiln_document kiln_document;

/* An ONNX model with just the functions that it needs, from itself and the request's libraries. The
 * options are "exclude", any number of DOMAIN::NAME, and "standard", which is "0" or "1". */
kiln_document *kiln_link(kiln_client *client, const kiln_request *request,
                         struct kiln_error *error);

/* For the same request, where each operator's definition comes from: tab-separated text, with the
 * names of the columns on its first line. */
kiln_document *kiln_resolve(kiln_client *client, const kiln_request *request,
                            struct kiln_error *error);

/* The request's one library, in the option "form": "binary", the default, or "text". */
kiln_document *kiln_convert(kiln_client *client, const kiln_request *request,
                            struct kiln_error *error);

/* A null character follows the bytes, and isn't counted. */
const char *kiln_document_bytes(const kiln_document *document);
size_t kiln_document_size(const kiln_document *document);

/* The file appears whole or not at all. */
bool kiln_document_save(const kiln_document *document, const char *path, struct kiln_error *error);
void kiln_document_free(kiln_document *document);

/* ---- The daemon ---- */

/* Named values, each a text or a number, and tables whose rows are such lists. */
typedef struct kiln_list kiln_list;

/* The daemon's "version" as text, and then its counters. Its tables are "jobs" and
 * "recent_failures". */
kiln_list *kiln_stats(kiln_client *client, struct kiln_error *error);

/* The targets that the daemon compiles for, each with a description. */
kiln_list *kiln_targets(kiln_client *client, struct kiln_error *error);

size_t kiln_list_count(const kiln_list *list);
const char *kiln_list_name(const kiln_list *list, size_t index);
const char *kiln_list_text(const kiln_list *list, size_t index); /* null for a number */
uint64_t kiln_list_number(const kiln_list *list, size_t index);
/* Null past the last. The row belongs to the list. */
const kiln_list *kiln_list_row(const kiln_list *list, const char *table, size_t index);
void kiln_list_free(kiln_list *list);

/* Asks the daemon to finish its work and exit, and waits until it has hung up. */
bool kiln_stop(kiln_client *client, struct kiln_error *error);

/* ---- The cache ----
 *
 * `space` is a namespace, or null for all that the caller may see. `kind` is "artifact", "kernel"
 * or "graph-hash", or null for all. Except for the first, each gives the numbers "entries",
 * "bytes", "damaged_entries" and "damaged_databases". */

/* The table "entries", with "key", "namespace", "kind", "bytes" and "last_used" in Unix time. */
kiln_list *kiln_cache_list(kiln_client *client, const char *space, const char *kind,
                           struct kiln_error *error);

/* Reads every entry, and drops the damaged ones. Finding damage is not a failure. */
kiln_list *kiln_cache_verify(kiln_client *client, const char *space, const char *kind,
                             struct kiln_error *error);

/* Removes what has been unused for that long, and then the least recently used until that much is
 * left. UINT64_MAX leaves out either bound. */
kiln_list *kiln_cache_prune(kiln_client *client, const char *space, const char *kind,
                            uint64_t unused_seconds, uint64_t kept_bytes, struct kiln_error *error);
kiln_list *kiln_cache_clear(kiln_client *client, const char *space, const char *kind,
                            struct kiln_error *error);

/* Writes a database that can stand in for the daemon's cache.db. Only its owner can read it. */
kiln_list *kiln_cache_backup(kiln_client *client, const char *space, const char *kind,
                             const char *path, struct kiln_error *error);

#ifdef __cplusplus
}
#endif

#endif
