/* client ADDRESS MODEL LIBRARY INPUT OUTPUT: compiles, analyzes and runs the example. */
#include <kiln_report.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct kiln_error error;

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s\n%s\n", #condition, error.message), exit(1)))

static void count_errors(void *count, enum kiln_severity severity, const char *text) {
    *(int *)count += severity == KILN_SEVERITY_ERROR && text[0];
}

static void meet_refusal(kiln_client *client, kiln_request *request) {
    static int errors;
    kiln_request_on_diagnostic(request, count_errors, &errors);
    CHECK(!kiln_check(client, request, &error) && error.status == KILN_REFUSED && errors > 0);
}

static void compile(kiln_client *client, const kiln_request *request) {
    char hash[KILN_HASH_SIZE];
    kiln_result *first, *second;
    CHECK(kiln_hash(client, request, hash, &error));
    CHECK(first = kiln_compile(client, request, "model.so", &error));
    CHECK(second = kiln_compile(client, request, "model.so", &error));
    CHECK(strcmp(kiln_result_graph_hash(first), hash) == 0);
    CHECK(strcmp(kiln_result_key(first), kiln_result_key(second)) == 0);
    CHECK(strcmp(kiln_result_cache(second), "hit") == 0 && !kiln_result_uploaded_bytes(second));
    CHECK(strcmp(kiln_result_file(first, 1), "model.h") == 0 && !kiln_result_file(first, 2));
    kiln_result_free(first);
    kiln_result_free(second);
}

static void analyze(kiln_client *client, const kiln_request *request) {
    kiln_report *report;
    const struct kiln_column *macs;
    char *text;
    CHECK(report = kiln_analyze(client, request, "cost", &error));
    CHECK(macs = kiln_report_find(report, "summary", "macs"));
    CHECK(macs->type == KILN_COLUMN_INTEGER && macs->count == 1 && macs->cells[0].is_set);
    CHECK(macs->cells[0].integer >= 8 * 4 * 4);
    CHECK((text = kiln_report_format(report, "csv", "nodes", &error)) && strstr(text, ",MatMul,"));
    kiln_text_free(text);
    kiln_report_free(report);
}

static void ask_daemon(kiln_client *client) {
    kiln_list *stats, *entries;
    CHECK(stats = kiln_stats(client, &error));
    CHECK(strcmp(kiln_list_name(stats, 0), "version") == 0 && kiln_list_text(stats, 0));
    CHECK(entries = kiln_cache_list(client, NULL, "artifact", &error));
    CHECK(kiln_list_row(entries, "entries", 0));
    kiln_list_free(stats);
    kiln_list_free(entries);
}

static void run(const char *input_path, const char *output_path) {
    kiln_artifact *artifact;
    kiln_session *session;
    struct kiln_array *input;
    CHECK(artifact = kiln_artifact_open("model.so", &error));
    CHECK(kiln_artifact_descriptor(artifact)->dimensions[0].max == 8);
    CHECK(session = kiln_session_open(artifact, 2, &error));
    CHECK(input = kiln_array_read(input_path, &error));
    struct kiln_array own = {input->type, input->rank, input->shape, input->data};
    CHECK(kiln_session_run(session, &own, 1, &error));
    CHECK(kiln_array_write(kiln_session_output(session, 0), NULL, KILN_FORMAT_NPY, output_path,
                           &error));
    kiln_array_free(input);
    kiln_session_close(session);
    kiln_artifact_close(artifact);
}

int main(int argc, char **argv) {
    kiln_client *client;
    kiln_request *request;
    CHECK(argc == 6 && (client = kiln_client_open(argv[1], &error)));
    CHECK(request = kiln_request_from_file(argv[2], &error));
    CHECK(kiln_request_add_library_file(request, argv[3], &error));
    meet_refusal(client, request);
    CHECK(kiln_request_add_option(request, "dim", "batch=1..8", &error));
    compile(client, request);
    analyze(client, request);
    ask_daemon(client);
    run(argv[4], argv[5]);
    kiln_request_free(request);
    kiln_client_close(client);
    return 0;
}
