// Reading FlatBuffers, where anything that points outside the file is a refusal.
//
// Fields are numbered from 0 in the order of the schema, where a union takes two numbers. What is
// absent reads as the default, an empty table or an empty vector.
#ifndef KILN_COMPILER_FLATBUFFER_H
#define KILN_COMPILER_FLATBUFFER_H

#include "server/compiler/base/context.h"
#include "server/compiler/ir/dtype.h"

struct flat_file {
    struct context *context;
    const uint8_t *bytes;
    size_t size;
};

struct flat_table {
    const struct flat_file *file;
    size_t start, offsets, field_count;
};

// All its elements lie within the file.
struct flat_vector {
    const struct flat_file *file;
    enum dtype dtype;
    size_t start, count;
};

// The address of `size` bytes at `offset`.
const uint8_t *flat_bytes(const struct flat_file *file, uint64_t offset, uint64_t size);
struct flat_table flat_root(const struct flat_file *file);

bool flat_has(struct flat_table table, size_t field);
int64_t flat_integer(struct flat_table table, size_t field, enum dtype dtype, int64_t fallback);
float flat_float(struct flat_table table, size_t field);
const char *flat_string(struct flat_table table, size_t field);
struct flat_table flat_child(struct flat_table table, size_t field);
struct flat_vector flat_numbers(struct flat_table table, size_t field, enum dtype dtype);
struct flat_vector flat_tables(struct flat_table table, size_t field);

// These two refuse an index past the end.
union scalar flat_number_at(struct flat_vector vector, size_t index);
struct flat_table flat_table_at(struct flat_vector vector, size_t index);

#endif
