// Reads the files that an operator writes for the daemon: its configuration, and its tokens.
#include "server/settings.h"

#include "tests/fuzz/parsers/target.h"

bool fuzz_input(const uint8_t *bytes, size_t size) {
    static struct settings settings;
    const char *path = as_file(bytes, size);
    struct failure of_settings = {0}, of_tokens = {0};
    settings_init(&settings);
    bool is_configuration = settings_read(&settings, path, &of_settings);
    require(is_configuration || strstr(of_settings.text, path), "a refusal doesn't name the file");
    is_configuration = is_configuration && !settings_check(&settings);

    struct credentials *credentials = credentials_load(path, &of_tokens);
    bool has_tokens = credentials != NULL;
    require(has_tokens || strstr(of_tokens.text, path), "a refusal doesn't name the file");
    credentials_free(credentials);
    return is_configuration || has_tokens;
}
