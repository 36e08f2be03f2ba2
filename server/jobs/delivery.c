// Cuts an artifact's blocks into the chunks of its files.
#include "server/jobs/delivery.h"

#include <stdlib.h>

_Static_assert((int)CACHE_CHUNK_SIZE <= (int)GRPC_CHUNK_SIZE, "a block must fit in a message");

bool delivery_note_held(struct delivery *delivery, struct wire_list digests,
                        struct failure *failure) {
    for (struct wire_bytes digest; wire_next(&digests, &digest);) {
        if (digest.size != DIGEST_SIZE)
            return fail(failure, GRPC_INVALID_ARGUMENT,
                        "a held digest has %zu bytes; a SHA-256 digest has %d", digest.size,
                        DIGEST_SIZE);
        if (!delivery->held)
            delivery->held = calloc(digests.count + 1, sizeof *delivery->held);
        if (!delivery->held)
            return fail_for_memory(failure);
        memcpy(&delivery->held[delivery->held_count++], digest.data, DIGEST_SIZE);
    }
    return true;
}

static bool is_held(const struct delivery *delivery, const kiln_v1_File *file) {
    for (size_t i = 0; i < delivery->held_count; i++)
        if (memcmp(&delivery->held[i], file->digest.data, DIGEST_SIZE) == 0)
            return true;
    return false;
}

bool delivery_is_complete(const struct delivery *delivery) {
    return delivery->file == delivery->artifact->file_count;
}

static void skip_finished_files(struct delivery *delivery) {
    for (; !delivery_is_complete(delivery); delivery->file++) {
        const kiln_v1_File *file = &delivery->artifact->files[delivery->file];
        uint64_t file_end = delivery->file_start + file->size;
        if (delivery->position < file_end && !is_held(delivery, file))
            return;
        delivery->position = delivery->file_start = file_end;
    }
}

void delivery_set_artifact(struct delivery *delivery, struct artifact *artifact) {
    artifact_release(delivery->artifact);
    free(delivery->block);
    *delivery = (struct delivery){
        .held = delivery->held,
        .held_count = delivery->held_count,
        .artifact = artifact,
    };
    if (artifact)
        skip_finished_files(delivery);
}

void delivery_free(struct delivery *delivery) {
    delivery_set_artifact(delivery, NULL);
    free(delivery->held);
    *delivery = (struct delivery){0};
}

bool delivery_read(struct delivery *delivery, struct failure *failure) {
    if (delivery_is_complete(delivery))
        return true;
    uint64_t size = delivery->artifact->size;
    if (!delivery->block)
        delivery->block = malloc(cache_chunk_size(size, 0));
    if (!delivery->block)
        return fail_for_memory(failure);
    uint64_t start = delivery->position - delivery->position % CACHE_CHUNK_SIZE;
    if (!artifact_read(delivery->artifact, start, delivery->block, failure))
        return false;
    delivery->block_start = start;
    delivery->block_end = start + cache_chunk_size(size, start);
    return true;
}

bool delivery_next_chunk(struct delivery *delivery, kiln_v1_Chunk *chunk) {
    if (delivery_is_complete(delivery) || delivery->position >= delivery->block_end)
        return false;
    uint64_t file_end = delivery->file_start + delivery->artifact->files[delivery->file].size;
    uint64_t end = file_end < delivery->block_end ? file_end : delivery->block_end;
    *chunk = (kiln_v1_Chunk){
        .file = (uint32_t)delivery->file,
        .data = {delivery->block + (delivery->position - delivery->block_start),
                 (size_t)(end - delivery->position)},
    };
    delivery->position = end;
    skip_finished_files(delivery);
    return true;
}
