// Parses counts, sizes and times.
#include "proto/quantity.h"

#include <ctype.h>
#include <string.h>

static bool parse(const char *text, const char *units, const int64_t *factors, uint64_t *result) {
    int64_t number = 0;
    const char *at = text;
    for (; isdigit((unsigned char)*at); at++)
        if (__builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, *at - '0', &number))
            return false;
    const char *unit = *at && !at[1] ? strchr(units, *at) : NULL;
    if (at == text || (*at && !unit) ||
        (unit && __builtin_mul_overflow(number, factors[(unit - units) % 4], &number)))
        return false;
    *result = (uint64_t)number;
    return true;
}

bool quantity_parse_count(const char *text, uint64_t *count) {
    return parse(text, "", (const int64_t[4]){0}, count);
}

bool quantity_parse_size(const char *text, uint64_t *bytes) {
    static const int64_t factors[] = {1 << 10, 1 << 20, 1 << 30, INT64_C(1) << 40};
    return parse(text, "KMGTkmgt", factors, bytes);
}

bool quantity_parse_time(const char *text, uint64_t *seconds) {
    static const int64_t factors[] = {1, 60, 3600, 86400};
    return parse(text, "smhd", factors, seconds);
}
