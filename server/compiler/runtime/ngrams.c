/* Counts the n-grams of a pool in each row of tokens. */
#include "server/compiler/ir/routine.h"

#include <stdint.h>

/* == kiln_find_ngram == */
/* An entry is a length, a place in `pool` and an output column. They are sorted by length and then
 * by tokens. Returns the column, or -1. */
static int64_t kiln_find_ngram(const int64_t *entries, ptrdiff_t count, const int64_t *pool,
                               const int64_t *tokens, int64_t length, int64_t stride) {
    ptrdiff_t low = 0, high = count;
    while (low < high) {
        const ptrdiff_t middle = low + (high - low) / 2;
        const int64_t *entry = entries + 3 * middle;
        int64_t listed = entry[0], sought = length;
        for (int64_t i = 0; listed == sought && i < length; i++) {
            listed = pool[entry[1] + i];
            sought = tokens[i * stride];
        }
        if (listed == sought)
            return entry[2];
        if (listed < sought)
            low = middle + 1;
        else
            high = middle;
    }
    return -1;
}

/* == kiln_count_ngrams == */
/* From tokens[row, position], the entries, the pool and {shortest, longest, most skipped}. */
static int kiln_count_ngrams(void *const *tensors, const ptrdiff_t *sizes) {
    const int64_t *tokens = tensors[0], *limits = tensors[3];
    float *counts = tensors[4];
    const ptrdiff_t width = sizes[1], columns = sizes[7];
    for (ptrdiff_t row = 0; row < sizes[0]; row++, tokens += width, counts += columns) {
        for (ptrdiff_t column = 0; column < columns; column++)
            counts[column] = 0;
        for (int64_t length = limits[0]; length <= limits[1] && length <= width; length++) {
            const int64_t most_skipped = length == 1 ? 0 : limits[2];
            for (int64_t skip = 0; skip <= most_skipped && skip < width; skip++) {
                for (int64_t at = 0; at + (length - 1) * (skip + 1) < width; at++) {
                    const int64_t column = kiln_find_ngram(tensors[1], sizes[2], tensors[2],
                                                           tokens + at, length, skip + 1);
                    if (column >= 0)
                        counts[column]++;
                }
            }
        }
    }
    return 0;
}

/* == end == */
const struct routine ngram_routine = {"kiln_count_ngrams", kiln_count_ngrams};
