// Reading the fields of ONNX's protobuf messages, where anything malformed is a refusal.
#ifndef KILN_COMPILER_MESSAGE_H
#define KILN_COMPILER_MESSAGE_H

#include "proto/onnx_wire.h"
#include "server/compiler/import/fields.h"
#include "server/compiler/ir/program.h"

// A message being read, at its current field.
struct message {
    struct context *context;
    const char *type; // for refusals
    struct wire_reader reader;
    struct wire_field field;
};

struct message message_open(struct context *context, const char *type, const uint8_t *bytes,
                            size_t size);
// Moves to the next field. Returns false at the end.
bool message_next(struct message *message);
// Moves to the next field with this number.
bool message_find(struct message *message, uint32_t number);

// The current field, which must be of the fitting wire type.
struct message field_message(const struct message *message, const char *type);
int64_t field_integer(const struct message *message);
const char *field_string(const struct message *message);
// Opens a repeated number, packed or not, for field_next_number.
struct wire_reader field_numbers(const struct message *message, enum wire_type type);
bool field_next_number(const struct message *message, struct wire_reader *numbers,
                       enum wire_type type, uint64_t *number);
void field_add_integers(const struct message *message, struct integers *integers);

// A TensorProto or a SparseTensorProto as a constant.
struct value *read_tensor(struct program *program, struct message message);
struct value *read_sparse_tensor(struct program *program, struct message message);

#endif
