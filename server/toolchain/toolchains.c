// Keeps one toolchain for each architecture, and lets one thread at a time probe.
#include "server/toolchain/toolchains.h"

#include "server/base/log.h"

void toolchains_open(struct toolchains *toolchains, const struct toolchain_settings *settings,
                     const struct folder *folder) {
    *toolchains = (struct toolchains){
        .settings = *settings,
        .folder = folder,
        .probe_lock = PTHREAD_MUTEX_INITIALIZER,
        .known_lock = PTHREAD_MUTEX_INITIALIZER,
    };
}

void toolchains_close(struct toolchains *toolchains) {
    for (size_t i = 0; i < COMPILER_ARCHITECTURE_COUNT; i++)
        toolchain_release(toolchains->known[i]);
}

static struct toolchain **slot_of(struct toolchains *toolchains,
                                  enum compiler_architecture architecture) {
    bool is_cross = toolchain_cross_compiler(architecture) != NULL;
    return &toolchains->known[is_cross ? architecture : COMPILER_ANY_ARCHITECTURE];
}

struct toolchain *toolchains_recall(struct toolchains *toolchains,
                                    enum compiler_architecture architecture) {
    pthread_mutex_lock(&toolchains->known_lock);
    struct toolchain *toolchain = toolchain_retain(*slot_of(toolchains, architecture));
    pthread_mutex_unlock(&toolchains->known_lock);
    if (toolchain && toolchain_seems_current(toolchain))
        return toolchain;
    toolchain_release(toolchain);
    return NULL;
}

static void remember(struct toolchains *toolchains, struct toolchain **slot,
                     struct toolchain *toolchain) {
    char hex[DIGEST_HEX_SIZE];
    log_line(LEVEL_INFO, "the C compiler is %s, in toolchain %.16s%s", toolchain->programs[TOOL_CC],
             digest_to_hex(&toolchain->identity, hex),
             toolchain->is_confined ? ", and runs in a sandbox" : "");
    pthread_mutex_lock(&toolchains->known_lock);
    toolchain_release(*slot);
    *slot = toolchain_retain(toolchain);
    pthread_mutex_unlock(&toolchains->known_lock);
}

static struct toolchain *probe_anew(struct toolchains *toolchains,
                                    enum compiler_architecture architecture,
                                    struct failure *failure) {
    const struct toolchain_settings *settings = &toolchains->settings;
    const char *cross = toolchain_cross_compiler(architecture);
    struct toolchain *toolchain = toolchain_probe(
        cross ? cross : settings->compiler, settings->search_path, toolchains->folder, failure);
    if (!toolchain || !sandbox_adopt(toolchain, settings->sandbox, toolchains->folder, failure)) {
        toolchain_release(toolchain);
        return NULL;
    }
    remember(toolchains, slot_of(toolchains, architecture), toolchain);
    return toolchain;
}

struct toolchain *toolchains_probe(struct toolchains *toolchains,
                                   enum compiler_architecture architecture,
                                   struct failure *failure) {
    pthread_mutex_lock(&toolchains->probe_lock);
    struct toolchain *toolchain = toolchains_recall(toolchains, architecture);
    if (!toolchain)
        toolchain = probe_anew(toolchains, architecture, failure);
    pthread_mutex_unlock(&toolchains->probe_lock);
    return toolchain;
}
