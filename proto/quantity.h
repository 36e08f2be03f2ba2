// Numbers with units, as flags and settings spell them. Any thread may call.
#ifndef KILN_PROTO_QUANTITY_H
#define KILN_PROTO_QUANTITY_H

#include <stdbool.h>
#include <stdint.h>

// Each takes decimal digits and nothing around them, and fails past INT64_MAX.
bool quantity_parse_count(const char *text, uint64_t *count);
// K, M, G or T may follow, in either case, for powers of 1,024.
bool quantity_parse_size(const char *text, uint64_t *bytes);
// s, m, h or d may follow.
bool quantity_parse_time(const char *text, uint64_t *seconds);

#endif
