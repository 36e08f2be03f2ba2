// Answers plain HTTP: the metrics, which are totals and name no namespace, and the health check.
#include "server/rpc/metrics.h"

#include "server/rpc/stats.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { MAX_SCRAPES = 64, REQUEST_SIZE = 8 << 10, SCRAPE_MILLISECONDS = 10000 };

struct scrape {
    union socket socket;
    struct server *server;
    LIST_ENTRY(scrape) link;
    uint64_t start_time;
    size_t request_size;
    char request[REQUEST_SIZE + 1], head[256], *body;
    uv_write_t write;
};

// The text.

static void introduce(FILE *text, const char *name, const char *type, const char *help) {
    fprintf(text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void print_measure(FILE *text, const char *prefix, const struct measure *measure) {
    char name[128];
    bool is_counter = measure->kind == COUNTER;
    snprintf(name, sizeof name, "%s_%s%s", prefix, measure->name, is_counter ? "_total" : "");
    introduce(text, name, is_counter ? "counter" : "gauge", measure->help);
    fprintf(text, "%s %" PRIu64 "\n", name, measure->value);
}

static void print_histogram(FILE *text, const char *name, const struct histogram *histogram,
                            const char *help) {
    uint64_t count = 0;
    introduce(text, name, "histogram", help);
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        fprintf(text, "%s_bucket{le=\"%g\"} %" PRIu64 "\n", name, histogram_bounds[i],
                count += histogram->counts[i]);
    count += histogram->counts[HISTOGRAM_BUCKETS];
    fprintf(text, "%s_bucket{le=\"+Inf\"} %" PRIu64 "\n%s_sum %.6f\n%s_count %" PRIu64 "\n", name,
            count, name, histogram->seconds, name, count);
}

static uint64_t count_descriptors(void) {
    uint64_t count = 0;
    DIR *directory = opendir("/proc/self/fd");
    for (const struct dirent *entry; directory && (entry = readdir(directory));)
        count += entry->d_name[0] != '.';
    if (directory)
        closedir(directory);
    return count;
}

static void print_process(FILE *text) {
    size_t resident = 0;
    struct rusage usage = {0};
    struct rlimit limit = {0};
    uv_resident_set_memory(&resident);
    getrusage(RUSAGE_SELF, &usage);
    getrlimit(RLIMIT_NOFILE, &limit);
    const struct measure list[] = {
        {"resident_memory_bytes", GAUGE, resident, "The daemon's own resident memory."},
        {"cpu_seconds", COUNTER, (uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec),
         "The daemon's own processor time."},
        {"open_fds", GAUGE, count_descriptors(), "Open descriptors."},
        {"max_fds", GAUGE, limit.rlim_cur, "The limit on open descriptors."},
    };
    for (size_t i = 0; i < sizeof list / sizeof *list; i++)
        print_measure(text, "process", &list[i]);
}

static void print_metrics(FILE *text, const struct server *server) {
    struct measure measures[MAX_MEASURES];
    for (size_t i = 0, count = take_measures(server, NULL, measures); i < count; i++)
        print_measure(text, "kiln", &measures[i]);
    introduce(text, "kiln_calls_total", "counter", "Calls of any method, by their status.");
    for (enum grpc_status status = GRPC_OK; status <= GRPC_UNAUTHENTICATED; status++)
        fprintf(text, "kiln_calls_total{status=\"%s\"} %" PRIu64 "\n", grpc_status_name(status),
                server->calls_ended[status]);
    print_histogram(text, "kiln_hit_duration_seconds", &server->service->hit_times,
                    "From a hit's headers until its last chunk is queued.");
    print_histogram(text, "kiln_queue_duration_seconds", &server->service->queue_times,
                    "How long compiles waited for a worker.");
    print_histogram(text, "kiln_compile_duration_seconds", &server->service->compile_times,
                    "How long compiles took once they had one.");
    introduce(text, "kiln_build_info", "gauge", "The daemon's version.");
    fputs("kiln_build_info{version=\"" KILN_VERSION "\"} 1\n", text);
    print_process(text);
}

// The connections.

static void free_scrape(uv_handle_t *handle) {
    struct scrape *scrape = handle->data;
    free(scrape->body);
    free(scrape);
}

static void close_scrape(struct scrape *scrape) {
    if (uv_is_closing(&scrape->socket.handle))
        return;
    LIST_REMOVE(scrape, link);
    scrape->server->scrape_count--;
    uv_close(&scrape->socket.handle, free_scrape);
}

static void on_written(uv_write_t *write, int status) {
    (void)status;
    close_scrape(CONTAINER_OF(write, struct scrape, write));
}

static bool asks_for(const struct scrape *scrape, const char *start) {
    return strncmp(scrape->request, start, strlen(start)) == 0 &&
           strspn(scrape->request + strlen(start), " ?") > 0;
}

// Returns the status. HAProxy can't send gRPC's health check, nor Kubernetes over TLS.
static const char *print_answer(FILE *text, const struct scrape *scrape) {
    if (asks_for(scrape, "GET /metrics")) {
        print_metrics(text, scrape->server);
        return "200 OK";
    }
    if (asks_for(scrape, "GET /health")) {
        bool is_serving = scrape->server->phase == SERVER_SERVING;
        fputs(is_serving ? "SERVING\n" : "NOT_SERVING\n", text);
        return is_serving ? "200 OK" : "503 Service Unavailable";
    }
    fputs("there is only GET /metrics and GET /health here\n", text);
    return "404 Not Found";
}

static bool respond(struct scrape *scrape) {
    size_t size;
    FILE *text = open_memstream(&scrape->body, &size);
    if (!text)
        return false;
    const char *status = print_answer(text, scrape);
    if (fclose(text) != 0)
        return false;
    snprintf(scrape->head, sizeof scrape->head,
             "HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
             "Content-Length: %zu\r\nConnection: close\r\n\r\n",
             status, size);
    uv_buf_t buffers[] = {{scrape->head, strlen(scrape->head)}, {scrape->body, size}};
    uv_read_stop(&scrape->socket.stream);
    return uv_write(&scrape->write, &scrape->socket.stream, buffers, 2, on_written) == 0;
}

// With no room left, libuv reports an error to on_read.
static void lend_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
    (void)suggested;
    struct scrape *scrape = handle->data;
    *buffer =
        (uv_buf_t){scrape->request + scrape->request_size, REQUEST_SIZE - scrape->request_size};
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer) {
    (void)buffer;
    struct scrape *scrape = stream->data;
    scrape->request_size += size > 0 ? (size_t)size : 0;
    bool is_whole = strstr(scrape->request, "\n\r\n") || strstr(scrape->request, "\n\n");
    if (size < 0 || (is_whole && !respond(scrape)))
        close_scrape(scrape);
}

bool scrape_accept(struct server *server, uv_stream_t *listener) {
    struct scrape *scrape = calloc(1, sizeof *scrape);
    if (!scrape)
        return false;
    scrape->server = server;
    scrape->start_time = uv_now(server->loop);
    socket_init(&scrape->socket, server->loop, listener->type, scrape);
    uv_unref(&scrape->socket.handle); // it doesn't put off the daemon's end
    LIST_INSERT_HEAD(&server->scrapes, scrape, link);
    server->scrape_count++;
    if (uv_accept(listener, &scrape->socket.stream) != 0 || server->scrape_count > MAX_SCRAPES ||
        uv_read_start(&scrape->socket.stream, lend_buffer, on_read) != 0)
        close_scrape(scrape);
    return true;
}

void scrapes_tick(struct server *server) {
    for (struct scrape *scrape = LIST_FIRST(&server->scrapes), *next; scrape; scrape = next) {
        next = LIST_NEXT(scrape, link);
        if (uv_now(server->loop) - scrape->start_time >= SCRAPE_MILLISECONDS)
            close_scrape(scrape);
    }
}

void scrapes_close(struct server *server) {
    while (!LIST_EMPTY(&server->scrapes))
        close_scrape(LIST_FIRST(&server->scrapes));
}
