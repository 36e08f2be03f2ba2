// kiln cache: lists, verifies, prunes, clears and backs up the daemon's cache.
#include "client/base/error.h"
#include "client/cli/daemon.h"
#include "client/cli/lists.h"
#include "proto/quantity.h"

#include <inttypes.h>
#include <string.h>

enum action { LIST, VERIFY, PRUNE, CLEAR, BACKUP, ACTION_COUNT };

static const struct {
    const char *name, *verb;
} actions[ACTION_COUNT] = {
    {"list", NULL},       {"verify", "verified"}, {"prune", "removed"},
    {"clear", "removed"}, {"backup", "copied"},
};

struct errand {
    enum action action;
    const char *space, *kind, *path;
    uint64_t unused_seconds, kept_bytes;
    kiln_list *result;
};

static bool choose_action(struct errand *errand, const struct arguments *arguments,
                          struct kiln_error *error) {
    const char *name = arguments->operands[0];
    while (errand->action < ACTION_COUNT && strcmp(actions[errand->action].name, name) != 0)
        errand->action++;
    if (errand->action == ACTION_COUNT)
        return fail(error, KILN_MISUSED,
                    "unknown action '%s'\n  the actions are list, verify, prune, clear and backup",
                    name);
    size_t needed = errand->action == BACKUP ? 2 : 1;
    if (arguments->operand_count < needed)
        return fail(error, KILN_MISUSED, "FILE is missing\n  usage: kiln cache backup FILE");
    if (arguments->operand_count > needed)
        return fail(error, KILN_MISUSED, "unexpected argument '%s'", arguments->operands[needed]);
    errand->path = arguments->operands[needed - 1];
    return true;
}

// `kiln cache clear --older-than 30d` must not clear everything.
static bool read_bounds(struct errand *errand, const struct arguments *arguments,
                        struct kiln_error *error) {
    const char *age = arguments_value(arguments, "older-than"),
               *size = arguments_value(arguments, "size");
    errand->unused_seconds = errand->kept_bytes = UINT64_MAX;
    if ((age || size) && errand->action != PRUNE)
        return fail(error, KILN_MISUSED, "--%s is only for kiln cache prune",
                    age ? "older-than" : "size");
    if (age && !quantity_parse_time(age, &errand->unused_seconds))
        return fail(error, KILN_MISUSED, "--older-than needs a time like 12h or 30d, not '%s'",
                    age);
    return !size || quantity_parse_size(size, &errand->kept_bytes) ||
           fail(error, KILN_MISUSED, "--size needs a size like 500M or 10G, not '%s'", size);
}

static kiln_list *fetch(const struct errand *errand, kiln_client *client,
                        struct kiln_error *error) {
    const char *space = errand->space, *kind = errand->kind;
    switch (errand->action) {
    case LIST: return kiln_cache_list(client, space, kind, error);
    case VERIFY: return kiln_cache_verify(client, space, kind, error);
    case CLEAR: return kiln_cache_clear(client, space, kind, error);
    case BACKUP: return kiln_cache_backup(client, space, kind, errand->path, error);
    default:
        return kiln_cache_prune(client, space, kind, errand->unused_seconds, errand->kept_bytes,
                                error);
    }
}

static bool perform(kiln_client *client, void *user, struct kiln_error *error) {
    struct errand *errand = user;
    errand->result = fetch(errand, client, error);
    return errand->result != NULL;
}

static void print_result(const struct errand *errand, bool as_json) {
    if (as_json) {
        struct json json = {0};
        json_open(&json, NULL, '{');
        json_values(&json, errand->result);
        if (errand->action == LIST)
            json_rows(&json, errand->result, "entries");
        json_close(&json, '}');
    } else if (errand->action == LIST) {
        print_rows(errand->result, "entries");
    } else {
        uint64_t entries = number_named(errand->result, "entries");
        printf("%s %" PRIu64 " %s, %" PRIu64 " bytes\n", actions[errand->action].verb, entries,
               entries == 1 ? "entry" : "entries", number_named(errand->result, "bytes"));
    }
}

static bool check_intact(const kiln_list *tally, struct kiln_error *error) {
    uint64_t damaged = number_named(tally, "damaged_entries");
    if (number_named(tally, "damaged_databases"))
        return fail(error, KILN_FAILED,
                    "the database was damaged; it has been set aside, and the cache is empty\n"
                    "  the daemon's log names the file");
    return damaged == 0 || fail(error, KILN_FAILED,
                                "damaged entries: %" PRIu64
                                "\n  they have been dropped, and are rebuilt when needed",
                                damaged);
}

static bool run_cache(const struct arguments *arguments, struct kiln_error *error) {
    struct errand errand = {.space = arguments_value(arguments, "namespace"),
                            .kind = arguments_value(arguments, "kind")};
    if (!choose_action(&errand, arguments, error) || !read_bounds(&errand, arguments, error) ||
        !daemon_call(arguments, (struct call){.perform = perform, .user = &errand}, error))
        return false;
    print_result(&errand, arguments_value(arguments, "json"));
    bool passed = errand.action != VERIFY || check_intact(errand.result, error);
    kiln_list_free(errand.result);
    return passed;
}

static const struct flag cache_flags[] = {
    {.name = "namespace",
     .value = "NAME",
     .help = "only this namespace; default all that you may see"},
    {.name = "kind", .value = "artifact|kernel|graph-hash", .help = "only entries of this kind"},
    {.name = "older-than",
     .value = "TIME",
     .help = "prune what has been unused this long, as in 30d"},
    {.name = "size",
     .value = "SIZE",
     .help = "prune the least recently used down to this, as in 5G"},
    {.name = "json", .help = "print one object"},
    {0},
};

const struct command cache_command = {
    .name = "cache",
    .summary = "list, verify, prune, clear or back up the cache",
    .usage = "list|verify|prune|clear|backup FILE [FLAGS]",
    .description = "Looks after the daemon's cache, while the daemon goes on serving.\n\n"
                   "  list    prints the entries\n"
                   "  verify  reads them all, and drops the damaged ones; then the status is 4\n"
                   "  prune   removes what --older-than and --size say, and gives back free space\n"
                   "  clear   removes all but what is being downloaded\n"
                   "  backup  writes a database to FILE that can stand in for cache.db",
    .examples = "  kiln cache prune --older-than 30d\n"
                "  kiln cache clear --kind artifact\n"
                "  kiln cache backup farm-cache.db --server grpcs://farm:7433",
    .flags = {cache_flags, daemon_flags},
    .first_operand = "the action",
    .more_operands = true,
    .run = run_cache,
};
