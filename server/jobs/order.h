// What a request asks for, and the steps that lead from its files to a cache key.
//
// An order belongs to its request, until a job takes it over. The steps run on the pools' threads,
// one at a time, and leave their failures with the reporter.
#ifndef KILN_JOBS_ORDER_H
#define KILN_JOBS_ORDER_H

#include "server/jobs/inputs.h"
#include "server/jobs/reporter.h"
#include "server/jobs/service.h"

struct order {
    struct service *service;
    struct requester requester;
    const char *namespace; // its tenant's name
    struct inputs inputs;
    uint64_t held_memory; // its share of the service's upload_memory
    bool dump;
    char *analyses;

    struct compilation *compilation;
    struct compiler_settings settings;
    struct compiler_file *compiler_files;
    struct toolchain *toolchain; // null for C source
    struct digest graph_hash, key;
    bool has_graph_hash, has_key, is_imported;
    bool met_damage;                    // in the cached artifact, which may still be there
    struct cache_entry *recalled;       // what the cache knows of these files, or null
    bool has_fetched[CACHE_KIND_COUNT]; // what the shared cache has been asked for

    struct task disposal;
};

// On the loop.
struct order *order_create(struct service *service, const struct requester *requester,
                           const kiln_v1_CompileRequest_Start *start, struct failure *failure);
// On the loop, which it spares the work of freeing a large model.
void order_discard(struct order *order);

// On the loop. It fails as busy while other orders hold too much.
bool order_add_chunk(struct order *order, const kiln_v1_Chunk *chunk, struct failure *failure);
// On the loop, before a wait for a worker or the client: a small file can make a large graph. It
// counts the compilation's memory with the files', and fails in the same way.
bool order_keep_compilation(struct order *order, struct failure *failure);
// On the loop. Those of an earlier import of the same files, unless this order has been imported.
struct wire_bytes order_recalled_warnings(const struct order *order);

// On any thread.
void order_count(const struct order *order, enum counter counter, int64_t amount);

bool order_open(struct order *order, struct reporter *reporter);
// Checks the options of a compile.
bool order_configure(struct order *order, struct reporter *reporter);
// Sets the graph hash if the cache knows these files.
void order_recall(struct order *order);
// Verifies and imports the uploaded files, sets the graph hash, and tells the caches.
bool order_import(struct order *order, struct reporter *reporter);
// Verifies the uploaded files, and reports every obstacle to compiling them.
void order_check(struct order *order, struct reporter *reporter);
// Verifies the uploaded files, and analyzes them. The report lasts as long as the order.
void order_analyze(struct order *order, struct reporter *reporter, struct compiler_report *report);
// Verifies the uploaded files, and makes a document of them, which lasts as long as the order.
void order_write(struct order *order, struct reporter *reporter, enum compiler_document document,
                 struct wire_bytes *contents);
// Sets the key, from the graph hash and today's toolchain. If that needs a probe, which is slow,
// and `may_probe` is false, it does nothing.
void order_make_key(struct order *order, bool may_probe, struct reporter *reporter);

// The first needs the files' digests, and the second the key.
struct cache_address order_graph_hash_address(const struct order *order);
struct cache_address order_address(const struct order *order);

#endif
