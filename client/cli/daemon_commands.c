// kiln stats, targets, start and stop: the commands about the daemon itself.
#include "client/base/host_cpu.h"
#include "client/cli/daemon.h"
#include "client/cli/lists.h"

struct listing {
    kiln_list *(*fetch)(kiln_client *client, struct kiln_error *error);
    kiln_list *list;
};

static bool perform(kiln_client *client, void *user, struct kiln_error *error) {
    struct listing *listing = user;
    listing->list = listing->fetch(client, error);
    return listing->list != NULL;
}

static void print_stats_as_json(const kiln_list *stats, double hit_rate) {
    struct json json = {0};
    json_open(&json, NULL, '{');
    json_values(&json, stats);
    json_real(&json, "hit_rate", hit_rate);
    json_rows(&json, stats, "jobs");
    json_rows(&json, stats, "recent_failures");
    json_close(&json, '}');
}

static void print_section(const kiln_list *stats, const char *table, const char *heading) {
    if (!kiln_list_row(stats, table, 0))
        return;
    printf("\n%s:\n", heading);
    print_rows(stats, table);
}

// A request that shared a compile was spared one too, but it had to wait like a miss.
static double measure_hit_rate(const kiln_list *stats) {
    uint64_t hits = number_named(stats, "hits") + number_named(stats, "shared_hits");
    uint64_t answered = hits + number_named(stats, "misses") + number_named(stats, "joined");
    return answered ? (double)hits / (double)answered : 0;
}

static bool run_stats(const struct arguments *arguments, struct kiln_error *error) {
    struct listing stats = {.fetch = kiln_stats};
    if (!daemon_call(arguments, (struct call){.perform = perform, .user = &stats}, error))
        return false;
    double hit_rate = measure_hit_rate(stats.list);
    if (arguments_value(arguments, "json")) {
        print_stats_as_json(stats.list, hit_rate);
    } else {
        print_values(stats.list);
        printf("%-*s  %.1f%%\n", name_width(stats.list), "hit_rate", 100 * hit_rate);
        print_section(stats.list, "jobs", "Running and queued");
        print_section(stats.list, "recent_failures", "Recent failures");
    }
    kiln_list_free(stats.list);
    return true;
}

static bool run_targets(const struct arguments *arguments, struct kiln_error *error) {
    struct listing targets = {.fetch = kiln_targets};
    if (!daemon_call(arguments, (struct call){.perform = perform, .user = &targets}, error))
        return false;
    printf("%-*s  this machine: %s\n", name_width(targets.list), "native", host_cpu_target());
    print_values(targets.list);
    kiln_list_free(targets.list);
    return true;
}

static const struct flag stats_flags[] = {{.name = "json", .help = "print one object"}, {0}};

const struct command stats_command = {
    .name = "stats",
    .summary = "print the daemon's counters, jobs and recent failures",
    .usage = "[FLAGS]",
    .description =
        "Prints the daemon's version and its counters of requests, work and cache contents,\n"
        "the compiles that are running or queued, and the last ten failures. A token shows its "
        "own\n"
        "namespace's.",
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
