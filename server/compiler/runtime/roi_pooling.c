/* Pools over regions of interest.
 *
 * Both routines take images[image, channel, y, x], boxes[region, column] of doubles, each region's
 * image, which must exist, and two flags: whether the images hold doubles, and whether to take
 * maxima. They give doubles, as [region, channel, row, column]. Any box is safe, and costs at most
 * what its image does.
 */
#include "server/compiler/ir/routine.h"

#include <math.h>
#include <stdint.h>

/* == kiln_roi_plane == */
struct kiln_roi_plane {
    const void *images;
    ptrdiff_t start, height, width;
    int holds_doubles, takes_maximum;
};

/* == kiln_roi_pixel == */
static double kiln_roi_pixel(const struct kiln_roi_plane *plane, ptrdiff_t y, ptrdiff_t x) {
    const ptrdiff_t at = plane->start + y * plane->width + x;
    return plane->holds_doubles ? ((const double *)plane->images)[at]
                                : (double)((const float *)plane->images)[at];
}

/* == kiln_roi_clamp == */
/* NaN becomes 0. */
static double kiln_roi_clamp(double x, double high) {
    return x > high ? high : x > 0 ? x : 0;
}

/* == kiln_roi_greater == */
static double kiln_roi_greater(double a, double b) {
    return b > a ? b : a;
}

/* == kiln_roi_sample == */
/* The sum of the four weighted neighbors or, as ONNX defines the mode `max`, the greatest. */
static double kiln_roi_sample(const struct kiln_roi_plane *plane, double y, double x) {
    if (!(y >= -1 && y <= (double)plane->height && x >= -1 && x <= (double)plane->width))
        return 0;
    y = kiln_roi_clamp(y, (double)plane->height - 1);
    x = kiln_roi_clamp(x, (double)plane->width - 1);
    const ptrdiff_t top = (ptrdiff_t)y, bottom = top + (top + 1 < plane->height);
    const ptrdiff_t left = (ptrdiff_t)x, right = left + (left + 1 < plane->width);
    const double down = y - (double)top, across = x - (double)left;
    const double a = (1 - down) * (1 - across) * kiln_roi_pixel(plane, top, left);
    const double b = (1 - down) * across * kiln_roi_pixel(plane, top, right);
    const double c = down * (1 - across) * kiln_roi_pixel(plane, bottom, left);
    const double d = down * across * kiln_roi_pixel(plane, bottom, right);
    return plane->takes_maximum ? kiln_roi_greater(kiln_roi_greater(a, b), kiln_roi_greater(c, d))
                                : a + b + c + d;
}

/* == kiln_roi_line == */
/* A bin's samples along one axis, less most of those that miss the image. */
struct kiln_roi_line {
    double first, step;
    ptrdiff_t count;
};

/* == kiln_roi_find_line == */
/* box[0], box[2] and box[4] are the region's start, and a bin's size and number of samples. */
static struct kiln_roi_line kiln_roi_find_line(const double *box, ptrdiff_t bin, ptrdiff_t size) {
    struct kiln_roi_line line = {0, box[2] / box[4], 0};
    double count = box[4];
    line.first = box[0] + (double)bin * box[2] + line.step / 2;
    if (line.step > 0.25) {
        const double skipped = kiln_roi_clamp(floor((-1 - line.first) / line.step), count);
        line.first += skipped * line.step;
        count = kiln_roi_clamp(count - skipped, 4 * ((double)size + 3));
    }
    line.count = count > 0 && count < 1e15 ? (ptrdiff_t)count : 0;
    return line;
}

/* == kiln_roi_align_bin == */
static double kiln_roi_align_bin(const struct kiln_roi_plane *plane, const double *box,
                                 const ptrdiff_t *bin, const ptrdiff_t *bins) {
    const struct kiln_roi_line ys = kiln_roi_find_line(box + 1, bin[0], plane->height);
    const struct kiln_roi_line xs = kiln_roi_find_line(box, bin[1], plane->width);
    const double samples = box[4] * box[5], taken = (double)ys.count * (double)xs.count;
    double result = plane->takes_maximum && taken > 0 && taken == samples ? -HUGE_VAL : 0;
    (void)bins;
    if (plane->height == 0 || plane->width == 0)
        return 0;
    for (ptrdiff_t i = 0; i < ys.count; i++) {
        for (ptrdiff_t j = 0; j < xs.count; j++) {
            const double sample = kiln_roi_sample(plane, ys.first + (double)i * ys.step,
                                                  xs.first + (double)j * xs.step);
            result = plane->takes_maximum ? kiln_roi_greater(result, sample) : result + sample;
        }
    }
    return plane->takes_maximum || taken == 0 ? result : result / samples;
}

