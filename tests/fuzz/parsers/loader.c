// Reads the files that the loader takes: .npy, TensorProto, and an artifact's ELF headers.
#include "client/loader/elf_scan.h"
#include "client/loader/tensor_proto.h"
#include "proto/npy.h"
#include "tests/fuzz/parsers/target.h"

// The loader maps a file, where a sanitizer would miss a read within the last page.
static bool read_in_memory(const uint8_t *bytes, size_t size) {
    struct kiln_error error;
    struct npy_header header;
    const char *symbol;
    kiln_array_free(tensor_proto_read(bytes, size, "input", &error));
    if (npy_has_magic(bytes, size) && !npy_parse(bytes, size, &header)) {
        uint8_t *elements = exact_copy(bytes + header.data_offset, header.data_size);
        npy_copy_elements(&header, bytes, elements);
        free(elements);
    }
    struct contents file = {.bytes = (uint8_t *)bytes, .size = size};
    bool is_artifact = elf_find_descriptor(&file, "input", &symbol, &error);
    require(!is_artifact || strstr(symbol, "_kiln_descriptor"), "the symbol is no descriptor's");
    return is_artifact;
}

bool fuzz_input(const uint8_t *bytes, size_t size) {
    bool is_artifact = read_in_memory(bytes, size);
    struct kiln_error error = {0};
    struct kiln_array *array = kiln_array_read(as_file(bytes, size), &error);
    require(array || (error.status == KILN_REFUSED && error.message[0]), error.message);
    require(!array || kiln_array_count(array) <= 4 * size, "an array is larger than its file");
    bool is_tensor = array != NULL;
    kiln_array_free(array);
    return is_tensor || is_artifact;
}
