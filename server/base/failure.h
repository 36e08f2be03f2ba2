// Why a request has failed, in the terms that its client gets. Any thread may call.
#ifndef KILN_SERVER_BASE_FAILURE_H
#define KILN_SERVER_BASE_FAILURE_H

#include "proto/grpc.h"

#define NO_MEMORY_MESSAGE "the daemon is out of memory"

enum { FAILURE_TEXT_SIZE = 4096 };

struct failure {
    enum grpc_status status;      // GRPC_OK until something fails
    char text[FAILURE_TEXT_SIZE]; // valid UTF-8; empty if the compiler has reported the cause
    uint64_t retry_milliseconds;  // if not 0, the daemon is only busy
};

// Records a failure unless there is one already. All return false, for the caller to pass on.
__attribute__((format(printf, 3, 4))) bool fail(struct failure *failure, enum grpc_status status,
                                                const char *format, ...);
bool fail_for_memory(struct failure *failure);
// The same for a daemon that is only busy. `limit` names the setting that has been reached.
bool fail_as_busy(struct failure *failure, uint64_t retry_milliseconds, const char *limit,
                  uint64_t value);

// The length of the longest start of `text` that is valid UTF-8 and has no null character. Stock
// clients reject a whole message for one string that isn't UTF-8.
size_t valid_text_length(const void *text, size_t size);

#endif
