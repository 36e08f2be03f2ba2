// Checks the compile options, and puts them in the normal form that the key covers.
#include "server/compiler/pipeline.h"

#include "server/compiler/analyses/analysis.h"
#include "server/compiler/backends/backend.h"
#include "server/compiler/base/text.h"
#include "server/compiler/print/flags.h"

#include <ctype.h>
#include <stdlib.h>

enum { MAX_NAME = 64 };

static const char *const form_names[] = {
    [COMPILER_SHARED_OBJECT] = "so", [COMPILER_ARCHIVE] = "a", [COMPILER_C_SOURCE] = "c"};

static enum compiler_form parse_form(struct context *context, const char *text) {
    for (size_t form = 0; form < COUNT_OF(form_names); form++)
        if (string_equal(form_names[form], text))
            return (enum compiler_form)form;
    refuse(context, "--emit takes so, a or c, not '%s'", printable(context, text));
}

static enum integer_rounding parse_rounding(struct context *context, const char *text) {
    if (!string_equal(text, "onnx") && !string_equal(text, "tflite"))
        refuse(context, "--rounding takes onnx or tflite, not '%s'", printable(context, text));
    return string_equal(text, "onnx") ? ROUNDING_ONNX : ROUNDING_TFLITE;
}

static bool parse_flushing(struct context *context, const struct target *target, const char *text) {
    bool flushes = string_equal(text, "flush");
    if (!flushes && !string_equal(text, "keep"))
        refuse(context, "--subnormals takes keep or flush, not '%s'", printable(context, text));
    if (flushes && target->is_bare_metal)
        refuse(context,
               "on '%s' the floating-point mode is the firmware's\n  leave --subnormals out, and "
               "set FZ in FPSCR",
               target->name);
    return flushes;
}

static enum compiler_form choose_form(struct context *context, const struct target *target,
                                      const char *text) {
    enum compiler_form form = parse_form(context, text ? text : target->is_bare_metal ? "c" : "so");
    if (target->is_bare_metal && form != COMPILER_C_SOURCE)
        refuse(context,
               "the target '%s' gets C source, for your own toolchain\n"
               "  use --emit c; to run or profile the model here, choose another target",
               target->name);
    return form;
}

static const char *parse_name(struct context *context, const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    if (text[length] || !isalpha((unsigned char)text[0]) || length > MAX_NAME)
        refuse(context,
               "--name '%s' can't prefix C symbols\n  use a letter and then letters, digits or "
               "underscores, %d in all at most",
               printable(context, text), MAX_NAME);
    return text;
}

// With its folder on the include path, NAME.h would hide a header that the source itself needs.
static void check_header_name(struct context *context, const struct options *options) {
    static const char *const taken[] = {"features", "math",   "stddef",
                                        "stdint",   "string", "strings"};
    for (size_t i = 0; options->form == COMPILER_C_SOURCE && i < COUNT_OF(taken); i++)
        if (string_equal(options->name, taken[i]))
            refuse(context, "--name '%s' would hide the C library's <%s.h>\n  choose another name",
                   taken[i], taken[i]);
}

// Splits NAME=VALUE at the last sign, since only a name may contain one.
static struct compiler_option split_assignment(struct context *context,
                                               const struct compiler_option *option,
                                               const char *example) {
    const char *sign = strrchr(option->value, '=');
    if (!sign || sign == option->value || !sign[1])
        refuse(context, "--%s '%s' should look like %s", option->name,
               printable(context, option->value), example);
    return (struct compiler_option){
        string_from_bytes(context, option->value, (size_t)(sign - option->value)), sign + 1};
}

// Reads a size, and returns -1 if there is none.
static int64_t read_size(const char **text) {
    int64_t size = isdigit((unsigned char)**text) ? 0 : -1;
    for (; isdigit((unsigned char)**text) && size <= INT32_MAX; ++*text)
        size = 10 * size + (**text - '0');
    return size <= INT32_MAX ? size : -1;
}

static struct size_option parse_sizes(struct context *context, const struct compiler_option *option,
                                      bool is_shape) {
    const char *example = is_shape ? "x=1x3x224x224 or x=1..8x3x224x224" : "seq=128 or seq=1..512";
    struct compiler_option assignment = split_assignment(context, option, example);
    struct size_option sizes = {.name = assignment.name};
    const char *text = assignment.value;
    do {
        struct range range;
        range.min = range.max = read_size(&text);
        if (strncmp(text, "..", 2) == 0) {
            text += 2;
            range.max = read_size(&text);
        }
        if (range.min < 0 || range.max < range.min || (*text && (*text != 'x' || !is_shape)))
            refuse(context, "--%s '%s' should look like %s, with sizes below 2^31", option->name,
                   printable(context, option->value), example);
        push(context, &sizes.ranges, range);
    } while (*text++);
    return sizes;
}

