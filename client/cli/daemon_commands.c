// kiln stats, kiln targets and kiln stop: the commands about the daemon itself.
#include "client/base/host_cpu.h"
#include "client/cli/daemon.h"
#include "client/cli/json.h"

#include <inttypes.h>
#include <string.h>

struct listing {
    kiln_list *(*fetch)(kiln_client *client, struct kiln_error *error);
    kiln_list *list;
};

static bool perform(kiln_client *client, void *user, struct kiln_error *error) {
    struct listing *listing = user;
    listing->list = listing->fetch(client, error);
    return listing->list != NULL;
}

static int name_width(const kiln_list *list) {
    size_t width = 0;
    for (size_t i = 0; i < kiln_list_count(list); i++)
        if (strlen(kiln_list_name(list, i)) > width)
            width = strlen(kiln_list_name(list, i));
    return (int)width;
}

static void print_table(const kiln_list *list) {
    int width = name_width(list);
    for (size_t i = 0; i < kiln_list_count(list); i++) {
        printf("%-*s  ", width, kiln_list_name(list, i));
        if (kiln_list_text(list, i))
            puts(kiln_list_text(list, i));
        else
            printf("%" PRIu64 "\n", kiln_list_number(list, i));
    }
}

static void print_json(const kiln_list *list) {
    struct json json = {0};
    json_open(&json, NULL, '{');
    for (size_t i = 0; i < kiln_list_count(list); i++)
        if (kiln_list_text(list, i))
            json_text(&json, kiln_list_name(list, i), kiln_list_text(list, i));
        else
            json_count(&json, kiln_list_name(list, i), kiln_list_number(list, i));
    json_close(&json, '}');
}

static bool run_stats(const struct arguments *arguments, struct kiln_error *error) {
    struct listing stats = {.fetch = kiln_stats};
    if (!daemon_call(arguments, (struct call){.perform = perform, .user = &stats}, error))
        return false;
    if (arguments_value(arguments, "json"))
        print_json(stats.list);
    else
        print_table(stats.list);
    kiln_list_free(stats.list);
    return true;
}

static bool run_targets(const struct arguments *arguments, struct kiln_error *error) {
    struct listing targets = {.fetch = kiln_targets};
    if (!daemon_call(arguments, (struct call){.perform = perform, .user = &targets}, error))
        return false;
    printf("%-*s  this machine: %s\n", name_width(targets.list), "native", host_cpu_target());
    print_table(targets.list);
    kiln_list_free(targets.list);
    return true;
}

static const struct flag stats_flags[] = {{.name = "json", .help = "print one object"}, {0}};

const struct command stats_command = {
    .name = "stats",
    .summary = "print the daemon's counters",
    .usage = "[FLAGS]",
    .description =
        "Prints the daemon's version and its counters of requests, work and cache contents.",
    .examples = "  kiln stats\n"
                "  kiln stats --server farm:7433 --json",
    .flags = {stats_flags, daemon_flags},
    .run = run_stats,
};

const struct command targets_command = {
    .name = "targets",
    .summary = "list the targets to compile for",
    .usage = "[FLAGS]",
    .description = "Lists the daemon's values for --target, and what native means on this machine.",
    .examples = "  kiln targets",
    .flags = {daemon_flags},
    .run = run_targets,
};

const struct command start_command = {
    .name = "start",
    .summary = "start the private daemon, and print its address",
    .usage = "[FLAGS]",
    .description = "Starts the private daemon unless it is running, and prints its address, for\n"
                   "clients that start none themselves. A daemon that is named only has to answer.",
    .examples = "  kiln start",
    .flags = {daemon_flags},
    .run = daemon_start,
};

const struct command stop_command = {
    .name = "stop",
    .summary = "end the daemon once its work is done",
    .usage = "[FLAGS]",
    .description = "Ends the daemon, and returns once its running work is done and its cache "
                   "folder is quiet.\n"
                   "If no private daemon is running, there is nothing to do and the status is 0.",
    .examples = "  kiln stop && tar -czf kiln-cache.tar.gz -C ~/.cache kiln\n"
                "  kiln stop --server unix:/run/kiln/kilnd.sock",
    .flags = {daemon_flags},
    .run = daemon_stop,
};
