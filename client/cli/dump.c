// Sorts a stream of stage texts into numbered files.
#include "client/cli/dump.h"

#include "client/base/error.h"
#include "client/base/path.h"
#include "client/base/staged_file.h"

#include <ctype.h>
#include <string.h>

static void close_file(struct dump *dump) {
    if (dump->file && fclose(dump->file) != 0 && dump->error.status == KILN_OK)
        error_set_errno(&dump->error, KILN_FAILED, "write", dump->path);
    dump->file = NULL;
}

static bool open_file(struct dump *dump, const char *stage) {
    close_file(dump);
    snprintf(dump->stage, sizeof dump->stage, "%s", stage);
    char name[sizeof dump->stage];
    memcpy(name, dump->stage, sizeof name);
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '_')
            *at = '-';
    if (!path_format(dump->path, &dump->error, "%s/%02u-%s.txt", dump->folder, ++dump->count,
                     name) ||
        !staged_file_check(dump->path, &dump->error) ||
        !path_make_parents(dump->path, 0777, &dump->error))
        return false;
    dump->file = fopen(dump->path, "we");
    return dump->file || fail_errno(&dump->error, KILN_FAILED, "write", dump->path);
}

void dump_write(void *user, const char *stage, const char *text, size_t size) {
    struct dump *dump = user;
    bool continues = dump->file && strncmp(stage, dump->stage, sizeof dump->stage - 1) == 0;
    if (dump->error.status != KILN_OK || (!continues && !open_file(dump, stage)))
        return;
    if (fwrite(text, 1, size, dump->file) != size)
        error_set_errno(&dump->error, KILN_FAILED, "write", dump->path);
}

bool dump_finish(struct dump *dump, struct kiln_error *error) {
    close_file(dump);
    bool written =
        dump->error.status == KILN_OK || fail(error, dump->error.status, "%s", dump->error.message);
    *dump = (struct dump){.folder = dump->folder};
    return written;
}