static enum probe parse_probe(struct context *context, const char *text) {
    static const char *const names[] = {
        [PROBE_NONE] = "none", [PROBE_STEPS] = "steps", [PROBE_VALUES] = "values"};
    for (size_t probe = 0; probe < COUNT_OF(names); probe++)
        if (string_equal(names[probe], text))
            return (enum probe)probe;
    refuse(context, "the option 'probe' takes none, steps or values, not '%s'",
           printable(context, text));
}

// The options that may be given once. Each is null until it is.
struct singles {
    const char *emit, *name, *target, *backend, *rounding, *subnormals;
};

static void set_single(struct context *context, struct singles *singles,
                       const struct compiler_option *option) {
    const char **const settings[] = {&singles->emit,    &singles->name,     &singles->target,
                                     &singles->backend, &singles->rounding, &singles->subnormals};
    int position = word_position("emit name target backend rounding subnormals", option->name);
    if (position < 0)
        refuse(context,
               "unknown option '%s'\n  this daemon takes emit, name, target, backend, dim, "
               "shape, bind, rounding, subnormals and probe",
               printable(context, option->name));
    if (*settings[position])
        refuse(context, "the option '%s' is given twice", option->name);
    *settings[position] = option->value;
}

static void apply_singles(struct context *context, struct singles given, struct options *options) {
    options->target = target_parse(context, given.target ? given.target : "generic");
    options->form = choose_form(context, options->target, given.emit);
    options->name = parse_name(context, given.name ? given.name : "model");
    check_header_name(context, options);
    options->rounding =
        given.rounding ? parse_rounding(context, given.rounding) : ROUNDING_OF_MODEL;
    options->flushes_subnormals =
        given.subnormals && parse_flushing(context, options->target, given.subnormals);
    options->backend = given.backend ? builtin_backend(context, given.backend) : NULL;
    if (given.backend && options->backend->settle_options)
        options->backend->settle_options(context, options);
}

static void read_options(struct context *context, const struct compiler_option *given, size_t count,
                         struct options *options) {
    struct singles singles = {0};
    for (size_t i = 0; i < count; i++) {
        const struct compiler_option option = {given[i].name,
                                               format(context, "%s", given[i].value)};
        if (string_equal(option.name, "probe")) // the last one counts
            options->probe = parse_probe(context, option.value);
        else if (string_equal(option.name, "dim"))
            push(context, &options->dims, parse_sizes(context, &option, false));
        else if (string_equal(option.name, "shape"))
            push(context, &options->shapes, parse_sizes(context, &option, true));
        else if (string_equal(option.name, "bind"))
            push(context, &options->binds, split_assignment(context, &option, "sr=16000"));
        else
            set_single(context, &singles, &option);
    }
    apply_singles(context, singles, options);
}

static void list_size_options(struct context *context, const char *kind,
                              const struct size_options *options, struct strings *lines) {
    for_each (option, *options) {
        struct text line = {.context = context};
        text_add(&line, "%s %s=", kind, option.name);
        for_each (range, option.ranges)
            text_add(&line, " %lld..%lld", (long long)range.min, (long long)range.max);
        push(context, lines, text_string(&line));
    }
}

static int compare_strings(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

// The order of the options changes nothing, and so is left out.
static struct digest identify(struct context *context, const struct options *options) {
    struct strings lines = {0};
    push(context, &lines,
         format(context, "emit %s name %s target %s", form_names[options->form], options->name,
                target_list_text(context, options->target)));
    if (options->backend)
        push(context, &lines, format(context, "backend %s", options->backend->name));
    push(context, &lines,
         format(context, "rounding %d flush %d probe %d", options->rounding,
                options->flushes_subnormals, options->probe));
    list_size_options(context, "dim", &options->dims, &lines);
    list_size_options(context, "shape", &options->shapes, &lines);
    for_each (bind, options->binds)
        push(context, &lines, format(context, "bind %s=%s", bind.name, bind.value));
    qsort(lines.at, lines.count, sizeof *lines.at, compare_strings);
    struct digester digester;
    digester_start(&digester);
    digester_add(&digester, compiler_identity().bytes, DIGEST_SIZE);
    for_each (line, lines)
        digester_add_string(&digester, line);
    return digester_finish(&digester);
}

void parse_options(struct program *program, const struct compiler_option *given, size_t count,
                   struct compiler_settings *settings) {
    struct context *context = program->context;
    struct options *options = &program->options;
    read_options(context, given, count, options);
    if (options->probe != PROBE_NONE && options->target->fallback)
        refuse(context, "a profile is of one target, since each has kernels of its own\n  give "
                        "--target only one");
    if (options->probe == PROBE_VALUES)
        analysis_foresee(program, IMAGES_ANALYSIS);
    *settings = (struct compiler_settings){
        .form = options->form,
        .architecture = options->target->architecture,
        .name = options->name,
        .identity = identify(context, options),
        .entry_flags = entry_flags(context, options->form),
    };
}