/* == kiln_roi_edge == */
/* Where a bin starts along one axis, before rounding. box[0] and box[2] are the region's ends. */
static double kiln_roi_edge(const double *box, ptrdiff_t bin, ptrdiff_t bins) {
    const float size = (float)kiln_roi_greater(1, box[2] - box[0] + 1) / (float)bins;
    const float offset = (float)bin * size;
    return box[0] + (double)offset;
}

/* == kiln_roi_pool_bin == */
static double kiln_roi_pool_bin(const struct kiln_roi_plane *plane, const double *box,
                                const ptrdiff_t *bin, const ptrdiff_t *bins) {
    const double height = (double)plane->height, width = (double)plane->width;
    const ptrdiff_t top =
        (ptrdiff_t)kiln_roi_clamp(kiln_roi_edge(box + 1, bin[0], bins[0]), height);
    const ptrdiff_t left = (ptrdiff_t)kiln_roi_clamp(kiln_roi_edge(box, bin[1], bins[1]), width);
    const ptrdiff_t bottom =
        (ptrdiff_t)kiln_roi_clamp(ceil(kiln_roi_edge(box + 1, bin[0] + 1, bins[0])), height);
    const ptrdiff_t right =
        (ptrdiff_t)kiln_roi_clamp(ceil(kiln_roi_edge(box, bin[1] + 1, bins[1])), width);
    double result = top < bottom && left < right ? -HUGE_VAL : 0;
    for (ptrdiff_t y = top; y < bottom; y++)
        for (ptrdiff_t x = left; x < right; x++)
            result = kiln_roi_greater(result, kiln_roi_pixel(plane, y, x));
    return result;
}

/* == kiln_roi_each_bin == */
static int kiln_roi_each_bin(void *const *tensors, const ptrdiff_t *sizes,
                             double (*pool)(const struct kiln_roi_plane *, const double *,
                                            const ptrdiff_t *, const ptrdiff_t *)) {
    const double *boxes = tensors[1];
    const int64_t *images = tensors[2];
    const int32_t *flags = tensors[3];
    double *output = tensors[4];
    const ptrdiff_t channels = sizes[1], regions = sizes[4], columns = sizes[5], *bins = sizes + 10;
    struct kiln_roi_plane plane = {tensors[0], 0, sizes[2], sizes[3], flags[0], flags[1]};
    for (ptrdiff_t region = 0; region < regions; region++) {
        for (ptrdiff_t channel = 0; channel < channels; channel++) {
            ptrdiff_t bin[2];
            plane.start =
                ((ptrdiff_t)images[region] * channels + channel) * plane.height * plane.width;
            for (bin[0] = 0; bin[0] < bins[0]; bin[0]++)
                for (bin[1] = 0; bin[1] < bins[1]; bin[1]++)
                    *output++ = pool(&plane, boxes + region * columns, bin, bins);
        }
    }
    return 0;
}

/* == kiln_roi_align == */
/* A box is its start, a bin's size and a bin's number of samples, each along x and then y. */
static int kiln_roi_align(void *const *tensors, const ptrdiff_t *sizes) {
    return kiln_roi_each_bin(tensors, sizes, kiln_roi_align_bin);
}

/* == kiln_roi_pool == */
/* A box is its first and its last pixel, each as x and then y. */
static int kiln_roi_pool(void *const *tensors, const ptrdiff_t *sizes) {
    return kiln_roi_each_bin(tensors, sizes, kiln_roi_pool_bin);
}

/* == end == */
const struct routine roi_align_routine = {"kiln_roi_align", kiln_roi_align};
const struct routine roi_pool_routine = {"kiln_roi_pool", kiln_roi_pool};
