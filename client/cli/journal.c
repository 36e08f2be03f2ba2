// Writes a compile's result as one line of JSON.
#include "client/cli/journal.h"

#include "client/base/error.h"
#include "client/base/json.h"
#include "client/cli/console.h"
#include "proto/environment.h"

#include <sys/file.h>

void journal_print(const kiln_result *result, uint64_t milliseconds, FILE *stream) {
    struct json json = {.stream = stream};
    json_open(&json, NULL, '{');
    json_text(&json, "key", kiln_result_key(result));
    json_text(&json, "graph_hash", kiln_result_graph_hash(result));
    json_text(&json, "compiler", kiln_result_compiler(result));
    json_text(&json, "cache", kiln_result_cache(result));
    json_count(&json, "elapsed_ms", milliseconds);
    json_count(&json, "compile_ms", kiln_result_compile_milliseconds(result));
    json_count(&json, "uploaded_bytes", kiln_result_uploaded_bytes(result));
    json_count(&json, "downloaded_bytes", kiln_result_downloaded_bytes(result));
    json_count(&json, "kernels_compiled", kiln_result_kernels_compiled(result));
    json_count(&json, "kernels_reused", kiln_result_kernels_reused(result));
    json_count(&json, "workspace_bytes", kiln_result_workspace_bytes(result));
    json_count(&json, "weight_bytes", kiln_result_weight_bytes(result));
    json_open(&json, "files", '[');
    for (size_t i = 0; kiln_result_file(result, i); i++)
        json_text(&json, NULL, kiln_result_file(result, i));
    json_close(&json, ']');
    json_close(&json, '}');
}

void journal_append(const kiln_result *result, uint64_t milliseconds) {
    const char *path = environment_value("KILN_JOURNAL", NULL);
    if (!path)
        return;
    FILE *file = fopen(path, "ae");
    if (file) {
        flock(fileno(file), LOCK_EX); // a long line takes several writes
        journal_print(result, milliseconds, file);
    }
    if (file && fclose(file) == 0)
        return;
    struct kiln_error error;
    error_set_errno(&error, KILN_FAILED, "append to the journal", path);
    console_print_diagnostic(KILN_SEVERITY_WARNING, error.message);
}
