// Runs GETs and PUTs on one libcurl multi handle, and ends those that are too slow.
#include "storage/shared/courier.h"

#include "storage/shared/secrets.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_TRANSFERS = 16, POLL_MILLISECONDS = 50, CONTINUE_MILLISECONDS = 250 };

// The slowest rates, in bytes a millisecond. Below the first a compile is quicker. Nobody waits for
// a write, and its last bytes can stay in the socket for long after libcurl has counted them.
enum { MIN_READ_RATE = 1024, MIN_WRITE_RATE = 64, MAX_WRITE_CREDIT_MILLISECONDS = 60000 };

struct slot {
    struct courier *courier;
    struct transfer *transfer; // null if the slot is free
    CURL *handle;              // null once the transfer has ended
    struct curl_slist *headers;
    struct packer packer;
    uint64_t start, deadline;
    bool is_anonymous, has_own_fault;
    char detail[CURL_ERROR_SIZE];
    char excerpt[512]; // the start of a reply that is not an object
};

struct courier {
    const struct location *location;
    uint64_t patience;
    CURLM *multi;
    uint64_t clock; // it runs only within courier_wait: the caller's pauses are not the store's
    size_t count;
    struct slot slots[MAX_TRANSFERS];
};

uint64_t monotonic_milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

bool couriers_prepare(void) {
    return curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
}

void couriers_finish(void) {
    curl_global_cleanup();
}

struct courier *courier_open(const struct location *location, uint64_t patience) {
    struct courier *courier = calloc(1, sizeof *courier);
    if (!courier || !(courier->multi = curl_multi_init())) {
        free(courier);
        return NULL;
    }
    courier->location = location;
    courier->patience = patience;
    curl_multi_setopt(courier->multi, CURLMOPT_MAXCONNECTS, (long)MAX_TRANSFERS);
    return courier;
}

void courier_close(struct courier *courier) {
    if (courier)
        curl_multi_cleanup(courier->multi);
    free(courier);
}

bool courier_has_room(const struct courier *courier) {
    return courier->count < MAX_TRANSFERS;
}

bool courier_is_idle(const struct courier *courier) {
    return courier->count == 0;
}

// Moving bytes.

// Each byte puts the deadline off, but a fast start doesn't pay for a long silence.
static void credit_progress(struct slot *slot, size_t size) {
    bool is_write = slot->transfer->source != NULL;
    uint64_t latest = slot->courier->clock + slot->courier->patience +
                      (is_write ? MAX_WRITE_CREDIT_MILLISECONDS : 0);
    slot->deadline += size / (is_write ? MIN_WRITE_RATE : MIN_READ_RATE);
    slot->deadline = slot->deadline < latest ? slot->deadline : latest;
}

