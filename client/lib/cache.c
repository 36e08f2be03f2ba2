// The calls of kiln.v1.Cache.
#include "client/base/error.h"
#include "client/base/staged_file.h"
#include "client/lib/query.h"
#include "proto/cache.pb.h"
#include "proto/digest.h"

#include <unistd.h>

static kiln_v1_Scope make_scope(const char *space, const char *kind) {
    return (kiln_v1_Scope){wire_string(space), wire_string(kind)};
}

static bool read_entry(kiln_list *list, struct wire_bytes bytes) {
    kiln_v1_Page_Entry entry;
    struct digest key;
    char hex[DIGEST_HEX_SIZE];
    if (!wire_decode(bytes, kiln_v1_Page_Entry_fields, &entry) || entry.key.size != DIGEST_SIZE)
        return false;
    memcpy(&key, entry.key.data, DIGEST_SIZE);
    kiln_list *row = list_add_row(list, "entries");
    list_add_text(row, "key", wire_string(digest_to_hex(&key, hex)));
    list_add_text(row, "namespace", entry.namespace);
    list_add_text(row, "kind", entry.kind);
    list_add_number(row, "bytes", entry.bytes);
    list_add_number(row, "last_used", entry.last_used);
    return true;
}

static bool read_page(struct query *query, struct wire_bytes bytes) {
    kiln_v1_Page page;
    return wire_decode(bytes, kiln_v1_Page_fields, &page)
               ? query_read_each(query, page.entries, read_entry)
               : query_reject_malformed(query);
}

static void add_tally(kiln_list *list, const kiln_v1_Tally *tally) {
    list_add_number(list, "entries", tally->entries);
    list_add_number(list, "bytes", tally->bytes);
    list_add_number(list, "damaged_entries", tally->damaged_entries);
    list_add_number(list, "damaged_databases", tally->damaged_database);
}

static bool read_tally(struct query *query, struct wire_bytes bytes) {
    kiln_v1_Tally tally;
    if (!wire_decode(bytes, kiln_v1_Tally_fields, &tally))
        return query_reject_malformed(query);
    add_tally(query->list, &tally);
    return true;
}

kiln_list *kiln_cache_list(kiln_client *client, const char *space, const char *kind,
                           struct kiln_error *error) {
    kiln_v1_Scope scope = make_scope(space, kind);
    struct query query = {kiln_v1_Scope_fields, &scope, read_page, .is_streamed = true};
    return query_run(&query, client, "/kiln.v1.Cache/List", error);
}

kiln_list *kiln_cache_verify(kiln_client *client, const char *space, const char *kind,
                             struct kiln_error *error) {
    kiln_v1_Scope scope = make_scope(space, kind);
    struct query query = {kiln_v1_Scope_fields, &scope, .read = read_tally};
    return query_run(&query, client, "/kiln.v1.Cache/Verify", error);
}

kiln_list *kiln_cache_clear(kiln_client *client, const char *space, const char *kind,
                            struct kiln_error *error) {
    kiln_v1_Scope scope = make_scope(space, kind);
    struct query query = {kiln_v1_Scope_fields, &scope, .read = read_tally};
    return query_run(&query, client, "/kiln.v1.Cache/Clear", error);
}

kiln_list *kiln_cache_prune(kiln_client *client, const char *space, const char *kind,
                            uint64_t unused_seconds, uint64_t kept_bytes,
                            struct kiln_error *error) {
    kiln_v1_PruneRequest request = {
        .has_scope = true,
        .scope = make_scope(space, kind),
        .has_unused_seconds = true,
        .unused_seconds = unused_seconds,
        .has_kept_bytes = true,
        .kept_bytes = kept_bytes,
    };
    struct query query = {kiln_v1_PruneRequest_fields, &request, .read = read_tally};
    return query_run(&query, client, "/kiln.v1.Cache/Prune", error);
}

static bool read_backup(struct query *query, struct wire_bytes bytes) {
    kiln_v1_BackupResponse response;
    if (!wire_decode(bytes, kiln_v1_BackupResponse_fields, &response))
        return query_reject_malformed(query);
    if (response.has_tally)
        add_tally(query->list, &response.tally);
    return staged_file_write(query->user, response.data.data, response.data.size,
                             query->stream.error);
}

// It may replace yesterday's backup, so it must be on the disk first.
static bool keep_backup(struct staged_file *file, const kiln_list *tally,
                        struct kiln_error *error) {
    return (tally->count > 0 || fail(error, KILN_FAILED, "the daemon sent part of a backup")) &&
           (fsync(file->descriptor) == 0 || fail_errno(error, KILN_FAILED, "write", file->path)) &&
           staged_file_close(file, error) && staged_file_publish(file, error);
}

kiln_list *kiln_cache_backup(kiln_client *client, const char *space, const char *kind,
                             const char *path, struct kiln_error *error) {
    kiln_v1_Scope scope = make_scope(space, kind);
    struct staged_file file = {0};
    struct query query = {kiln_v1_Scope_fields, &scope, read_backup, &file, .is_streamed = true};
    if (!path || !*path) {
        error_set(error, KILN_MISUSED, "the backup's path is empty");
        return NULL;
    }
    kiln_list *tally = staged_file_open(&file, path, 0600, error)
                           ? query_run(&query, client, "/kiln.v1.Cache/Backup", error)
                           : NULL;
    if (tally && !keep_backup(&file, tally, error)) {
        kiln_list_free(tally);
        tally = NULL;
    }
    staged_file_discard(&file);
    return tally;
}
