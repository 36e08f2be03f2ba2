// The operators of ai.onnx.ml that prepare features or pass results on.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/crossing.h"
#include "server/compiler/operators/scoring.h"

#include <math.h>

enum norm { NORM_MAX, NORM_L1, NORM_L2 };

// A table with one entry, or one for each feature.
static struct value *for_each_feature(struct builder *b, struct value *table, struct value *x,
                                      const char *what) {
    const struct expr *count = table->shape.at[0], *features = x->shape.at[x->shape.rank - 1];
    if (!expr_is(count, 1) && !require_equal(b, features, count))
        refuse(b->context, "it has %s %s for %s features", expr_text(count), what,
               expr_text(features));
    return cast(b, table, x->dtype);
}

static struct value *numbers(const struct call *call, int least_rank, int most_rank) {
    require_class(call, input(call, 0), CLASS_NUMBER);
    require_rank(call, input(call, 0), least_rank, most_rank, "X");
    return input(call, 0);
}

static struct value *lower_scaler(struct builder *b, struct call *call) {
    struct value *x = numbers(call, 1, MAX_RANK);
    x = x->dtype == DTYPE_DOUBLE ? x : cast(b, x, DTYPE_FLOAT);
    if (has_attribute(call, "offset"))
        x = subtract(b, x, for_each_feature(b, float_table(call, "offset"), x, "offsets"));
    if (has_attribute(call, "scale"))
        x = multiply(b, x, for_each_feature(b, float_table(call, "scale"), x, "scales"));
    return cast(b, x, DTYPE_FLOAT);
}

// A row whose norm is zero stays as it is.
static struct value *lower_normalizer(struct builder *b, struct call *call) {
    struct value *x = cast(b, numbers(call, 1, 2), DTYPE_FLOAT);
    int kind = choice_attribute(call, "norm", "MAX L1 L2");
    struct value *terms = kind == NORM_MAX  ? x
                          : kind == NORM_L1 ? unary(b, OP_ABS, x)
                                            : multiply(b, x, x);
    struct value *norm =
        reduce(b, kind == NORM_MAX ? OP_MAXIMUM : OP_ADD, terms, 1U << (x->shape.rank - 1), true);
    norm = kind == NORM_L2 ? unary(b, OP_SQRT, norm) : norm;
    return choose(b, equal(b, norm, zero(b, DTYPE_FLOAT)), x, divide(b, x, norm));
}

static struct value *lower_binarizer(struct builder *b, struct call *call) {
    struct value *x = as_real(b, numbers(call, 0, MAX_RANK));
    return cast(b, less(b, number(b, x->dtype, float_attribute(call, "threshold")), x),
                input(call, 0)->dtype);
}

static struct value *lower_imputer(struct builder *b, struct call *call) {
    struct value *x = numbers(call, 1, MAX_RANK), *is_missing, *table;
    if (dtype_is(x->dtype, CLASS_FLOAT)) {
        double missing = float_attribute(call, "replaced_value_float");
        is_missing = isnan(missing) ? is_nan(b, x) : equal(b, x, number(b, x->dtype, missing));
        table = float_table(call, "imputed_value_floats");
    } else {
        is_missing = equal(b, cast(b, x, DTYPE_INT64),
                           integer(b, DTYPE_INT64, int_attribute(call, "replaced_value_int64")));
        table = integer_table(call, "imputed_value_int64s");
    }
    return choose(b, is_missing, for_each_feature(b, table, x, "imputed values"), x);
}

static struct value *lower_extractor(struct builder *b, struct call *call) {
    struct value *x = input(call, 0), *wanted = input(call, 1), *indices[MAX_RANK];
    require_rank(call, x, 1, MAX_RANK, "X");
    require_class(call, wanted, CLASS_INTEGER);
    x = x->shape.rank == 1 ? unsqueeze(b, x, 0) : x;
    int last = x->shape.rank - 1;
    struct tuple shape = tuple_replace(x->shape, last, shape_count(b->context, wanted->shape));
    for (int axis = 0; axis < last; axis++)
        indices[axis] = positions(b, shape, axis);
    indices[last] = reshape(b, cast(b, wanted, DTYPE_INT64), tuple_slice(shape, last, last + 1));
    return gather(b, x, shape, indices);
}

// Each input is cut or padded to its stated width.
static struct value *lower_vectorizer(struct builder *b, struct call *call) {
    struct integers widths = ints_attribute(call, "inputdimensions");
    if (widths.count != call->inputs.count || widths.count == 0)
        refuse(b->context, "inputdimensions has %zu entries for %zu inputs", widths.count,
               call->inputs.count);
    struct values parts = {0};
    for_each (width, widths) {
        struct value *x = input(call, parts.count);
        require_rank(call, x, 1, MAX_RANK, "an input");
        if (width < 0 || width > INT32_MAX)
            refuse(b->context, "inputdimensions holds %" PRId64, width);
        x = x->shape.rank == 1 ? unsqueeze(b, x, 0) : x;
        struct tuple rows = {2,
                             {x->shape.at[0], shape_count(b->context, tuple_remove(x->shape, 0))}};
        x = reshape(b, cast(b, x, DTYPE_FLOAT), rows);
        push(b->context, &parts, pad_with_zeros(b, x, tuple_replace(rows, 1, size_of(b, width))));
    }
    return concat(b, parts.at, parts.count, 1);
}

