// A user of the three libraries, valid as C and as C++, that prints what happens to it.
//
// usage: libkiln_user SCENARIO ADDRESS MODEL OUTPUT
#define _POSIX_C_SOURCE 200809L
#include <kiln.h>
#include <kiln_loader.h>
#include <kiln_report.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Names that libkiln also has inside, which must not clash.
int pb_decode(void);
int digest_of(void);

int pb_decode(void) {
    abort();
}

int digest_of(void) {
    abort();
}

static kiln_client *client;
static const char *model_path, *output_path;
static struct kiln_error error;

static void require(bool condition) {
    if (!condition) {
        printf("failed %d %s\n", (int)error.status, error.message);
        exit(1);
    }
}

static void print_progress(void *user, const char *stage, uint64_t done, uint64_t total) {
    fprintf((FILE *)user, "progress %s %llu %llu\n", stage, (unsigned long long)done,
            (unsigned long long)total);
}

static void print_diagnostic(void *user, enum kiln_severity severity, const char *text) {
    fprintf((FILE *)user, "diagnostic %d %s\n", (int)severity, text);
}

static void compile(const kiln_request *request) {
    kiln_result *result = kiln_compile(client, request, output_path, &error);
    if (result)
        printf("result %s %llu %s\n", kiln_result_cache(result),
               (unsigned long long)kiln_result_uploaded_bytes(result), kiln_result_file(result, 1));
    else
        printf("error %d %s\n", (int)error.status, error.message);
    kiln_result_free(result);
    fflush(stdout);
}

static void with_callbacks(kiln_request *request) {
    kiln_request_on_progress(request, print_progress, stdout);
    kiln_request_on_diagnostic(request, print_diagnostic, stdout);
    compile(request);
}

static void from_memory_too(kiln_request *request) {
    static char model[1 << 16];
    FILE *file = fopen(model_path, "rb");
    require(file != NULL);
    size_t size = fread(model, 1, sizeof model, file);
    fclose(file);
    kiln_request *in_memory = kiln_request_from_memory(model, size, NULL, &error);
    require(in_memory != NULL);
    compile(in_memory);
    compile(request);
    kiln_request_free(in_memory);
}

static void observe_twice(kiln_request *request) {
    kiln_report *report = kiln_analyze(client, request, "steps", &error);
    require(report && kiln_request_add_option(request, "probe", "values", &error));
    compile(request);
    kiln_artifact *artifact = kiln_artifact_open(output_path, &error);
    kiln_session *session = artifact ? kiln_session_open(artifact, 1, &error) : NULL;
    require(session != NULL);
    float samples[2][4] = {{-1, 2, 0, 1}, {-3, 1, 0, 1}};
    size_t shape[] = {4};
    for (size_t i = 0; i < 2; i++) {
        struct kiln_array input = {1, 1, shape, samples[i]};
        require(kiln_profile_values(report, session, &input, 1, &error));
        require(!kiln_profile_steps(report, session, &input, 1, 1, 0, &error));
    }
    char *text = kiln_report_format(report, "csv", NULL, &error);
    require(text != NULL);
    printf("%s\n%s", error.message, text);
    kiln_text_free(text);
    kiln_session_close(session);
    kiln_artifact_close(artifact);
    kiln_report_free(report);
}

static void with_nothing_to_ask(kiln_request *request) {
    kiln_request *empty = kiln_request_new(&error);
    require(empty && !kiln_convert(client, empty, &error));
    printf("error %d %s\n", (int)error.status, error.message);
    kiln_request_free(empty);
    kiln_report *report = kiln_analyze(client, request, NULL, &error);
    require(report != NULL);
    puts(kiln_report_find(report, "nodes", "op")->cells[0].text);
    kiln_report_free(report);
}

static void with_deadline(kiln_request *request) {
    kiln_client_set_timeout(client, 200);
    compile(request);
}

static void *cancel_on_input(void *unused) {
    getchar();
    kiln_client_cancel(client);
    return unused;
}

static void cancelled_by_a_thread(kiln_request *request) {
    pthread_t thread;
    require(pthread_create(&thread, NULL, cancel_on_input, NULL) == 0);
    compile(request);
    pthread_join(thread, NULL);
    compile(request);
}

static void once_for_each_line(kiln_request *request) {
    while (getchar() != EOF)
        compile(request);
}

static void print_first_output(const kiln_artifact *artifact) {
    float values[] = {-1, 2, -3, 4};
    size_t shape[] = {4};
    struct kiln_array input = {1, 1, shape, values};
    kiln_session *session = kiln_session_open(artifact, 1, &error);
    require(session && kiln_session_run(session, &input, 1, &error));
    const float *output = (const float *)kiln_session_output(session, 0)->data;
    printf("output %g %g %g %g\n", output[0], output[1], output[2], output[3]);
    kiln_session_close(session);
}

static void compile_and_run(kiln_request *request) {
    compile(request);
    kiln_artifact *artifact = kiln_artifact_open(output_path, &error);
    require(artifact != NULL);
    print_first_output(artifact);
    kiln_artifact_close(artifact);
}

// The output is opened, replaced by the file in the model's place, and opened again.
static void reopen(kiln_request *request) {
    (void)request;
    kiln_artifact *old = kiln_artifact_open(output_path, &error);
    require(old && rename(model_path, output_path) == 0);
    kiln_artifact *replaced = kiln_artifact_open(output_path, &error);
    require(replaced != NULL);
    printf("%s %s\n", kiln_type_name(kiln_artifact_descriptor(old)->inputs[0].type),
           kiln_type_name(kiln_artifact_descriptor(replaced)->inputs[0].type));
    kiln_artifact_close(old);
    kiln_artifact_close(replaced);
}

static const struct {
    const char *name;
    void (*play)(kiln_request *request);
} scenarios[] = {
    {"observe", observe_twice},        {"callbacks", with_callbacks},
    {"memory", from_memory_too},       {"deadline", with_deadline},
    {"cancel", cancelled_by_a_thread}, {"lines", once_for_each_line},
    {"run", compile_and_run},          {"reopen", reopen},
    {"nothing", with_nothing_to_ask},
};

int main(int argc, char **argv) {
    require(argc == 5);
    model_path = argv[3];
    output_path = argv[4];
    client = kiln_client_open(argv[2], &error);
    kiln_request *request = kiln_request_from_file(model_path, &error);
    require(client && request);
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++)
        if (strcmp(scenarios[i].name, argv[1]) == 0)
            scenarios[i].play(request);
    kiln_request_free(request);
    kiln_client_close(client);
    return 0;
}
