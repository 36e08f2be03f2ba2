// The differences that kiln_diff has found, and the comparison of two nodes' own properties.
#ifndef KILN_CLIENT_REPORT_DIFFERENCES_H
#define KILN_CLIENT_REPORT_DIFFERENCES_H

#include "client/report/fingerprints.h"

enum { SIDES = 2, PHRASE_SIZE = 512 };

// A row of each model, either of which may be NO_ROW.
struct pair {
    size_t at[SIDES];
};

struct phrase {
    char text[PHRASE_SIZE];
};

struct comparison {
    struct fingerprints sides[SIDES];
    struct difference *differences;
    size_t count, capacity;
    bool lacks_memory;
};

// Cuts what is too long.
__attribute__((format(printf, 1, 2))) struct phrase phrase(const char *pattern, ...);

// Notes that `subject` of these nodes is one thing in the first model, and another in the second.
// `rank` puts it in order: a position among the first model's nodes.
void note_difference(struct comparison *comparison, size_t rank, struct pair nodes,
                     const char *kind, struct phrase subject, const struct phrase both[SIDES]);
// Notes a difference only if the phrases differ.
void compare_phrases(struct comparison *comparison, struct pair nodes, const char *kind,
                     struct phrase subject, const struct phrase both[SIDES]);
// Compares their operators and attributes.
void compare_operators(struct comparison *comparison, struct pair nodes);

// Makes the report, and frees the differences.
kiln_report *finish_comparison(struct comparison *comparison, struct kiln_error *error);

#endif
