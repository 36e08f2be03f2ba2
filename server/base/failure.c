// Records failures, as text that any client can decode.
#include "server/base/failure.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

// The size of the well-formed character at `text`, or 0.
static size_t character_size(const uint8_t *text, size_t available) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text[0] < 0x80)
        return text[0] != 0;
    size_t size = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    if (text[0] < 0xc0 || text[0] > 0xf4 || size > available)
        return 0;
    uint32_t code = text[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < smallest[size] || code > 0x10ffff || is_surrogate ? 0 : size;
}

size_t valid_text_length(const void *text, size_t size) {
    size_t length = 0;
    for (size_t step = 1; step > 0 && length < size; length += step)
        step = character_size((const uint8_t *)text + length, size - length);
    return length;
}

bool fail(struct failure *failure, enum grpc_status status, const char *format, ...) {
    if (failure->status != GRPC_OK)
        return false;
    failure->status = status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure->text, sizeof failure->text, format, arguments);
    va_end(arguments);
    size_t size = strlen(failure->text);
    for (size_t at = 0; (at += valid_text_length(failure->text + at, size - at)) < size;)
        failure->text[at] = '?';
    return false;
}

bool fail_for_memory(struct failure *failure) {
    return fail(failure, GRPC_RESOURCE_EXHAUSTED, NO_MEMORY_MESSAGE);
}

bool fail_as_busy(struct failure *failure, uint64_t retry_milliseconds, const char *limit,
                  uint64_t value) {
    if (failure->status == GRPC_OK)
        failure->retry_milliseconds = retry_milliseconds;
    return fail(failure, GRPC_RESOURCE_EXHAUSTED,
                "the daemon is busy: it has reached its %s of %" PRIu64 "; try again later", limit,
                value);
}