static struct value *lower_one_hot(struct builder *b, struct call *call) {
    refuse_strings(call, "cats_strings");
    struct value *x = cast(b, numbers(call, 0, MAX_RANK), DTYPE_INT64);
    struct value *matches =
        equal(b, unsqueeze(b, x, x->shape.rank), integer_table(call, "cats_int64s"));
    struct value *hot = cast(b, matches, DTYPE_FLOAT);
    if (!int_attribute(call, "zeros"))
        fail_if_any(
            b, equal(b, reduce(b, OP_ADD, hot, 1U << x->shape.rank, false), zero(b, DTYPE_FLOAT)));
    return hot;
}

// The keys or the values, from whichever attribute has them.
static struct value *encoder_table(struct builder *b, const struct call *call, const char *role) {
    const char *tensor = format(b->context, "%s_tensor", role),
               *floats = format(b->context, "%s_floats", role);
    refuse_strings(call, format(b->context, "%s_strings", role));
    if (has_attribute(call, tensor))
        return along_axis(b, tensor_attribute(call, tensor), 0, 1);
    return has_attribute(call, floats) ? float_table(call, floats)
                                       : integer_table(call, format(b->context, "%s_int64s", role));
}

static struct value *encoder_default(struct builder *b, const struct call *call, enum dtype dtype) {
    if (has_attribute(call, "default_tensor"))
        return tensor_attribute(call, "default_tensor");
    return dtype_is(dtype, CLASS_FLOAT) ? number(b, dtype, float_attribute(call, "default_float"))
                                        : integer(b, dtype, int_attribute(call, "default_int64"));
}

// NaN matches NaN, and of equal keys the last counts.
static struct value *lower_label_encoder(struct builder *b, struct call *call) {
    struct value *keys = encoder_table(b, call, "keys"), *values = encoder_table(b, call, "values");
    values = expect_shape(b, values, keys->shape, "the list of values");
    int rank = input(call, 0)->shape.rank;
    struct value *x = unsqueeze(b, input(call, 0), rank), *matches = equal(b, x, keys);
    if (dtype_is(x->dtype, CLASS_FLOAT))
        matches = binary(b, OP_OR, matches, binary(b, OP_AND, is_nan(b, x), is_nan(b, keys)));
    struct value *none = zero(b, DTYPE_INT64), *places = plus(b, positions(b, keys->shape, 0), 1);
    struct value *place =
        reduce(b, OP_MAXIMUM, choose(b, matches, places, none), 1U << rank, false);
    place = maximum(b, place, none);
    struct value *parts[] = {
        reshape(b, encoder_default(b, call, values->dtype), (struct tuple){1, {size_of(b, 1)}}),
        values};
    return gather(b, concat(b, parts, 2, 0), place->shape, &place);
}

// An artifact gives only tensors, so the scores stay in the order of the labels.
static struct value *lower_zip_map(struct builder *b, struct call *call) {
    (void)b;
    return input(call, 0);
}

#define ENCODER                                                                           \
    "default_float:f=-0 default_int64:i=-1 default_string:s keys_floats:F keys_int64s:I " \
    "keys_strings:S values_floats:F values_int64s:I values_strings:S"

const struct definition feature_operators[] = {
    {"ArrayFeatureExtractor", 1, 2, "", lower_extractor, 0, KEEPS_TYPES},
    {"Binarizer", 1, 1, "threshold:f=0", lower_binarizer},
    {"FeatureVectorizer", 1, VARIADIC, "inputdimensions:I!", lower_vectorizer},
    {"Imputer", 1, 1,
     "imputed_value_floats:F imputed_value_int64s:I replaced_value_float:f=0 "
     "replaced_value_int64:i=0",
     lower_imputer},
    {"LabelEncoder", 2, 1, ENCODER, lower_label_encoder},
    {"LabelEncoder", 4, 1, ENCODER " default_tensor:t keys_tensor:t values_tensor:t",
     lower_label_encoder},
    {"Normalizer", 1, 1, "norm:s=MAX", lower_normalizer},
    {"OneHotEncoder", 1, 1, "cats_int64s:I cats_strings:S zeros:i=1", lower_one_hot},
    {"Scaler", 1, 1, "offset:F scale:F", lower_scaler},
    {"ZipMap", 1, 1, "classlabels_int64s:I classlabels_strings:S", lower_zip_map, 0, KEEPS_TYPES},
    {0},
};
