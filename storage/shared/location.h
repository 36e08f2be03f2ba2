// Where a shared cache is, and what proves who we are there: a URL, and the environment.
//
// Nothing here changes once it is made, so any thread may call.
#ifndef KILN_STORAGE_SHARED_LOCATION_H
#define KILN_STORAGE_SHARED_LOCATION_H

#include "storage/error.h"

enum { LOCATION_URL_SIZE = 2048 };

// The pointers are into the environment, or null.
struct location {
    char url[LOCATION_URL_SIZE];         // http or https, with no slash at its end
    const char *region;                  // set for a bucket only
    const char *token, *user, *password; // for a plain HTTP cache
    const char *authorities;             // a PEM file, to trust in place of the system's
};

// Returns NULL, or a constant phrase that says what is wrong with the URL.
const char *location_check(const char *url);

// No error quotes a URL or a variable's value, which may hold a secret by mistake.
bool location_resolve(struct location *location, const char *url, struct storage_error *error);

#endif
