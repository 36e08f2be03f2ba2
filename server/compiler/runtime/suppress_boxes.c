/* The greedy choice of boxes that NonMaxSuppression makes. */
#include "server/compiler/ir/routine.h"

#include <stdint.h>

/* == kiln_shared_length == */
/* Along one axis, of two boxes that are each two low coordinates and then two high ones. */
static float kiln_shared_length(const float *a, const float *b) {
    return (a[2] < b[2] ? a[2] : b[2]) - (a[0] > b[0] ? a[0] : b[0]);
}

/* == kiln_boxes_overlap == */
static int kiln_boxes_overlap(const float *a, const float *b, float threshold) {
    const float height = kiln_shared_length(a, b), width = kiln_shared_length(a + 1, b + 1);
    if (height <= 0 || width <= 0)
        return 0;
    /* Stored, so that no product fuses with the sum and a tie falls alike on every target. */
    const volatile float areas[3] = {(a[2] - a[0]) * (a[3] - a[1]), (b[2] - b[0]) * (b[3] - b[1]),
                                     height * width};
    return areas[2] / (areas[0] + areas[1] - areas[2]) > threshold;
}

/* == kiln_box_is_suppressed == */
static int kiln_box_is_suppressed(const float *boxes, int64_t box, const int64_t *chosen,
                                  ptrdiff_t count, float threshold) {
    for (ptrdiff_t i = 0; i < count; i++)
        if (kiln_boxes_overlap(boxes + 4 * box, boxes + 4 * chosen[3 * i + 2], threshold))
            return 1;
    return 0;
}

/* == kiln_suppress_boxes == */
/* boxes[batch, count, 4], candidates[batch, classes, count], limit, threshold
 *     -> chosen[at least batch * classes * min(count, limit), 3], the number chosen.
 * Candidates are positions of boxes, the best first, or -1 for none. */
static int kiln_suppress_boxes(void *const *tensors, const ptrdiff_t *sizes) {
    const ptrdiff_t count = sizes[1], classes = sizes[4], lists = sizes[0] * classes;
    const int64_t limit = *(const int64_t *)tensors[2];
    const float threshold = *(const float *)tensors[3];
    ptrdiff_t total = 0;
    for (ptrdiff_t list = 0; list < lists; list++) {
        const float *const boxes = (const float *)tensors[0] + list / classes * count * 4;
        const int64_t *const candidates = (const int64_t *)tensors[1] + list * count;
        int64_t *const chosen = (int64_t *)tensors[4] + 3 * total;
        ptrdiff_t kept = 0;
        for (ptrdiff_t i = 0; i < count && kept < limit; i++) {
            if (candidates[i] < 0 ||
                kiln_box_is_suppressed(boxes, candidates[i], chosen, kept, threshold))
                continue;
            chosen[3 * kept] = list / classes;
            chosen[3 * kept + 1] = list % classes;
            chosen[3 * kept++ + 2] = candidates[i];
        }
        total += kept;
    }
    *(int64_t *)tensors[5] = total;
    return 0;
}

/* == end == */
const struct routine suppress_boxes_routine = {"kiln_suppress_boxes", kiln_suppress_boxes};
