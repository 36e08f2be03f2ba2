// Hashes of a model's nodes and values, which tell kiln_diff what corresponds to what.
#ifndef KILN_CLIENT_REPORT_FINGERPRINTS_H
#define KILN_CLIENT_REPORT_FINGERPRINTS_H

#include "client/report/model.h"

struct fingerprints {
    struct model model;
    struct row_index attributes; // the rows of their elements, by node
    uint64_t *of_operators;      // by node: its operator
    uint64_t *of_layers;         // by node: that, its attributes and the constants that it reads
    uint64_t *of_values;         // by value: all that it is computed from
    uint64_t *sorted;            // the same in ascending order
};

// Whatever the result, fingerprints_close follows.
bool fingerprints_open(struct fingerprints *prints, const kiln_report *report,
                       struct kiln_error *error);
void fingerprints_close(struct fingerprints *prints);

// Whether the model has a value with this hash.
bool fingerprints_include(const struct fingerprints *prints, uint64_t value);

#endif
