// Puts the printed pieces together into an artifact's files.
#include "server/compiler/backends/description.h"
#include "server/compiler/backends/foreign.h"
#include "server/compiler/ir/routine.h"
#include "server/compiler/print/flags.h"
#include "server/compiler/print/print.h"

#include <ctype.h>

static const char no_inline[] =
    "#ifdef __GNUC__\n#define KILN_NO_INLINE __attribute__((noinline))\n"
    "#else\n#define KILN_NO_INLINE\n#endif\n\n";

// In a binary a kernel is named after its text and target, so that its object file serves any
// model.
static const char *name_kernel(const struct printer *printer, const struct digest *digest) {
    char hex[DIGEST_HEX_SIZE];
    return printer->is_source
               ? format(printer->context, "kernel_%zu%s", printer->kernels.count, printer->suffix)
               : format(printer->context, "kiln_kernel_%.32s", digest_to_hex(digest, hex));
}

static void print_kernels(struct printer *printer) {
    struct context *context = printer->context;
    const struct schedule *schedule = printer->program->schedule;
    struct table by_text = {.context = context};
    printer->kernel_of_step = NEW_ARRAY(context, struct printed_kernel *, schedule->steps.count);
    for (size_t i = 0; i < schedule->steps.count; i++) {
        if (!schedule->steps.at[i].kernel)
            continue;
        check_cancelled(context);
        struct printed_kernel kernel = print_kernel(context, schedule->steps.at[i].kernel);
        struct digester digester;
        digester_start(&digester);
        digester_add_string(&digester, printer->program->options.target->name);
        digester_add_string(&digester, kernel.parameters);
        digester_add_string(&digester, kernel.body);
        struct digest digest = digester_finish(&digester);
        void **twin = table_slot(&by_text, &digest, sizeof digest);
        if (!*twin) {
            kernel.name = name_kernel(printer, &digest);
            kernel.first_step = &schedule->steps.at[i];
            *twin = duplicate(context, &kernel, 1, sizeof kernel);
            push(context, &printer->kernels, *twin);
        }
        printer->kernel_of_step[i] = *twin;
    }
}

static const char *respell(struct context *context, const char *name, int (*change_case)(int)) {
    char *word = duplicate(context, name, strlen(name) + 1, 1);
    for (char *at = word; *at; at++)
        *at = (char)(isalnum((unsigned char)*at) ? change_case((unsigned char)*at) : '_');
    return word;
}

static size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

static struct printer *start_printer(struct program *program, bool is_source) {
    struct context *context = program->context;
    const struct target *target = program->options.target;
    struct printer *printer = NEW(context, struct printer);
    *printer = (struct printer){
        .program = program,
        .context = context,
        .name = program->options.name,
        .upper_name = respell(context, program->options.name, toupper),
        .is_source = is_source,
        .suffix = target->best->fallback
                      ? respell(context, format(context, "_%s", target->name), tolower)
                      : "",
        .workspace_size = schedule_workspace_size(program->schedule),
        .thread_size = schedule_thread_size(program->schedule)};
    print_kernels(printer);
    if (program->fallback) {
        const struct printer *rest = printer->fallback =
            start_printer(program->fallback, is_source);
        printer->workspace_size = larger(printer->workspace_size, rest->workspace_size);
        printer->thread_size = larger(printer->thread_size, rest->thread_size);
    }
    return printer;
}

static const char *kernel_definition(struct context *context, const struct printed_kernel *kernel) {
    return format(context, "int %s(%s) {\n%s}\n", kernel->name, kernel->parameters, kernel->body);
}

static const char *kernel_definitions(const struct printer *printer) {
    struct context *context = printer->context;
    struct text text = {.context = context};
    for_each (kernel, printer->kernels)
        text_add(&text, "%s\nKILN_NO_INLINE static %s\n",
                 c_comment(context, describe_step(context, kernel->first_step)),
                 kernel_definition(context, kernel));
    return text_string(&text);
}

