// Links shared objects and archives that export only the model's own symbols.
#include "server/jobs/link.h"

#include "server/base/scratch.h"
#include "server/jobs/objects.h"
#include "server/jobs/tools.h"

#define EXPORTS_FILE "kiln-exports.txt"
#define MERGED_OBJECT "kiln-model.o"

// There is no soname, so a program that links with the file needs it under whatever name the user
// gave it. -Bsymbolic keeps two loaded artifacts of one --name from calling each other.
static const char *const shared_object_flags[] = {
    "-shared",
    "-s",
    "-Wl,--build-id=none,-z,defs,-z,noexecstack,-Bsymbolic",
    ("-Wl,--version-script=" EXPORTS_FILE),
    ("@" OBJECT_LIST_FILE),
    "-Wl,--as-needed",
    "-lm",
    NULL,
};

// Kernels are global within an archive's objects. Merged into one and made local, they can't clash
// with the equal kernels of another model.
static const char *const merge_flags[] = {
    "-r", "-nostdlib", "-Wl,--build-id=none,-z,noexecstack", ("@" OBJECT_LIST_FILE), NULL,
};
static const char *const localize_flags[] = {
    "--strip-debug",
    ("--keep-global-symbols=" EXPORTS_FILE),
    NULL,
};
static const char *const archive_flags[] = {"rcsD", NULL}; // D leaves out times and owners

void link_digest_recipe(struct digester *digester) {
    const char *const *steps[] = {shared_object_flags, merge_flags, localize_flags, archive_flags};
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
        for (const char *const *flag = steps[i]; *flag; flag++)
            digester_add_string(digester, *flag);
}

// The symbols are C identifiers, which need no quoting.
static bool write_exports(struct build *build, const char *opening, const char *separator,
                          const char *closing) {
    FILE *file = scratch_create(build->folder, EXPORTS_FILE, &build->reporter.failure);
    if (!file)
        return false;
    fputs(opening, file);
    for (const char *const *symbol = build->product.exports; *symbol; symbol++)
        fprintf(file, "%s%s", *symbol, separator);
    fputs(closing, file);
    return scratch_finish(file, &build->reporter.failure);
}

static bool link_shared_object(struct build *build, const char *output) {
    return write_exports(build, "{\nglobal:\n", ";\n", "local: *;\n};\n") &&
           tool_run(build, TOOL_CC, shared_object_flags, WORDS("-o", output));
}

static bool link_archive(struct build *build, const char *output) {
    return write_exports(build, "", "\n", "") &&
           tool_run(build, TOOL_CC, merge_flags, WORDS("-o", MERGED_OBJECT)) &&
           tool_run(build, TOOL_OBJCOPY, localize_flags, WORDS(MERGED_OBJECT)) &&
           tool_run(build, TOOL_AR, archive_flags, WORDS(output, MERGED_OBJECT));
}

bool link_binary(struct build *build, const char *output) {
    reporter_progress(&build->reporter, "ld", 0, 0);
    return build->order->settings.form == COMPILER_ARCHIVE ? link_archive(build, output)
                                                           : link_shared_object(build, output);
}
