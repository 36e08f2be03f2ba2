// Reading the fields of ONNX's protobuf messages, where anything malformed is a refusal.
#ifndef KILN_COMPILER_MESSAGE_H
#define KILN_COMPILER_MESSAGE_H

#include "proto/onnx_wire.h"
#include "server/compiler/base/table.h"
#include "server/compiler/import/fields.h"
#include "server/compiler/ir/program.h"

struct function;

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

// These search a message from its current field on.

// The last occurrence of a string field, or "".
const char *string_field(struct message message, uint32_t number);
// The same for a domain, which is "" for ONNX's own.
const char *domain_field(struct message message, uint32_t number);
// Returns a table from domains to int64_t.
const struct table *read_opsets(struct message owner, uint32_t number);
// Null if there is no such entry.
const char *find_metadata(struct message owner, uint32_t number, const char *key);

// For messages: a node's or a function's source mark, its place in the text, or else `fallback`.
const char *find_place(struct message owner, uint32_t metadata, const char *fallback);

// What a NodeProto calls, and where it stands but for its index and parent; not its attributes.
// `function` is the one that holds it, if any.
struct onnx_operator *read_operator(struct message node, const struct table *opsets,
                                    const struct function *function);
// Reads the defaults of a function's attributes, its inputs and, if it is a composite, the rest.
void read_function_body(struct program *program, struct function *function);
// The ModelProto that the model's file is or, as text, stands for.
struct message open_model(const struct program *program);
// Imports it, with the libraries.
void read_model(struct program *program, struct message model);
// Adds the functions of the model, and then of each library file, to the program's libraries.
void read_libraries(struct program *program, struct message model);

// A TensorProto or a SparseTensorProto as a constant.
struct value *read_tensor(struct program *program, struct message message);
struct value *read_sparse_tensor(struct program *program, struct message message);

// Returns false unless the tensor's elements are in an external file.
bool find_external_bytes(struct program *program, struct message message, const uint8_t **bytes,
                         size_t *size);

#endif
