// Turns the flags that say how to compile a model into a request's options and files.
#include "client/cli/model_options.h"

#include "client/base/error.h"
#include "client/base/path.h"
#include "client/lib/request.h"

#include <stdlib.h>
#include <string.h>

enum { TARGET, DIM, SHAPE, BIND, BACKEND, ROUNDING, SUBNORMALS };

#define LIBRARY_FLAG                                                               \
    {                                                                              \
        .name = "lib", .value = "FILE", .is_list = true,                           \
        .help = "a library of operators; repeats, and the first is searched first" \
    }

const struct flag library_flags[] = {LIBRARY_FLAG, {0}};

const struct flag model_flags[] = {
    [TARGET] = {.name = "target",
                .value = "TARGET,...",
                .help = "see 'kiln targets'; default native, or generic for C source"},
    [DIM] = {.name = "dim",
             .value = "NAME=SIZE",
             .help = "fix a dimension (seq=128), or bound it (seq=1..512); repeats"},
    [SHAPE] = {.name = "shape",
               .value = "NAME=SHAPE",
               .help = "the same for one input, as in x=1..8x3x48x192; repeats"},
    [BIND] = {.name = "bind",
              .value = "NAME=VALUE",
              .help = "make an input a constant: numbers, or a .npy or .pb file; repeats"},
    [BACKEND] = {.name = "backend",
                 .value = "NAME|FILE",
                 .help = "hand operators to cmsis-nn, or to the back end that a file describes"},
    [ROUNDING] = {.name = "rounding",
                  .value = "onnx|tflite",
                  .help = "the arithmetic of int8 operators; default that of the model's format"},
    [SUBNORMALS] = {.name = "subnormals",
                    .value = "keep|flush",
                    .help =
                        "whether a run takes subnormal floats as zero, for speed; default keep"},
    LIBRARY_FLAG,
    {0},
};

// Returns what follows SIZE or MIN..MAX, or null.
static const char *skip_extent(const char *text) {
    size_t size;
    const char *end = parse_count(text, &size);
    return end && strncmp(end, "..", 2) == 0 ? parse_count(end + 2, &size) : end;
}

// A name may hold any character, so the sizes start after the last '='.
static bool has_extents(const char *text, bool several) {
    const char *equals = strrchr(text, '=');
    if (!equals || equals == text)
        return false;
    const char *end = skip_extent(equals + 1);
    while (several && end && *end == 'x')
        end = skip_extent(end + 1);
    return end && *end == '\0';
}

static bool check_syntax(const struct given_flag *given, struct kiln_error *error) {
    const char *text = given->value, *equals = strchr(text, '='), *examples = NULL;
    if (given->flag == &model_flags[DIM] && !has_extents(text, false))
        examples = "seq=128 or seq=1..512";
    if (given->flag == &model_flags[SHAPE] && !has_extents(text, true))
        examples = "x=1x3x48x192 or x=1..8x3x48x192";
    if (given->flag == &model_flags[BIND] && (!equals || equals == text || equals[1] == '\0'))
        examples = "sr=16000, axes=0,2 or mask=mask.npy";
    return !examples || fail(error, KILN_MISUSED, "--%s needs %s, such as %s, not '%s'",
                             given->flag->name, given->flag->value, examples, text);
}

// Returns what follows a number or a truth value, or `text` if there is neither.
static const char *skip_element(const char *text) {
    if (strncmp(text, "true", 4) == 0 || strncmp(text, "false", 5) == 0)
        return strchr(text, 'e') + 1;
    char *end;
    strtod(text, &end);
    return end;
}

static bool is_number_list(const char *text) {
    for (const char *end;; text = end + 1) {
        end = skip_element(text);
        if (end == text || *end != ',')
            return end != text && *end == '\0';
    }
}

static bool add_binding(kiln_request *request, const char *text, struct kiln_error *error) {
    size_t length = strcspn(text, "=");
    const char *value = text + length + 1;
    if (is_number_list(value))
        return kiln_request_add_option(request, "bind", text, error);
    char *input = strndup(text, length);
    bool added = input ? kiln_request_bind_file(request, input, value, error) : fail_memory(error);
    free(input);
    if (!added && error->status == KILN_REFUSED)
        error_append(error, "\n  --bind takes a tensor file, or values such as 16000, 0,2 or true");
    return added;
}

static bool add_options(kiln_request *request, const struct arguments *arguments,
                        struct kiln_error *error) {
    static const char *const plain[] = {"emit", "target", "rounding", "subnormals"};
    const char *backend = arguments_value(arguments, "backend");
    bool added = !backend || kiln_request_add_backend(request, backend, error);
    for (size_t i = 0; added && i < sizeof plain / sizeof *plain; i++) {
        const char *value = arguments_value(arguments, plain[i]);
        added = !value || kiln_request_add_option(request, plain[i], value, error);
    }
    for (size_t i = 0; added && i < arguments->flag_count; i++) {
        const struct given_flag *given = &arguments->flags[i];
        if (given->flag == &model_flags[BIND])
            added = add_binding(request, given->value, error);
        else if (strcmp(given->flag->name, "lib") == 0)
            added = kiln_request_add_library_file(request, given->value, error);
        else if (given->flag == &model_flags[DIM] || given->flag == &model_flags[SHAPE])
            added = kiln_request_add_option(request, given->flag->name, given->value, error);
    }
    return added;
}

bool check_output(const struct arguments *arguments, const kiln_request *request,
                  struct kiln_error *error) {
    const char *output = arguments_value(arguments, "output");
    bool is_safe = !output || request_check_output(request, "output", output, error);
    for (size_t i = 1; output && is_safe && i < arguments->operand_count; i++) {
        const char *tensor = arguments->operands[i], *equals = strchr(tensor, '=');
        is_safe = path_check_distinct("output", output, tensor, error) &&
                  (!equals || path_check_distinct("output", output, equals + 1, error));
    }
    return is_safe;
}

static bool check_emit(const char *emit, struct kiln_error *error) {
    return !emit || strcmp(emit, "so") == 0 || strcmp(emit, "a") == 0 || strcmp(emit, "c") == 0 ||
           fail(error, KILN_MISUSED, "--emit needs so, a or c, not '%s'", emit);
}

kiln_request *model_request(const struct arguments *arguments, struct kiln_error *error) {
    if (!check_emit(arguments_value(arguments, "emit"), error))
        return NULL;
    for (size_t i = 0; i < arguments->flag_count; i++)
        if (!check_syntax(&arguments->flags[i], error))
            return NULL;
    kiln_request *request = kiln_request_from_file(arguments->operands[0], error);
    if (request && add_options(request, arguments, error) &&
        check_output(arguments, request, error))
        return request;
    kiln_request_free(request);
    return NULL;
}
