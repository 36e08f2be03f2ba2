// kilnd's command line.
#ifndef KILN_SERVER_ARGUMENTS_H
#define KILN_SERVER_ARGUMENTS_H

#include "server/settings.h"

struct arguments {
    struct settings settings;
    int ready_descriptor; // or -1
    bool only_checks;
};

enum arguments_result { ARGUMENTS_SERVE, ARGUMENTS_ANSWERED, ARGUMENTS_WRONG };

// Reads the configuration file too. Unless the daemon is to serve, it prints the answer or the
// fault.
enum arguments_result arguments_parse(struct arguments *arguments, int count, char **words);

#endif
