// Recognizes the files that people send in place of an ONNX model.
#include "server/compiler/import/import.h"

#define EXPORT_IT "\n  export the model to ONNX first"
#define FROM_PYTORCH "\n  load it in PyTorch and export it with torch.onnx.export"
#define SAVE_BINARY "\n  load it with onnx.load, and save it under a name that ends in .onnx"
#define IN_UTF16 "text in UTF-16\n  save it as UTF-8"
#define MAGIC(offset, bytes) offset, bytes, sizeof(bytes) - 1

static const struct signature {
    size_t offset;
    const char *bytes;
    size_t size;
    const char *verdict;
} signatures[] = {
    {MAGIC(0, "version https://git-lfs"),
     "a Git LFS pointer, not the model itself\n  fetch the model with `git lfs pull`"},
    {MAGIC(0, "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"), "a PyTorch checkpoint, not ONNX" FROM_PYTORCH},
    {MAGIC(0, "\x80\x02"), "a Python pickle, such as a PyTorch checkpoint, not ONNX" EXPORT_IT},
    {MAGIC(0, "\x80\x03"), "a Python pickle, such as a PyTorch checkpoint, not ONNX" EXPORT_IT},
    {MAGIC(0, "\x80\x04"), "a Python pickle, such as a PyTorch checkpoint, not ONNX" EXPORT_IT},
    {MAGIC(0, "\x80\x05"), "a Python pickle, such as a PyTorch checkpoint, not ONNX" EXPORT_IT},
    {MAGIC(0, "PK\x03\x04"), "a zip archive, not ONNX\n  unpack the model from it"},
    {MAGIC(0, "\x1f\x8b"), "compressed with gzip\n  unpack it first"},
    {MAGIC(0, "\x89HDF"), "an HDF5 file, such as a Keras model, not ONNX" EXPORT_IT},
    {MAGIC(0, "\x93NUMPY"), "a NumPy array, not an ONNX model"},
    {MAGIC(0, "\177ELF"), "a program or a library, not an ONNX model"},
    {MAGIC(0, "GGUF"), "a GGUF file, not ONNX" EXPORT_IT},
    {MAGIC(4, "TFL3"), "a TFLite model, not ONNX"},
    {MAGIC(4, "ORTM"), "in ONNX Runtime's own format\n  use the .onnx file that it was made from"},
    {MAGIC(5, "\0\0\0{\""), "a safetensors file, which holds weights but no graph" EXPORT_IT},
    {MAGIC(0, "\xff\xfe"), IN_UTF16},
    {MAGIC(0, "\xfe\xff"), IN_UTF16},
    {MAGIC(0, "ir_version:"), "in protobuf's text format, not ONNX's own" SAVE_BINARY},
    {MAGIC(0, "{\n  \"ir_version\""), "an ONNX model in JSON" SAVE_BINARY},
    {MAGIC(0, "<!DOCTYPE"), "a web page, not an ONNX model\n  download the raw file"},
    {MAGIC(0, "<!doctype"), "a web page, not an ONNX model\n  download the raw file"},
    {MAGIC(0, "<html"), "a web page, not an ONNX model\n  download the raw file"},
};

// torch.save writes a zip archive whose first member is FOLDER/data.pkl.
static bool is_pytorch_archive(const uint8_t *bytes, size_t size) {
    return size > 4 && memcmp(bytes, "PK\x03\x04", 4) == 0 &&
           memmem(bytes, size < 512 ? size : 512, "data.pkl", 8);
}

const char *recognize_other_format(const uint8_t *bytes, size_t size) {
    if (size == 0)
        return "empty";
    if (is_pytorch_archive(bytes, size))
        return "a PyTorch checkpoint, not ONNX" FROM_PYTORCH;
    for (size_t i = 0; i < COUNT_OF(signatures); i++) {
        const struct signature *signature = &signatures[i];
        if (size >= signature->offset + signature->size &&
            memcmp(bytes + signature->offset, signature->bytes, signature->size) == 0)
            return signature->verdict;
    }
    return NULL;
}
