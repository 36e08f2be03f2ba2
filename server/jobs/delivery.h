// Sends one artifact to one client, a block at a time, leaving out the files that it holds.
//
// A thread reads a block, then the loop sends it, and so on in turn.
#ifndef KILN_JOBS_DELIVERY_H
#define KILN_JOBS_DELIVERY_H

#include "server/jobs/artifact.h"

// Start it zeroed.
struct delivery {
    struct digest *held;
    size_t held_count;
    struct artifact *artifact;
    size_t file;         // the next to send
    uint64_t file_start; // where it lies in the artifact's contents
    uint64_t position;   // of the next byte to send
    uint8_t *block;
    uint64_t block_start, block_end;
};

bool delivery_note_held(struct delivery *delivery, struct wire_list digests,
                        struct failure *failure);
// Starts over, and takes the caller's reference to `artifact`, which may be null.
void delivery_set_artifact(struct delivery *delivery, struct artifact *artifact);
void delivery_free(struct delivery *delivery);

bool delivery_is_complete(const struct delivery *delivery);
// Reads the block that has the next byte, if there is one. Not for the loop.
bool delivery_read(struct delivery *delivery, struct failure *failure);
// Returns false when the block has no more to send. The chunk lasts until the next read.
bool delivery_next_chunk(struct delivery *delivery, kiln_v1_Chunk *chunk);

#endif