static const char *kernel_declarations(const struct printer *printer) {
    struct text text = {.context = printer->context};
    text_line(&text, "#pragma GCC visibility push(hidden)");
    for_each (kernel, printer->kernels)
        text_line(&text, "int %s(%s);", kernel->name, kernel->parameters);
    text_line(&text, "#pragma GCC visibility pop\n");
    return text_string(&text);
}

const char *schedule_text(struct program *program) {
    const struct printer *printer = start_printer(program, true);
    return format(program->context, "%s%s", kernel_definitions(printer), print_steps(printer));
}

static const char *variant_text(const struct printer *variant) {
    const char *kernels = (variant->is_source ? kernel_definitions : kernel_declarations)(variant);
    if (variant->is_source && *variant->suffix)
        kernels = wrap_for_target(variant, kernels);
    return if_available(variant, format(variant->context, "%s%s\n%s", kernels, print_steps(variant),
                                        print_cpu_check(variant)));
}

static void write_text(const struct printer *printer, const char *file, const char *text) {
    write_file(printer->context, file, text, strlen(text));
}

// A compile has one back end, so all its calls of a library need the same.
static void add_foreign_prelude(struct text *text, const struct program *program) {
    for_each (node, program->graph.body->nodes) {
        if (node->routine && node->routine->foreign) {
            text_add(text, "%s\n", node->routine->foreign->prelude);
            return;
        }
    }
}

static void write_main_file(const struct printer *printer, const struct digest *key) {
    struct context *context = printer->context;
    struct text code = {.context = context};
    add_foreign_prelude(&code, printer->program);
    text_add(&code, "%s", no_inline);
    for_each (declaration, printer->weight_declarations)
        text_line(&code, "%s", declaration);
    if (!printer->is_source)
        text_line(
            &code,
            "__attribute__((visibility(\"hidden\"))) extern const unsigned char %s_weights[];",
            printer->name);
    text_add(&code, "\n%s", print_region_runner(printer));
    for (const struct printer *variant = printer; variant; variant = variant->fallback)
        text_add(&code, "%s", variant_text(variant));
    text_add(&code, "%s%s", print_choice(printer), print_entry(printer, key));

    const char *file =
        printer->is_source ? format(context, "%s.c", printer->name) : COMPILER_ENTRY_FILE;
    write_text(printer, file,
               format(context,
                      "/* The model '%s', compiled by kiln. Operators are numbered in the order "
                      "that they run. */\n"
                      "#include \"%s.h\"\n\n%s",
                      printer->name, printer->name, c_preamble(printer, text_string(&code))));
    write_text(printer, file, text_string(&code));
}

static void list_kernel_units(const struct printer *printer, struct compiler_product *product) {
    struct context *context = printer->context;
    struct LIST_OF(struct compiler_kernel) units = {0};
    for (const struct printer *variant = printer; variant; variant = variant->fallback) {
        const char *const *flags = kernel_flags(context, variant->program->options.target);
        for_each (kernel, variant->kernels) {
            const char *definition = kernel_definition(context, kernel);
            const char *text = format(context, "%s%s", c_preamble(variant, definition), definition);
            push(context, &units, (struct compiler_kernel){text, strlen(text), flags});
        }
    }
    product->kernels = units.at;
    product->kernel_count = units.count;
}

void print_artifact(struct program *program, const struct digest *key,
                    struct compiler_product *product) {
    struct context *context = program->context;
    struct printer *printer = start_printer(program, program->options.form == COMPILER_C_SOURCE);
    *product = (struct compiler_product){.workspace_bytes = printer->workspace_size};
    if (!printer->is_source)
        list_kernel_units(printer, product);
    write_text(printer, format(context, "%s.h", printer->name), print_header(printer));
    print_weights(printer);
    write_main_file(printer, key);
    if (description_of(program))
        export_regions(program, key);

    const char *exports[] = {
        format(context, "%s_run", printer->name),
        format(context, "%s_workspace_size", printer->name),
        format(context, "%s_kiln_descriptor", printer->name),
        description_of(program) ? format(context, "%s_run_with_driver", printer->name) : NULL,
        NULL};
    product->exports = duplicate(context, exports, 1, sizeof exports);
    product->weight_bytes = printer->weight_bytes;
}
