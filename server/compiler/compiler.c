// The compiler's interface, and the one place where its failures become statuses.
#include "server/compiler/compiler.h"

#include "server/compiler/analyses/report.h"
#include "server/compiler/base/text.h"
#include "server/compiler/linker/linker.h"
#include "server/compiler/passes/obstacles.h"
#include "server/compiler/pipeline.h"
#include "server/compiler/print/embedded.h"
#include "server/compiler/print/print.h"

#include <stdlib.h>

enum { OBSTACLES_OF_A_COMPILE = 20, OBSTACLES_OF_A_CHECK = 1000 };

struct compilation {
    struct context context;
    struct program program;
};

// The arguments of one step.
struct request {
    struct program *program;
    const struct compiler_option *options;
    const struct compiler_file *files;
    size_t option_count, file_count;
    struct compiler_settings *settings;
    const struct digest *key;
    struct compiler_product *product;
    const char *analyses;
    struct compiler_report *report;
    bool is_check;
    enum compiler_document document;
    struct text *contents;
};

struct compilation *compiler_open(const struct compiler_host *host) {
    struct compilation *compilation = calloc(1, sizeof *compilation);
    if (compilation) {
        compilation->context.host = *host;
        compilation->program.context = compilation->program.graph.context = &compilation->context;
    }
    return compilation;
}

void compiler_close(struct compilation *compilation) {
    if (compilation)
        context_release(&compilation->context);
    free(compilation);
}

void compiler_set_host(struct compilation *compilation, const struct compiler_host *host) {
    compilation->context.host = *host;
}

size_t compiler_memory(const struct compilation *compilation) {
    return compilation->context.bytes_held;
}

static void list_obstacles(void *argument) {
    const struct request *request = argument;
    report_obstacles(request->program,
                     request->is_check ? OBSTACLES_OF_A_CHECK : OBSTACLES_OF_A_COMPILE);
}

static enum compiler_status run(struct compilation *compilation, void (*step)(void *),
                                struct request request) {
    struct context *context = &compilation->context;
    request.program = &compilation->program;
    enum compiler_status status = context_try(context, step, &request);
    if (status == COMPILER_OK)
        return status;
    const char *message = context->message;
    if (context_try(context, list_obstacles, &request) != COMPILER_OK && !message)
        message = context->message;
    if (message)
        report_error(context, message);
    return status;
}

static void stop_at_obstacles(struct program *program) {
    if (program->obstacles.count > 0)
        unwind(program->context, COMPILER_REFUSED, NULL);
}

static void configure(void *argument) {
    const struct request *request = argument;
    parse_options(request->program, request->options, request->option_count, request->settings);
}

enum compiler_status compiler_configure(struct compilation *compilation,
                                        const struct compiler_option *options, size_t count,
                                        struct compiler_settings *settings) {
    return run(compilation, configure,
               (struct request){.options = options, .option_count = count, .settings = settings});
}

static void take_files(const struct request *request) {
    struct program *program = request->program;
    struct compiler_file *files =
        duplicate(program->context, request->files, request->file_count, sizeof *files);
    for (size_t i = 0; i < request->file_count; i++)
        files[i].name = format(program->context, "%s", files[i].name ? files[i].name : "");
    program->files = files;
    program->file_count = request->file_count;
}

static void load(void *argument) {
    const struct request *request = argument;
    struct program *program = request->program;
    take_files(request);
    run_front_passes(program);
    if (request->is_check)
        run_back_passes(program);
    stop_at_obstacles(program);
}

enum compiler_status compiler_load(struct compilation *compilation,
                                   const struct compiler_file *files, size_t count,
                                   struct digest *graph_hash) {
    enum compiler_status status =
        run(compilation, load, (struct request){.files = files, .file_count = count});
    *graph_hash = compilation->program.graph_hash;
    return status;
}

enum compiler_status compiler_check(struct compilation *compilation,
                                    const struct compiler_file *files, size_t count) {
    return run(compilation, load,
               (struct request){.files = files, .file_count = count, .is_check = true});
}

static void analyze(void *argument) {
    const struct request *request = argument;
    request->program->report = report_new(request->program, request->analyses);
    load(argument);
    *request->report = report_finish(request->program->report);
}

enum compiler_status compiler_analyze(struct compilation *compilation,
                                      const struct compiler_file *files, size_t count,
                                      const char *analyses, struct compiler_report *report) {
    return run(compilation, analyze,
               (struct request){.files = files,
                                .file_count = count,
                                .analyses = analyses,
                                .report = report,
                                .is_check = true});
}

static void write_contents(void *argument) {
    const struct request *request = argument;
    take_files(request);
    *request->contents = write_document(request->program, request->document, request->options,
                                        request->option_count);
}

enum compiler_status compiler_write(struct compilation *compilation,
                                    enum compiler_document document,
                                    const struct compiler_option *options, size_t option_count,
                                    const struct compiler_file *files, size_t file_count,
                                    const uint8_t **bytes, size_t *size) {
    struct text contents = {0};
    enum compiler_status status = run(compilation, write_contents,
                                      (struct request){.options = options,
                                                       .option_count = option_count,
                                                       .files = files,
                                                       .file_count = file_count,
                                                       .document = document,
                                                       .contents = &contents});
    *bytes = (const uint8_t *)contents.chars;
    *size = contents.size;
    return status;
}

// Passes change a program in place, so each further target starts again from the files. Its
// warnings and dumps would repeat the first's.
static void compile_fallbacks(struct program *program, struct options options) {
    struct context *context = program->context;
    context->is_quiet = true;
    context->host.dump = NULL;
    for (; (options.target = options.target->fallback); program = program->fallback) {
        struct program *next = program->fallback = NEW(context, struct program);
        *next = (struct program){.context = context,
                                 .options = options,
                                 .files = program->files,
                                 .file_count = program->file_count,
                                 .graph.context = context};
        run_front_passes(next);
        run_back_passes(next);
        if (next->obstacles.count > 0 || next->symbol_count != program->symbol_count)
            defect(context, "the model differs for the target '%s'", options.target->name);
    }
    context->is_quiet = false;
}

static void generate(void *argument) {
    const struct request *request = argument;
    struct options options = request->program->options;
    run_back_passes(request->program);
    stop_at_obstacles(request->program);
    compile_fallbacks(request->program, options);
    announce_stage(request->program->context, "print");
    print_artifact(request->program, request->key, request->product);
}

enum compiler_status compiler_generate(struct compilation *compilation, const struct digest *key,
                                       struct compiler_product *product) {
    return run(compilation, generate, (struct request){.key = key, .product = product});
}

// C leaves the order of a call's arguments open, and with it the order in which definitions build
// their nodes. So the same sources, built another way, are another compiler.
struct digest compiler_identity(void) {
    struct digester digester;
    digester_start(&digester);
    digester_add(&digester, &compiler_sources_digest, sizeof compiler_sources_digest);
    digester_add_string(&digester, KILN_BUILT_BY);
    return digester_finish(&digester);
}

bool compiler_describe_target(size_t index, const char **name, const char **description) {
    const struct target *target = target_at(index);
    if (target) {
        *name = target->name;
        *description = target->description;
    }
    return target != NULL;
}
