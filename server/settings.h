// kilnd's settings. Each is both a flag and a line of the configuration file.
#ifndef KILN_SERVER_SETTINGS_H
#define KILN_SERVER_SETTINGS_H

#include "proto/address.h"
#include "server/rpc/server.h"

#include <stdio.h>

enum { MAX_ADDRESSES = 16, MAX_SETTINGS = 48 };

struct address_list {
    struct address at[MAX_ADDRESSES];
    size_t count;
};

struct settings {
    struct address_list addresses, metrics_addresses;
    char cache_folder[PATH_MAX], compiler[PATH_MAX];
    uint64_t cache_size, workers;
    uint64_t sandbox, log_format, log_level; // their enums
    uint64_t allow_unauthenticated;
    char shared_url[LOCATION_URL_SIZE]; // empty for none
    uint64_t shared_mode, shared_timeout;
    struct access_settings access;
    struct job_limits limits;
    struct server_settings server;
    bool is_given[MAX_SETTINGS]; // by the file or the command line, whichever is being read
};

void settings_init(struct settings *settings);

// Names the settings one by one, and returns NULL past the last. A switch's flag takes no value.
const char *setting_name(size_t index, bool *is_switch);
// Returns NULL, or what is wrong. A relative path gets `folder`, which may be empty, in front.
const char *settings_set(struct settings *settings, size_t index, const char *value,
                         const char *folder);

// Reads lines of the form NAME = VALUE. What is set afterwards replaces them.
bool settings_read(struct settings *settings, const char *path, struct failure *failure);

// Returns NULL, or why the settings don't go together.
const char *settings_check(const struct settings *settings);

void settings_print_help(FILE *stream);

#endif
