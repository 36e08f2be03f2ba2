// NumPy's .npy format, versions 1 to 3. Nothing here allocates or keeps state.
#ifndef KILN_PROTO_NPY_H
#define KILN_PROTO_NPY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The rank is NumPy's own limit, and a header of that rank fits the size.
enum { NPY_MAX_RANK = 64, NPY_MAX_FORMATTED_SIZE = 2048 };

struct npy_header {
    int32_t type; // ONNX's TensorProto.DataType
    size_t element_size;
    size_t rank;
    size_t shape[NPY_MAX_RANK];
    bool fortran_order, big_endian;
    size_t data_offset, data_size; // in bytes, and known to lie within the file
};

bool npy_has_magic(const uint8_t *file, size_t size);

// Parses the header of a whole file. Returns NULL, or a static phrase that says what is wrong with
// the file, such as "its data is cut short".
const char *npy_parse(const uint8_t *file, size_t size, struct npy_header *header);

// Writes the `data_size` bytes of a parsed file's elements in row-major, little-endian order, with
// each bool as 0 or 1.
void npy_copy_elements(const struct npy_header *header, const uint8_t *file, uint8_t *elements);

// Writes what precedes row-major, little-endian elements in a file, and returns its size. Returns 0
// for a type or rank that the format lacks.
size_t npy_format_header(int32_t type, size_t rank, const size_t *shape,
                         char text[NPY_MAX_FORMATTED_SIZE]);

#endif
