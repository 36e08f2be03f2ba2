// Moves objects to and from a shared cache over HTTP, several at a time, on its caller's thread.
//
// One thread at a time may use a courier. It keeps its connections between transfers.
#ifndef KILN_STORAGE_SHARED_COURIER_H
#define KILN_STORAGE_SHARED_COURIER_H

#include "storage/shared/location.h"
#include "storage/shared/object.h"

enum transfer_outcome {
    TRANSFER_DONE,
    TRANSFER_ABSENT,      // the store has no such object
    TRANSFER_FAILED,      // this one did, and the next may not
    TRANSFER_UNAVAILABLE, // the store is dead, slow or overloaded
    TRANSFER_ABANDONED,
};

// Its owner sets the address and one of the next two, and keeps it until it has come back.
struct transfer {
    const struct cache_address *address;
    const struct cache_source *source; // to write
    struct unpacker *unpacker;         // to read with, once started

    enum transfer_outcome outcome;
    struct storage_error error; // if it failed, or the store is unavailable
    uint64_t milliseconds;      // that it took
};

struct courier;

// These two are for a process that has one thread.
bool couriers_prepare(void);
void couriers_finish(void);

// `location` is borrowed. `patience` is how long the store may be silent, in milliseconds.
struct courier *courier_open(const struct location *location, uint64_t patience);
// Every transfer must have come back.
void courier_close(struct courier *courier);

bool courier_has_room(const struct courier *courier);
bool courier_is_idle(const struct courier *courier);

// There must be room. Even a transfer that can't start comes back through courier_wait.
void courier_start(struct courier *courier, struct transfer *transfer);
// Returns a transfer that has ended, or NULL after some hundredths of a second.
struct transfer *courier_wait(struct courier *courier);
// Ends all transfers. They come back at once.
void courier_abandon(struct courier *courier);

uint64_t monotonic_milliseconds(void);

#endif
