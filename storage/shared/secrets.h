// Finds credentials where Amazon's own tools do. Any thread may call.
#ifndef KILN_STORAGE_SHARED_SECRETS_H
#define KILN_STORAGE_SHARED_SECRETS_H

#include "storage/error.h"

enum { AWS_KEY_SIZE = 256, AWS_TOKEN_SIZE = 16 << 10 };

// With no `key_id`, requests go unsigned.
struct aws_credentials {
    char key_id[AWS_KEY_SIZE], secret[AWS_KEY_SIZE];
    char token[AWS_TOKEN_SIZE]; // empty unless they are temporary
};

bool fits_in_header(const char *value);

// Whether the credentials in the environment, if it has any, are whole.
bool aws_check_variables(struct storage_error *error);

// Takes those in the environment, or else a profile's. The file is read anew each time, so that
// something else can renew temporary credentials.
bool aws_find_credentials(struct aws_credentials *credentials, struct storage_error *error);

// Leaves them empty if the file has no keys for this profile.
bool aws_read_profile(struct aws_credentials *credentials, const char *path, const char *profile,
                      struct storage_error *error);

#endif
