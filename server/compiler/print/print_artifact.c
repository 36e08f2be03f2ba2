// Puts the printed pieces together into an artifact's files.
#include "server/compiler/backends/description.h"
#include "server/compiler/backends/foreign.h"
#include "server/compiler/base/table.h"
#include "server/compiler/ir/routine.h"
#include "server/compiler/print/print.h"

#include <ctype.h>

static const char no_inline[] =
    "#ifdef __GNUC__\n#define KILN_NO_INLINE __attribute__((noinline))\n"
    "#else\n#define KILN_NO_INLINE\n#endif\n\n";

// In a binary a kernel is named after its text, so that its object file serves any model.
static const char *name_kernel(const struct printer *printer, const struct digest *digest) {
    char hex[DIGEST_HEX_SIZE];
    return printer->is_source
               ? format(printer->context, "kernel_%zu", printer->kernels.count)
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

static struct printer start_printer(struct program *program, bool is_source) {
    struct printer printer = {.program = program,
                              .context = program->context,
                              .name = program->options.name,
                              .is_source = is_source};
    char *upper = duplicate(program->context, printer.name, strlen(printer.name) + 1, 1);
    for (char *at = upper; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    printer.upper_name = upper;
    print_kernels(&printer);
    return printer;
}

static const char *kernel_definition(struct context *context, const struct printed_kernel *kernel) {
    return format(context, "int %s(%s) {\n%s}\n", kernel->name, kernel->parameters, kernel->body);
}

static void add_kernel_definitions(struct text *text, const struct printer *printer) {
    struct context *context = printer->context;
    for_each (kernel, printer->kernels)
        text_add(text, "%s\nKILN_NO_INLINE static %s\n",
                 c_comment(context, describe_step(context, kernel->first_step)),
                 kernel_definition(context, kernel));
}

const char *schedule_text(struct program *program) {
    struct printer printer = start_printer(program, true);
    struct text text = {.context = program->context};
    add_kernel_definitions(&text, &printer);
    text_add(&text, "%s", print_steps(&printer));
    return text_string(&text);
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
    if (printer->is_source) {
        for_each (declaration, printer->weight_declarations)
            text_line(&code, "%s", declaration);
        text_add(&code, "\n");
        add_kernel_definitions(&code, printer);
    } else {
        text_add(&code,
                 "#pragma GCC visibility push(hidden)\nextern const unsigned char %s_weights[];\n",
                 printer->name);
        for_each (kernel, printer->kernels)
            text_line(&code, "int %s(%s);", kernel->name, kernel->parameters);
        text_add(&code, "#pragma GCC visibility pop\n\n");
    }
    text_add(&code, "%s%s\n%s", print_region_runner(printer), print_steps(printer),
             print_entry(printer, key));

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
    struct compiler_kernel *units =
        NEW_ARRAY(printer->context, struct compiler_kernel, printer->kernels.count);
    for_each (kernel, printer->kernels) {
        const char *definition = kernel_definition(printer->context, kernel);
        const char *text =
            format(printer->context, "%s%s", c_preamble(printer, definition), definition);
        units[product->kernel_count++] = (struct compiler_kernel){text, strlen(text)};
    }
    product->kernels = units;
}

void print_artifact(struct program *program, const struct digest *key,
                    struct compiler_product *product) {
    struct context *context = program->context;
    struct printer printer = start_printer(program, program->options.form == COMPILER_C_SOURCE);
    write_text(&printer, format(context, "%s.h", printer.name), print_header(&printer));
    print_weights(&printer);
    write_main_file(&printer, key);
    if (description_of(program))
        export_regions(program, key);

    const char *exports[] = {
        format(context, "%s_run", printer.name), format(context, "%s_workspace_size", printer.name),
        format(context, "%s_kiln_descriptor", printer.name),
        description_of(program) ? format(context, "%s_run_with_driver", printer.name) : NULL, NULL};
    *product =
        (struct compiler_product){.exports = duplicate(context, exports, 1, sizeof exports),
                                  .workspace_bytes = schedule_workspace_size(program->schedule),
                                  .weight_bytes = printer.weight_bytes};
    if (!printer.is_source)
        list_kernel_units(&printer, product);
}
