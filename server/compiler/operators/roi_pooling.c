// Pooling over regions of interest, whose sizes are data.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/geometry.h"

extern const struct routine roi_align_routine, roi_pool_routine;

static struct value *pool_regions(struct builder *b, const struct call *call,
                                  const struct routine *routine, struct value *boxes,
                                  struct value *images, struct tuple bins, bool takes_maximum) {
    struct value *x = input(call, 0);
    require_rank(call, x, 4, 4, "the input");
    require_class(call, x, CLASS_FLOAT);
    struct tuple regions = {1, {boxes->shape.at[0]}};
    images = cast(b, expect_shape(b, images, regions, "batch_indices"), DTYPE_INT64);
    const int32_t flags[] = {x->dtype == DTYPE_DOUBLE, takes_maximum};
    struct value *inputs[] = {
        x,
        // The work depends on the boxes, so the compiler must not be the one to do it.
        demand(b, cast(b, boxes, DTYPE_DOUBLE), DEMAND_STORED),
        // Looking the images up ends a run that names one which isn't there.
        gather(b, positions(b, tuple_slice(x->shape, 0, 1), 0), regions, &images),
        constant_tensor(b, DTYPE_INT32, (struct tuple){1, {size_of(b, COUNT_OF(flags))}},
                        duplicate(b->context, flags, 1, sizeof flags)),
    };
    tuple_push(&regions, x->shape.at[1]);
    struct tensor_type output = {DTYPE_DOUBLE, tuple_join(regions, bins)};
    return cast(b, call_routine(b, routine, inputs, COUNT_OF(inputs), &output, 1).at[0], x->dtype);
}

static struct value *read_boxes(struct builder *b, const struct call *call, int columns) {
    struct value *boxes = input(call, 1);
    require_class(call, boxes, CLASS_FLOAT);
    require_rank(call, boxes, 2, 2, "rois");
    return expect_shape(b, boxes, tuple_replace(boxes->shape, 1, size_of(b, columns)), "rois");
}

static struct value *lower_roi_align(struct builder *b, struct call *call) {
    bool is_centered =
        call->version >= 16 && choice_attribute(call, "coordinate_transformation_mode",
                                                "half_pixel output_half_pixel") == 0;
    struct tuple bins = {2,
                         {size_of(b, bounded_attribute(call, "output_height", 1, INT16_MAX)),
                          size_of(b, bounded_attribute(call, "output_width", 1, INT16_MAX))}};
    struct value *boxes = times(b, read_boxes(b, call, 4), float_attribute(call, "spatial_scale"));
    struct value *start = matrix_columns(b, boxes, 0, 2);
    struct value *extent = subtract(b, matrix_columns(b, boxes, 2, 2), start);
    extent = is_centered ? extent : maximum(b, number(b, extent->dtype, 1), extent);
    struct value *counts = size_vector(b, (struct tuple){2, {bins.at[1], bins.at[0]}});
    struct value *bin = divide(b, extent, cast(b, counts, extent->dtype));
    int64_t ratio = bounded_attribute(call, "sampling_ratio", INT16_MIN, INT16_MAX);
    struct value *parts[] = {
        plus(b, start, is_centered ? -0.5 : 0),
        bin,
        ratio > 0 ? broadcast(b, integer(b, bin->dtype, ratio), bin->shape)
                  : unary(b, OP_CEIL, bin),
    };
    require_class(call, input(call, 2), CLASS_INTEGER);
    return pool_regions(b, call, &roi_align_routine, concat(b, parts, COUNT_OF(parts), 1),
                        input(call, 2), bins, choice_attribute(call, "mode", "avg max"));
}

static struct value *round_half_away(struct builder *b, struct value *x) {
    x = cast(b, x, DTYPE_DOUBLE);
    return choose(b, less(b, x, zero(b, x->dtype)), unary(b, OP_CEIL, plus(b, x, -0.5)),
                  unary(b, OP_FLOOR, plus(b, x, 0.5)));
}

static struct value *lower_max_roi_pool(struct builder *b, struct call *call) {
    struct value *rois = read_boxes(b, call, 5);
    struct value *boxes =
        times(b, matrix_columns(b, rois, 1, 4), float_attribute(call, "spatial_scale"));
    return pool_regions(b, call, &roi_pool_routine, round_half_away(b, boxes),
                        squeeze(b, matrix_columns(b, rois, 0, 1), 1),
                        sizes_attribute(call, "pooled_shape", 2, 1, 1), true);
}

#define ROI_ALIGN \
    "mode:s=avg output_height:i=1 output_width:i=1 sampling_ratio:i=0 spatial_scale:f=1"

const struct definition roi_operators[] = {
    {"MaxRoiPool", 1, 2, "pooled_shape:I! spatial_scale:f=1", lower_max_roi_pool},
    {"RoiAlign", 10, 3, ROI_ALIGN, lower_roi_align},
    {"RoiAlign", 16, 3, ROI_ALIGN " coordinate_transformation_mode:s=half_pixel", lower_roi_align},
    {0},
};
