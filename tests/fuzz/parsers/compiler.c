// Compiles a request to C: any format of model, with its libraries, description, tensors and
// options.
//
// The input is the model, and then parts that each start with "\n%%" and a letter: L for a library,
// B for a back end, X for the value of the input `x`, and O for an option as NAME=VALUE. With an
// option `task`, it is link, resolve, convert or those analyses instead.
#include "server/compiler/compiler.h"

#include "client/lib/external_data.h"
#include "server/base/failure.h"
#include "tests/fuzz/parsers/target.h"

// A daemon has limits too, on memory and on time, which it checks just as often.
enum { MAX_PARTS = 8, MEMORY_LIMIT = 64 << 20, MAX_CANCEL_CHECKS = 20000, MARK_SIZE = 4 };

struct request {
    struct compiler_file files[MAX_PARTS];
    struct compiler_option options[MAX_PARTS];
    size_t file_count, option_count;
    struct compiler_option task;
    size_t errors, cancel_checks;
};

static void report(void *user, enum compiler_severity severity, const char *text) {
    size_t length = strlen(text);
    require(length > 0 && valid_text_length(text, length) == length, "a message isn't UTF-8");

    if (getenv("KILN_FUZZ_MESSAGES"))
        fprintf(stderr, "%s\n", text);
    ((struct request *)user)->errors += severity == COMPILER_ERROR;
}

static bool cancelled(void *user) {
    return ++((struct request *)user)->cancel_checks > MAX_CANCEL_CHECKS;
}

static void add_option(struct request *request, const uint8_t *bytes, size_t size) {
    char *name = strndup((const char *)bytes, valid_text_length(bytes, size));
    require(name != NULL, "the fuzzer is out of memory");
    char *value = name + strcspn(name, "=");
    if (*value)
        *value++ = '\0';
    bool is_task = strcmp(name, "task") == 0 && !request->task.name;
    *(is_task ? &request->task : &request->options[request->option_count++]) =
        (struct compiler_option){name, value};
}

static void add_part(struct request *request, char letter, const uint8_t *bytes, size_t size) {
    if (letter == 'O') {
        add_option(request, bytes, size);
        return;
    }
    enum compiler_role role = request->file_count == 0 ? COMPILER_MODEL
                              : letter == 'B'          ? COMPILER_BACKEND
                              : letter == 'X'          ? COMPILER_BOUND_INPUT
                                                       : COMPILER_LIBRARY;
    request->files[request->file_count++] =
        (struct compiler_file){role, "x", exact_copy(bytes, size), size};
}

static void split(struct request *request, const uint8_t *bytes, size_t size) {
    char letter = 'M';
    for (size_t parts = 1;; parts++) {
        const uint8_t *mark =
            size > 0 && parts < MAX_PARTS ? memmem(bytes, size - 1, "\n%%", 3) : NULL;
        add_part(request, letter, bytes, mark ? (size_t)(mark - bytes) : size);
        if (!mark)
            return;
        letter = (char)mark[MARK_SIZE - 1];
        size -= (size_t)(mark + MARK_SIZE - bytes);
        bytes = mark + MARK_SIZE;
    }
}

static enum compiler_status perform(struct compilation *compilation,
                                    const struct request *request) {
    static const char *const documents[] = {[COMPILER_LINKED_MODEL] = "link",
                                            [COMPILER_RESOLUTION] = "resolve",
                                            [COMPILER_CONVERTED_LIBRARY] = "convert"};
    const char *task = request->task.value;
    for (size_t i = 0; task && i < sizeof documents / sizeof *documents; i++) {
        size_t first = i == COMPILER_CONVERTED_LIBRARY && request->file_count > 1;
        if (strcmp(task, documents[i]) == 0)
            return compiler_write(compilation, (enum compiler_document)i, request->options,
                                  request->option_count, request->files + first,
                                  request->file_count - first, &(const uint8_t *){0}, &(size_t){0});
    }
    struct digest hash;
    enum compiler_status status = compiler_configure(
        compilation, request->options, request->option_count, &(struct compiler_settings){0});
    if (status == COMPILER_OK && task)
        return compiler_analyze(compilation, request->files, request->file_count, task,
                                &(struct compiler_report){0});
    if (status == COMPILER_OK)
        status = compiler_load(compilation, request->files, request->file_count, &hash);
    return status == COMPILER_OK
               ? compiler_generate(compilation, &hash, &(struct compiler_product){0})
               : status;
}

// The client reads each model too.
static void find_external_data(const struct compiler_file *model) {
    struct locations locations;
    external_data_find(model->bytes, model->size, &locations, NULL);
    for (size_t i = 0; i < locations.count; i++)
        external_data_check_location(locations.items[i]);
    free(locations.items);
}

bool fuzz_input(const uint8_t *bytes, size_t size) {
    struct request request = {0};
    split(&request, bytes, size);
    find_external_data(&request.files[0]);
    struct compilation *compilation = compiler_open(&(struct compiler_host){
        .user = &request, .memory_limit = MEMORY_LIMIT, .report = report, .cancelled = cancelled});
    enum compiler_status status = perform(compilation, &request);
    require(status != COMPILER_FAILED, "a defect in kiln, which KILN_FUZZ_MESSAGES=1 shows");
    require(status == COMPILER_CANCELLED || (status == COMPILER_OK) == (request.errors == 0),
            "the status and the messages disagree");
    compiler_close(compilation);
    for (size_t i = 0; i < request.file_count; i++)
        free((void *)request.files[i].bytes);
    for (size_t i = 0; i < request.option_count; i++)
        free((void *)request.options[i].name);
    free((void *)request.task.name);
    return status == COMPILER_OK;
}
