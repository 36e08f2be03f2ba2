// Reads the options and the files of a document, and has it written.

#include "server/compiler/linker/linker.h"
#include "server/compiler/passes/passes.h"

struct choices {
    struct strings excluded;
    bool has_standard, is_text;
};

static const char *parse_exclusion(struct context *context, const char *value) {
    const char *colons = strstr(value, "::");
    if (!colons || !colons[2])
        refuse(context, "the option 'exclude' needs DOMAIN::NAME, such as acme::Blur, not '%s'",
               printable(context, value));
    return colons == value ? qualified_name(context, "", colons + 2) : value;
}

// Returns whether it is the second.
static bool parse_either(struct context *context, struct compiler_option option, const char *first,
                         const char *second) {
    if (!string_equal(option.value, first) && !string_equal(option.value, second))
        refuse(context, "the option '%s' is %s or %s, not '%s'", option.name, first, second,
               printable(context, option.value));
    return string_equal(option.value, second);
}

static struct choices parse_choices(struct context *context, bool converts,
                                    const struct compiler_option *options, size_t count) {
    struct choices choices = {0};
    for (const struct compiler_option *option = options; option < options + count; option++) {
        if (converts && string_equal(option->name, "form"))
            choices.is_text = parse_either(context, *option, "binary", "text");
        else if (!converts && string_equal(option->name, "exclude"))
            push(context, &choices.excluded, parse_exclusion(context, option->value));
        else if (!converts && string_equal(option->name, "standard"))
            choices.has_standard = parse_either(context, *option, "0", "1");
        else
            refuse(context, "unknown option '%s'\n  %s", printable(context, option->name),
                   converts ? "converting takes only 'form'"
                            : "linking takes only 'exclude' and 'standard'");
    }
    return choices;
}

static struct text convert_library(struct program *program, bool is_text) {
    if (program->file_count != 1 || program->files[0].role != COMPILER_LIBRARY)
        refuse(program->context, "a conversion takes one library, and no other file");
    const struct library *library = read_library(program, &program->files[0]);
    if (library->functions.count == 0)
        warn(program->context, "'%s' has no functions, so the library is empty", library->name);
    return is_text ? write_text_library(program, library) : write_binary_library(program, library);
}

// Inlining finds recursion, and calls that don't fit their definitions. An operator without one is
// only an obstacle to it, and is judged later, since it may be excluded.
static void check_calls(struct program *program) {
    link_operators(program);
    program->obstacles.count = 0;
}

struct text write_document(struct program *program, enum compiler_document document,
                           const struct compiler_option *options, size_t count) {
    struct context *context = program->context;
    struct choices choices =
        parse_choices(context, document == COMPILER_CONVERTED_LIBRARY, options, count);
    if (document == COMPILER_CONVERTED_LIBRARY)
        return convert_library(program, choices.is_text);
    struct message model = open_model(program);
    read_model(program, model);
    check_calls(program);
    struct linkage linkage = {program, choices.excluded,
                              choices.has_standard ? read_standard_library(program) : NULL};
    find_needs(&linkage, model);
    return document == COMPILER_RESOLUTION ? resolution_text(&linkage)
                                           : write_linked_model(&linkage, model);
}