static long reply_status(const struct slot *slot) {
    long status = 0;
    curl_easy_getinfo(slot->handle, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t receive_bytes(char *bytes, size_t unit, size_t count, void *user) {
    struct slot *slot = user;
    struct transfer *transfer = slot->transfer;
    size_t size = unit * count;
    if (transfer->source || reply_status(slot) != 200) {
        size_t room = sizeof slot->excerpt - 1 - strlen(slot->excerpt);
        strncat(slot->excerpt, bytes, size < room ? size : room);
        return size;
    }
    credit_progress(slot, size);
    slot->has_own_fault =
        !unpacker_write(transfer->unpacker, (const uint8_t *)bytes, size, &transfer->error);
    return slot->has_own_fault ? CURL_WRITEFUNC_ERROR : size;
}

static size_t send_bytes(char *bytes, size_t unit, size_t count, void *user) {
    struct slot *slot = user;
    uint64_t left = object_size(slot->transfer->source) - slot->packer.stream.position;
    size_t size = left < unit * count ? (size_t)left : unit * count;
    credit_progress(slot, size);
    if (packer_read(&slot->packer, (uint8_t *)bytes, size))
        return size;
    slot->has_own_fault = true;
    storage_fail(&slot->transfer->error, "its contents could not be read");
    return CURL_READFUNC_ABORT;
}

// libcurl starts over when a kept connection turns out to be dead.
static int rewind_bytes(void *user, curl_off_t offset, int origin) {
    struct slot *slot = user;
    packer_start(&slot->packer, slot->transfer->address, slot->transfer->source);
    return offset == 0 && origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_FAIL;
}

// Starting.

#define SET(slot, option, value) (curl_easy_setopt((slot)->handle, option, value) == CURLE_OK)

static bool add_header(struct slot *slot, const char *name, const char *value) {
    char *line;
    if (asprintf(&line, "%s: %s", name, value) < 0)
        return false;
    struct curl_slist *headers = curl_slist_append(slot->headers, line);
    free(line);
    slot->headers = headers ? headers : slot->headers;
    return headers && SET(slot, CURLOPT_HTTPHEADER, headers);
}

// An object has its own seal, so the signature need not cover it, which would take a second pass.
static bool sign(struct slot *slot, const char *region) {
    struct aws_credentials credentials;
    char scope[64];
    if (!aws_find_credentials(&credentials, &slot->transfer->error))
        return false;
    slot->is_anonymous = !credentials.key_id[0];
    snprintf(scope, sizeof scope, "aws:amz:%s:s3", region);
    return slot->is_anonymous ||
           (SET(slot, CURLOPT_AWS_SIGV4, scope) &&
            SET(slot, CURLOPT_USERNAME, credentials.key_id) &&
            SET(slot, CURLOPT_PASSWORD, credentials.secret) &&
            add_header(slot, "x-amz-content-sha256", "UNSIGNED-PAYLOAD") &&
            (!credentials.token[0] || add_header(slot, "x-amz-security-token", credentials.token)));
}

static bool authenticate(struct slot *slot, const struct location *location) {
    if (location->region)
        return sign(slot, location->region);
    if (location->token)
        return SET(slot, CURLOPT_HTTPAUTH, CURLAUTH_BEARER) &&
               SET(slot, CURLOPT_XOAUTH2_BEARER, location->token);
    slot->is_anonymous = !location->user;
    return SET(slot, CURLOPT_USERNAME, location->user) &&
           SET(slot, CURLOPT_PASSWORD, location->password);
}

static bool set_up_write(struct slot *slot) {
    const struct transfer *transfer = slot->transfer;
    packer_start(&slot->packer, transfer->address, transfer->source);
    return SET(slot, CURLOPT_UPLOAD, 1L) &&
           SET(slot, CURLOPT_INFILESIZE_LARGE, (curl_off_t)object_size(transfer->source)) &&
           SET(slot, CURLOPT_EXPECT_100_TIMEOUT_MS, (long)CONTINUE_MILLISECONDS) &&
           SET(slot, CURLOPT_READFUNCTION, send_bytes) && SET(slot, CURLOPT_READDATA, slot) &&
           SET(slot, CURLOPT_SEEKFUNCTION, rewind_bytes) && SET(slot, CURLOPT_SEEKDATA, slot);
}

// Redirects are not followed, so that weights and credentials go only where the operator said.
// Without QUICK_EXIT, ending a transfer would wait for a name server that doesn't answer.
static bool set_up(struct slot *slot, const struct location *location) {
    char path[OBJECT_PATH_SIZE], url[LOCATION_URL_SIZE + OBJECT_PATH_SIZE];
    object_path(slot->transfer->address, path);
    snprintf(url, sizeof url, "%s%s", location->url, path);
    return SET(slot, CURLOPT_URL, url) && SET(slot, CURLOPT_PRIVATE, slot) &&
           SET(slot, CURLOPT_NOSIGNAL, 1L) && SET(slot, CURLOPT_QUICK_EXIT, 1L) &&
           SET(slot, CURLOPT_USERAGENT, "kiln/" KILN_VERSION) &&
           SET(slot, CURLOPT_ERRORBUFFER, slot->detail) &&
           SET(slot, CURLOPT_WRITEFUNCTION, receive_bytes) && SET(slot, CURLOPT_WRITEDATA, slot) &&
           (!location->authorities || (SET(slot, CURLOPT_CAINFO, location->authorities) &&
                                       SET(slot, CURLOPT_CAPATH, NULL))) &&
           (!slot->transfer->source || set_up_write(slot)) && authenticate(slot, location);
}

static void end(struct slot *slot, enum transfer_outcome outcome) {
    slot->transfer->outcome = outcome;
    slot->transfer->milliseconds = slot->courier->clock - slot->start;
    curl_easy_cleanup(slot->handle);
    curl_slist_free_all(slot->headers);
    slot->handle = NULL;
}

void courier_start(struct courier *courier, struct transfer *transfer) {
    struct slot *slot = courier->slots;
    while (slot->transfer)
        slot++;
    *slot = (struct slot){courier, transfer, curl_easy_init(), .start = courier->clock,
                          .deadline = courier->clock + courier->patience};
    courier->count++;
    storage_fail(&transfer->error, "out of memory"); // unless something says more
    if (!slot->handle || !set_up(slot, courier->location) ||
        curl_multi_add_handle(courier->multi, slot->handle) != CURLM_OK)
        end(slot, TRANSFER_FAILED);
}

// Ending.

// Of S3's reply only the code is repeated, as the rest can quote the request's credentials.
static void explain_status(const struct slot *slot, long status) {
    const char *element = strstr(slot->excerpt, "<Code>");
    char code[64] = "";
    if (element)
        sscanf(element, "<Code>%63[A-Za-z0-9]", code);
    bool lacks_credentials = slot->is_anonymous && (status == 401 || status == 403);
    storage_fail(&slot->transfer->error, "the store answered %ld%s%s%s", status, code[0] ? " " : "",
                 code, lacks_credentials ? ", and no credentials are set" : "");
}

static enum transfer_outcome judge(const struct slot *slot, CURLcode result) {
    struct transfer *transfer = slot->transfer;
    long status = reply_status(slot);
    if (slot->has_own_fault)
        return TRANSFER_FAILED;
    if (result != CURLE_OK && status < 300) {
        storage_fail(&transfer->error, "%s",
                     slot->detail[0] ? slot->detail : curl_easy_strerror(result));
        return TRANSFER_UNAVAILABLE;
    }
    if (transfer->source && status / 100 == 2)
        return TRANSFER_DONE;
    if (!transfer->source && status == 200)
        return unpacker_finish(transfer->unpacker, &transfer->error) ? TRANSFER_DONE
                                                                     : TRANSFER_FAILED;
    if (!transfer->source && status == 404 && !strstr(slot->excerpt, "<Code>NoSuchBucket<"))
        return TRANSFER_ABSENT;
    explain_status(slot, status);
    return status >= 500 || status == 429 ? TRANSFER_UNAVAILABLE : TRANSFER_FAILED;
}

static void stop(struct slot *slot, enum transfer_outcome outcome) {
    curl_multi_remove_handle(slot->courier->multi, slot->handle);
    end(slot, outcome);
}

static void advance(struct courier *courier) {
    int count;
    uint64_t start = monotonic_milliseconds();
    curl_multi_poll(courier->multi, NULL, 0, POLL_MILLISECONDS, NULL);
    curl_multi_perform(courier->multi, &count);
    for (const CURLMsg *message; (message = curl_multi_info_read(courier->multi, &count));) {
        struct slot *slot;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, (char **)&slot);
        stop(slot, judge(slot, message->data.result));
    }
    for (struct slot *slot = courier->slots; slot < courier->slots + MAX_TRANSFERS; slot++) {
        if (slot->handle && courier->clock >= slot->deadline) {
            storage_fail(&slot->transfer->error, "the store is too slow for shared-cache-timeout");
            stop(slot, TRANSFER_UNAVAILABLE);
        }
    }
    courier->clock += monotonic_milliseconds() - start;
}

static struct transfer *take_ended(struct courier *courier) {
    for (struct slot *slot = courier->slots; slot < courier->slots + MAX_TRANSFERS; slot++) {
        struct transfer *transfer = slot->transfer;
        if (transfer && !slot->handle) {
            slot->transfer = NULL;
            courier->count--;
            return transfer;
        }
    }
    return NULL;
}

struct transfer *courier_wait(struct courier *courier) {
    struct transfer *transfer = take_ended(courier);
    if (transfer)
        return transfer;
    advance(courier);
    return take_ended(courier);
}

void courier_abandon(struct courier *courier) {
    for (struct slot *slot = courier->slots; slot < courier->slots + MAX_TRANSFERS; slot++)
        if (slot->handle)
            stop(slot, TRANSFER_ABANDONED);
}
