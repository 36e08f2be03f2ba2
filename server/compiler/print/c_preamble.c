// Finds the includes and the sections of the runtime that a piece of C needs.
#include "server/compiler/print/embedded.h"
#include "server/compiler/print/print.h"

#include <ctype.h>

static bool is_word(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

// Comments and strings may hold users' text, and don't count.
const char *c_find_word(const char *code, size_t *length) {
    while (*code && !is_word(*code)) {
        if (code[0] == '/' && code[1] == '*')
            code = strstr(code + 2, "*/") + 2;
        else
            code = *code == '"' ? strchr(code + 1, '"') + 1 : code + 1;
    }
    for (*length = 0; is_word(code[*length]);)
        ++*length;
    return *code ? code : NULL;
}

static void note_identifiers(struct table *names, const char *code) {
    for (size_t length; (code = c_find_word(code, &length)); code += length)
        if (isalpha((unsigned char)*code))
            *table_slot(names, code, length) = (void *)code;
}

static bool mentions(const struct table *names, const char *name) {
    return table_find(names, name, strlen(name)) != NULL;
}

// glibc has given several of these functions new versions, which customers' older systems lack. An
// archive or C source is bound by the user's own link, and needs no such care.
static void bind_old_libm(struct text *text, const struct table *names) {
    for (enum operation operation = OP_NONE; operation < OP_COUNT; operation++) {
        const struct operation_info *info = operation_info(operation);
        if (!info->function && operation != OP_POWER && operation != OP_REMAINDER)
            continue;
        for (int is_single = 0; is_single <= 1; is_single++) {
            const char *name =
                format(text->context, "%s%s", operation == OP_REMAINDER ? "fmod" : info->name,
                       is_single ? "f" : "");
            if (mentions(names, name))
                text_add(text,
                         "#if defined(__GLIBC__) && defined(__x86_64__)\n"
                         "__asm__(\".symver %s, %s@GLIBC_2.2.5\");\n"
                         "#elif defined(__GLIBC__) && defined(__aarch64__)\n"
                         "__asm__(\".symver %s, %s@GLIBC_2.17\");\n#endif\n",
                         name, name, name, name);
        }
    }
}

static bool mentions_either_width(struct context *context, const struct table *names,
                                  const char *function) {
    return mentions(names, function) || mentions(names, format(context, "%sf", function));
}

// Reading <math.h> is a tenth of the C compiler's time for a typical kernel.
static bool needs_math(struct context *context, const struct table *names) {
    static const char *const others[] = {"INFINITY", "NAN", "isnan", "fabs", "fmod", "log1p"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (mentions_either_width(context, names, others[i]))
            return true;
    for (enum operation operation = OP_NONE + 1; operation < OP_COUNT; operation++)
        if (mentions_either_width(context, names, operation_info(operation)->name))
            return true;
    return false;
}

struct table c_needed_names(struct context *context, const char *code) {
    struct table names = {.context = context};
    note_identifiers(&names, code);
    for (size_t i = runtime_section_count; i-- > 0;)
        if (mentions(&names, runtime_sections[i].name))
            note_identifiers(&names, runtime_sections[i].text);
    return names;
}

const char *c_preamble(const struct printer *printer, const char *code) {
    struct context *context = printer->context;
    struct table names = c_needed_names(context, code);
    struct text text = {.context = context};
    text_add(&text, "%s#include <stddef.h>\n#include <stdint.h>\n#include <string.h>\n\n",
             needs_math(context, &names) ? "#include <math.h>\n" : "");
    // Each target's conditions leave out calls of what the targets share.
    if (printer->is_source && printer->fallback)
        text_add(
            &text,
            "#ifdef __clang__\n#pragma clang diagnostic ignored \"-Wunused-function\"\n#endif\n\n");
    if (printer->program->options.form == COMPILER_SHARED_OBJECT)
        bind_old_libm(&text, &names);
    if (mentions(&names, "kiln_vector") || mentions(&names, "kiln_mask"))
        text_add(&text, "#define KILN_LANES %d\n\n", printer->program->options.target->lanes);
    for (size_t i = 0; i < runtime_section_count; i++)
        if (mentions(&names, runtime_sections[i].name))
            text_add(&text, "%s\n", runtime_sections[i].text);
    return text_string(&text);
}
