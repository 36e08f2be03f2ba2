// Reads AWS credentials from the environment, or from a profile in the credentials file.
#include "storage/shared/secrets.h"

#include "proto/environment.h"
#include "storage/lines.h"

#include <errno.h>
#include <limits.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

// The file has the variables' names, in any case.
static const struct field {
    const char *name;
    size_t offset, size;
} fields[] = {
    {"AWS_ACCESS_KEY_ID", offsetof(struct aws_credentials, key_id), AWS_KEY_SIZE},
    {"AWS_SECRET_ACCESS_KEY", offsetof(struct aws_credentials, secret), AWS_KEY_SIZE},
    {"AWS_SESSION_TOKEN", offsetof(struct aws_credentials, token), AWS_TOKEN_SIZE},
};

enum { FIELD_COUNT = sizeof fields / sizeof *fields };

bool fits_in_header(const char *value) {
    while (*value > ' ' && *value <= '~')
        value++;
    return !*value;
}

static bool set_field(struct aws_credentials *credentials, const struct field *field,
                      const char *value) {
    if (strlen(value) >= field->size || !fits_in_header(value))
        return false;
    memcpy((char *)credentials + field->offset, value, strlen(value) + 1);
    return true;
}

static bool check_whole(const struct aws_credentials *credentials, const char *origin,
                        struct storage_error *error) {
    return !credentials->key_id[0] == !credentials->secret[0] ||
           storage_fail(error, "%s has only one of %s and %s", origin, fields[0].name,
                        fields[1].name);
}

static bool read_variables(struct aws_credentials *credentials, struct storage_error *error) {
    static const char origin[] = "the environment";
    for (const struct field *field = fields; field < fields + FIELD_COUNT; field++) {
        const char *value = environment_value(field->name, NULL);
        if (!set_field(credentials, field, value ? value : ""))
            return storage_fail(error, "%s in %s is too long, or has a space or a line's end in it",
                                field->name, origin);
    }
    return check_whole(credentials, origin, error);
}

bool aws_check_variables(struct storage_error *error) {
    struct aws_credentials credentials;
    return read_variables(&credentials, error);
}

// The file. It is INI, but inih, as most systems build it, cuts a line short of a session token.

struct profile_reading {
    struct aws_credentials *credentials;
    const char *profile;
    bool is_within;
};

static const char *read_line(void *user, char *line) {
    struct profile_reading *reading = user;
    if (*line == '[') {
        line++;
        reading->is_within = strcmp(trim(strsep(&line, "]")), reading->profile) == 0;
        return NULL;
    }
    const char *name = trim(strsep(&line, "=:"));
    for (const struct field *field = fields; field < fields + FIELD_COUNT; field++)
        if (reading->is_within && line && strcasecmp(name, field->name) == 0 &&
            !set_field(reading->credentials, field, trim(line)))
            return "the value is too long, or has a space in it";
    return NULL;
}

bool aws_read_profile(struct aws_credentials *credentials, const char *path, const char *profile,
                      struct storage_error *error) {
    struct profile_reading reading = {credentials, profile, false};
    credentials->key_id[0] = credentials->secret[0] = credentials->token[0] = '\0';
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return true;
    return read_lines(path, read_line, &reading, error) &&
           check_whole(credentials, "the profile", error);
}

bool aws_find_credentials(struct aws_credentials *credentials, struct storage_error *error) {
    const char *named = environment_value("AWS_SHARED_CREDENTIALS_FILE", NULL),
               *profile = environment_value("AWS_PROFILE", NULL),
               *home = environment_value("HOME", NULL);
    if (!read_variables(credentials, error))
        return false;
    if (credentials->key_id[0] || (!named && !home))
        return true;
    char usual[PATH_MAX];
    snprintf(usual, sizeof usual, "%s/.aws/credentials", home ? home : "");
    return aws_read_profile(credentials, named ? named : usual, profile ? profile : "default",
                            error);
}
