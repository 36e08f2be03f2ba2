// Runs the steps of a compile: generate C, compile it, link, store.
#include "server/jobs/build.h"

#include "server/base/scratch.h"
#include "server/jobs/link.h"
#include "server/jobs/objects.h"

enum { LARGE_WEIGHTS = 1 << 20 };
enum { MAX_FORM_FILES = 3 };

// C source spells a byte of weights in up to four, and a binary is written three times.
enum { SCRATCH_PER_BYTE = 5 };

// The files of each form, named by what follows NAME. A binary comes first.
static const struct form_file {
    kiln_v1_File_Role role;
    const char *suffix;
} form_files[][MAX_FORM_FILES] = {
    [COMPILER_SHARED_OBJECT] = {{kiln_v1_File_Role_SHARED_OBJECT, ".so"},
                                {kiln_v1_File_Role_HEADER, ".h"}},
    [COMPILER_ARCHIVE] = {{kiln_v1_File_Role_ARCHIVE, ".a"}, {kiln_v1_File_Role_HEADER, ".h"}},
    [COMPILER_C_SOURCE] = {{kiln_v1_File_Role_HEADER, ".h"},
                           {kiln_v1_File_Role_SOURCE, ".c"},
                           {kiln_v1_File_Role_SOURCE, "_weights.c"}},
};

static const struct form_file regions_file = {kiln_v1_File_Role_REGIONS, COMPILER_REGIONS_SUFFIX};

struct file_list {
    size_t count;
    kiln_v1_File files[MAX_FORM_FILES + 1];
    char names[MAX_FORM_FILES + 1][NAME_MAX + 1];
};

static bool name_file(struct build *build, struct file_list *list, const struct form_file *form) {
    char *name = list->names[list->count];
    if (snprintf(name, NAME_MAX + 1, "%s%s", build->order->settings.name, form->suffix) > NAME_MAX)
        return fail(&build->reporter.failure, GRPC_INVALID_ARGUMENT,
                    "the name is too long for a file; give a shorter --name");
    list->files[list->count++] = (kiln_v1_File){.role = form->role, .name = wire_string(name)};
    return true;
}

static bool has_description(const struct inputs *inputs) {
    for (size_t i = 0; i < inputs->file_count; i++)
        if (inputs->files[i].role == COMPILER_BACKEND)
            return true;
    return false;
}

static bool name_files(struct build *build, struct file_list *list) {
    const struct form_file *form = form_files[build->order->settings.form];
    for (list->count = 0; list->count < MAX_FORM_FILES && form->suffix; form++)
        if (!name_file(build, list, form))
            return false;
    return !has_description(&build->order->inputs) || name_file(build, list, &regions_file);
}

static bool finish_file(struct build *build) {
    FILE *file = build->file;
    build->file = NULL;
    return !file || scratch_finish(file, &build->reporter.failure);
}

static bool write_generated(void *user, const char *name, const void *bytes, size_t size) {
    struct build *build = CONTAINER_OF(user, struct build, reporter);
    struct failure *failure = &build->reporter.failure;
    if (!build->file || strcmp(name, build->file_name) != 0) {
        snprintf(build->file_name, sizeof build->file_name, "%s", name);
        build->file = finish_file(build) ? scratch_create(build->folder, name, failure) : NULL;
    }
    if (!build->file || (size > 0 && fwrite(bytes, 1, size, build->file) != size))
        return build->file && scratch_fail(failure);
    // Large weights take long enough to pack that kernels can be compiled meanwhile.
    build->written += size;
    return build->written < LARGE_WEIGHTS || !build->product.kernels || advance_objects(build);
}

static bool generate(struct build *build) {
    struct order *order = build->order;
    struct compiler_host host =
        reporter_host(&build->reporter, &order->service->settings.limits, order->dump);
    host.write = write_generated;
    compiler_set_host(order->compilation, &host);
    bool generated = reporter_accept(
        &build->reporter, compiler_generate(order->compilation, &order->key, &build->product));
    return finish_file(build) && generated;
}

static void name_compiler(const struct order *order, char name[DIGEST_HEX_SIZE]) {
    char hex[DIGEST_HEX_SIZE];
    struct digest own = compiler_identity();
    int length = sprintf(name, "%.16s", digest_to_hex(&own, hex));
    if (order->toolchain)
        sprintf(name + length, "-%.16s", digest_to_hex(&order->toolchain->identity, hex));
}

static struct artifact *collect(struct build *build, const struct file_list *list,
                                uint64_t nanoseconds) {
    char compiler[DIGEST_HEX_SIZE];
    name_compiler(build->order, compiler);
    kiln_v1_CompileResponse_Artifact manifest = {
        .key = {build->order->key.bytes, DIGEST_SIZE},
        .graph_hash = {build->order->graph_hash.bytes, DIGEST_SIZE},
        .files = WIRE_LIST(list->files, list->count),
        .workspace_bytes = build->product.workspace_bytes,
        .weight_bytes = build->product.weight_bytes,
        .compiler = wire_string(compiler),
        .compile_milliseconds = nanoseconds / 1000000,
    };
    return artifact_collect(build->folder, manifest, reporter_warnings(&build->reporter),
                            &build->reporter.failure);
}

static struct artifact *make(struct build *build) {
    uint64_t start = uv_hrtime();
    struct file_list list;
    if (!name_files(build, &list) || !generate(build))
        return NULL;
    bool is_binary = build->order->settings.form != COMPILER_C_SOURCE;
    if (is_binary && !(finish_objects(build) && link_binary(build, list.names[0])))
        return NULL;
    return collect(build, &list, uv_hrtime() - start);
}

struct artifact *build_artifact(struct build *build) {
    struct service *service = build->order->service;
    if (!scratch_make_folder(service->settings.folder,
                             SCRATCH_PER_BYTE * build->order->inputs.received, build->folder,
                             &build->reporter.failure))
        return NULL;
    struct artifact *artifact = make(build);
    discard_objects(build);
    folder_remove_scratch(build->folder);
    if (artifact) {
        struct cache_address address = order_address(build->order);
        reporter_progress(&build->reporter, "store", 0, 0);
        artifact_share(artifact, service, &address);
        artifact_store(artifact, service, &address);
    }
    return artifact;
}
