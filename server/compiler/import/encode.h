// Writing protobuf fields. Each call appends one field to the message that `out` ends in.
#ifndef KILN_COMPILER_ENCODE_H
#define KILN_COMPILER_ENCODE_H

#include "proto/onnx_wire.h"
#include "server/compiler/base/text.h"

void encode_integer(struct text *out, uint32_t field, int64_t value);
void encode_float(struct text *out, uint32_t field, float value);
void encode_string(struct text *out, uint32_t field, const char *value);
// A StringStringEntryProto.
void encode_entry(struct text *out, uint32_t field, const char *key, const char *value);
// An OperatorSetIdProto.
void encode_opset(struct text *out, uint32_t field, const char *domain, int64_t version);
// A field as it was read.
void encode_copy(struct text *out, const struct wire_field *field);

// Returns what encode_close needs. All that is written between the two is the field's content.
size_t encode_open(struct text *out, uint32_t field);
void encode_close(struct text *out, size_t start);

#endif
