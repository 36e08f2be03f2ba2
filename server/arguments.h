// kilnd's command line.
#ifndef KILN_SERVER_ARGUMENTS_H
#define KILN_SERVER_ARGUMENTS_H

#include "proto/address.h"

#include <stddef.h>
#include <stdint.h>

enum { MAX_LISTEN_ADDRESSES = 16 };

// The strings point into the command line and the environment.
struct arguments {
    struct address addresses[MAX_LISTEN_ADDRESSES];
    size_t address_count;
    const char *cache_folder, *compiler;
    uint64_t cache_size, workers;
    uint64_t idle_exit;   // in seconds; 0 for never
    int ready_descriptor; // or -1
};

enum arguments_result { ARGUMENTS_SERVE, ARGUMENTS_ANSWERED, ARGUMENTS_WRONG };

// Prints the help, the version or what is wrong, as the case may be.
enum arguments_result arguments_parse(struct arguments *arguments, int count, char **words);

#endif
