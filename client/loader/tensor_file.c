// Reads and writes arrays as .npy and TensorProto files.
#include "client/loader/tensor_file.h"

#include "client/base/contents.h"
#include "client/base/error.h"
#include "client/loader/element_type.h"
#include "client/loader/tensor_proto.h"
#include "proto/npy.h"

#include <string.h>

static struct kiln_array *read_npy(const struct contents *file, const char *path,
                                   struct kiln_error *error) {
    struct npy_header header;
    const char *fault = npy_parse(file->bytes, file->size, &header);
    if (fault) {
        error_set(error, KILN_REFUSED, "cannot read '%s': %s", path, fault);
        return NULL;
    }
    struct kiln_array *array = kiln_array_new(header.type, header.rank, header.shape, error);
    if (array)
        npy_copy_elements(&header, file->bytes, array->data);
    return array;
}

static bool is_zip(const struct contents *file) {
    return file->size >= 4 && memcmp(file->bytes, "PK\3\4", 4) == 0;
}

struct kiln_array *kiln_array_read(const char *path, struct kiln_error *error) {
    struct contents file;
    if (!contents_load(&file, path, error))
        return NULL;
    struct kiln_array *array = NULL;
    if (file.size == 0)
        error_set(error, KILN_REFUSED, "cannot read '%s': it is empty", path);
    else if (is_zip(&file))
        error_set(error, KILN_REFUSED,
                  "cannot read '%s': it is a zip archive, such as a .npz or PyTorch file\n"
                  "  save each tensor on its own with numpy.save",
                  path);
    else if (npy_has_magic(file.bytes, file.size))
        array = read_npy(&file, path, error);
    else
        array = tensor_proto_read(file.bytes, file.size, path, error);
    contents_release(&file);
    return array;
}

bool kiln_format_holds(enum kiln_format format, int32_t type) {
    char header[NPY_MAX_FORMATTED_SIZE];
    if (format == KILN_FORMAT_NPY)
        return npy_format_header(type, 0, NULL, header) != 0;
    return format == KILN_FORMAT_PB && element_type_find(type);
}

static bool write_npy(const struct kiln_array *array, struct staged_file *file,
                      struct kiln_error *error) {
    char header[NPY_MAX_FORMATTED_SIZE];
    size_t header_size = npy_format_header(array->type, array->rank, array->shape, header);
    if (header_size == 0)
        return fail(error, KILN_REFUSED, "cannot write '%s': .npy has no rank as high as %zu",
                    file->path, array->rank);
    size_t size = kiln_array_count(array) * element_type_size(element_type_find(array->type));
    return staged_file_write(file, header, header_size, error) &&
           staged_file_write(file, array->data, size, error);
}

bool tensor_file_stage(struct staged_file *file, const struct kiln_array *array, const char *name,
                       enum kiln_format format, const char *path, struct kiln_error *error) {
    if (!kiln_format_holds(format, array->type)) {
        const char *type = kiln_type_name(array->type);
        return fail(error, KILN_REFUSED, "cannot write '%s': the format has no %s type", path,
                    type ? type : "such");
    }
    return staged_file_open(file, path, 0666, error) &&
           (format == KILN_FORMAT_NPY ? write_npy(array, file, error)
                                      : tensor_proto_write(array, name, file, error)) &&
           staged_file_close(file, error);
}

bool kiln_array_write(const struct kiln_array *array, const char *name, enum kiln_format format,
                      const char *path, struct kiln_error *error) {
    struct staged_file file = {0};
    bool written = tensor_file_stage(&file, array, name, format, path, error) &&
                   staged_file_publish(&file, error);
    staged_file_discard(&file);
    return written;
}
