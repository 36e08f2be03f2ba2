/* A stable sort of positions by integer keys, which finds the first k in O(n log k) steps. */
#include "server/compiler/ir/routine.h"

#include <stdint.h>

/* == kiln_key_precedes == */
static int kiln_key_precedes(const int64_t *a, const int64_t *b, ptrdiff_t width) {
    for (ptrdiff_t i = 0; i < width; i++)
        if (a[i] != b[i])
            return a[i] < b[i];
    return 0;
}

/* == kiln_merge_runs == */
/* Merges each pair of runs of `run` positions. Only the first `kept` of a run are sorted and read.
 */
static void kiln_merge_runs(const int64_t *keys, ptrdiff_t width, const int64_t *from, int64_t *to,
                            ptrdiff_t count, ptrdiff_t run, ptrdiff_t kept) {
    for (ptrdiff_t start = 0; start < count; start += 2 * run) {
        const ptrdiff_t middle = count - start > run ? start + run : count;
        const ptrdiff_t end = count - middle > run ? middle + run : count;
        ptrdiff_t left = start, right = middle;
        for (ptrdiff_t at = start; at < end && at - start < kept; at++) {
            const int takes_right =
                left == middle ||
                (right < end &&
                 kiln_key_precedes(keys + from[right] * width, keys + from[left] * width, width));
            to[at] = from[takes_right ? right++ : left++];
        }
    }
}

/* == kiln_argsort == */
/* keys[lists, count, width] -> order[lists, kept], scratch[2, count]; all int64.
 * Keys compare as words do, by their first difference. */
static int kiln_argsort(void *const *tensors, const ptrdiff_t *sizes) {
    const ptrdiff_t lists = sizes[0], count = sizes[1], width = sizes[2], kept = sizes[4];
    for (ptrdiff_t list = 0; kept > 0 && list < lists; list++) {
        const int64_t *const keys = (const int64_t *)tensors[0] + list * count * width;
        int64_t *const order = (int64_t *)tensors[2], *const spare = order + count;
        for (ptrdiff_t i = 0; i < count; i++)
            order[i] = i;
        for (ptrdiff_t run = 1; run < count; run *= 4) {
            kiln_merge_runs(keys, width, order, spare, count, run, kept);
            kiln_merge_runs(keys, width, spare, order, count, 2 * run, kept);
        }
        for (ptrdiff_t i = 0; i < kept; i++)
            ((int64_t *)tensors[1])[list * kept + i] = order[i];
    }
    return 0;
}

/* == end == */
const struct routine argsort_routine = {"kiln_argsort", kiln_argsort};
