// Loads an artifact, and checks its descriptor against this loader and this CPU.
#include "client/loader/artifact.h"

#include "client/base/error.h"
#include "client/base/host_cpu.h"
#include "client/base/path.h"
#include "client/loader/element_type.h"
#include "client/loader/elf_scan.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct kiln_artifact {
    void *library;
    const struct kiln_descriptor *descriptor;
    char path[PATH_MAX];
};

static bool is_loaded(const char *name) {
    void *library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (library)
        dlclose(library);
    return library != NULL;
}

// dlopen searches the system's folders for a name without a slash. It also answers a name that it
// has loaded with the old code, though a recompile has replaced the file since. So a name in use is
// respelled to be unique to its inode, with "./" for each 0 bit and ".//" for each 1.
static bool name_for_dlopen(const char *path, char name[PATH_MAX], struct kiln_error *error) {
    char real[PATH_MAX], detour[3 * 64 + 1] = "", *end = detour;
    struct stat status;
    if (!realpath(path, real) || stat(real, &status) != 0)
        return fail_errno(error, KILN_REFUSED, "load", path);
    if (is_loaded(real))
        for (uint64_t bits = status.st_ino; bits; bits >>= 1)
            end = stpcpy(end, bits & 1 ? ".//" : "./");
    return path_format(name, error, "%.*s%s%s", path_folder_length(real), real, detour,
                       path_name(real));
}

static bool load_symbol(kiln_artifact *artifact, const char *path, const char *symbol,
                        struct kiln_error *error) {
    char name[PATH_MAX];
    if (!name_for_dlopen(path, name, error))
        return false;
    artifact->library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (artifact->library)
        artifact->descriptor = dlsym(artifact->library, symbol);
    return artifact->descriptor ||
           fail(error, KILN_REFUSED, "cannot load '%s': %s", path, dlerror());
}

static bool load(kiln_artifact *artifact, const char *path, struct kiln_error *error) {
    struct contents file;
    const char *symbol;
    bool loaded = contents_load(&file, path, error) &&
                  elf_find_descriptor(&file, path, &symbol, error) &&
                  load_symbol(artifact, path, symbol, error);
    contents_release(&file);
    return loaded;
}

static bool check_abi(const struct kiln_descriptor *descriptor, const char *path,
                      struct kiln_error *error) {
    if (descriptor->abi == KILN_ARTIFACT_ABI &&
        KILN_HAS_FIELD(struct kiln_descriptor, descriptor, run))
        return true;
    return fail(error, KILN_REFUSED,
                "'%s' has artifact ABI %u, and this loader runs ABI %d\n"
                "  compile the model with the same version of kiln",
                path, descriptor->abi, KILN_ARTIFACT_ABI);
}

static bool check_cpu(const struct kiln_descriptor *descriptor, const char *path,
                      struct kiln_error *error) {
    cpu_feature_set host = host_cpu_features();
    bool runnable = true;
    const char *name = descriptor->cpu_features ? descriptor->cpu_features : "";
    for (size_t length; name += strspn(name, " "), (length = strcspn(name, " ")); name += length) {
        if (cpu_feature_set_has(host, name, length))
            continue;
        if (runnable)
            runnable =
                fail(error, KILN_REFUSED, "'%s' needs instructions that this CPU lacks:", path);
        error_append(error, " %.*s", (int)length, name);
    }
    if (!runnable)
        error_append(error,
                     "\n  it was compiled for %s; compile it with --target %s to run it here",
                     descriptor->target, host_cpu_target());
    return runnable;
}

static bool is_known(const struct kiln_tensor *tensor, size_t dimension_count,
                     int32_t lowest_axis) {
    const struct element_type *type = element_type_find(tensor->type);
    for (size_t i = 0; i < tensor->rank; i++)
        if (tensor->axes[i] < lowest_axis ||
            (tensor->axes[i] >= 0 && (size_t)tensor->axes[i] >= dimension_count))
            return false;
    return type && element_type_size(type) == tensor->element_size;
}

static bool check_tensors(const struct kiln_descriptor *descriptor, const char *path,
                          struct kiln_error *error) {
    for (size_t i = 0; i < descriptor->input_count + descriptor->output_count; i++) {
        bool input = i < descriptor->input_count;
        const struct kiln_tensor *tensor =
            input ? &descriptor->inputs[i] : &descriptor->outputs[i - descriptor->input_count];
        if (!is_known(tensor, descriptor->dimension_count,
                      input ? KILN_AXIS_FIXED : KILN_AXIS_COMPUTED))
            return fail(error, KILN_REFUSED,
                        "'%s' gives '%s' a type or an axis that this loader doesn't know", path,
                        tensor->name);
    }
    return true;
}

// Symbolic links stay, since the artifact's other files lie beside the name that it was given.
static bool remember_path(kiln_artifact *artifact, const char *path, struct kiln_error *error) {
    char folder[PATH_MAX];
    bool is_relative = path[0] != '/' && getcwd(folder, sizeof folder);
    return path_format(artifact->path, error, "%s%s%s", is_relative ? folder : "",
                       is_relative ? "/" : "", path);
}

const char *artifact_path(const kiln_artifact *artifact) {
    return artifact->path;
}

kiln_artifact *kiln_artifact_open(const char *path, struct kiln_error *error) {
    kiln_artifact *artifact = calloc(1, sizeof *artifact);
    if ((artifact || fail_memory(error)) && load(artifact, path, error) &&
        remember_path(artifact, path, error) && check_abi(artifact->descriptor, path, error) &&
        check_cpu(artifact->descriptor, path, error) &&
        check_tensors(artifact->descriptor, path, error))
        return artifact;
    kiln_artifact_close(artifact);
    return NULL;
}

void kiln_artifact_close(kiln_artifact *artifact) {
    if (artifact && artifact->library)
        dlclose(artifact->library);
    free(artifact);
}

const struct kiln_descriptor *kiln_artifact_descriptor(const kiln_artifact *artifact) {
    return artifact->descriptor;
}
