// TfIdfVectorizer, on integer tokens.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/scoring.h"

#include <stdlib.h>

extern const struct routine ngram_routine;

enum weighting { WEIGHTING_TF, WEIGHTING_IDF, WEIGHTING_TFIDF };

struct ngram {
    const int64_t *tokens;
    int64_t length, column;
};

struct ngrams LIST_OF(struct ngram);

static int compare_ngrams(const void *first, const void *second) {
    const struct ngram *a = first, *b = second;
    int64_t x = a->length, y = b->length;
    for (int64_t i = 0; x == y && i < a->length; i++)
        x = a->tokens[i], y = b->tokens[i];
    return (x > y) - (x < y);
}

// The pool holds the n-grams of each length in turn, and ngram_counts says where each length
// starts.
static struct ngrams read_pool(const struct call *call) {
    struct context *context = call->builder->context;
    struct integers pool = ints_attribute(call, "pool_int64s"),
                    starts = ints_attribute(call, "ngram_counts"),
                    columns = ints_attribute(call, "ngram_indexes");
    struct ngrams ngrams = {0};
    for (size_t i = 0; i < starts.count; i++) {
        int64_t length = (int64_t)i + 1, start = starts.at[i],
                end = i + 1 < starts.count ? starts.at[i + 1] : (int64_t)pool.count;
        if (start < 0 || end < start || end > (int64_t)pool.count || (end - start) % length != 0)
            refuse(context, "ngram_counts doesn't divide the pool into whole n-grams");
        for (; start < end; start += length) {
            if (ngrams.count == columns.count)
                refuse(context, "ngram_indexes has fewer entries than the pool has n-grams");
            push(context, &ngrams,
                 (struct ngram){pool.at + start, length, columns.at[ngrams.count]});
        }
    }
    return ngrams;
}

// As runtime/ngrams.c searches them.
static struct value *sorted_entries(struct builder *b, const struct call *call) {
    struct ngrams ngrams = read_pool(call);
    if (ngrams.count > 1)
        qsort(ngrams.at, ngrams.count, sizeof *ngrams.at, compare_ngrams);
    struct integers entries = {0};
    for (size_t i = 0; i < ngrams.count; i++) {
        if (i > 0 && compare_ngrams(&ngrams.at[i - 1], &ngrams.at[i]) == 0)
            refuse(b->context, "its pool has an n-gram twice");
        push(b->context, &entries, ngrams.at[i].length);
        push(b->context, &entries, ngrams.at[i].tokens - ints_attribute(call, "pool_int64s").at);
        push(b->context, &entries, ngrams.at[i].column);
    }
    return constant_tensor(b, DTYPE_INT64,
                           (struct tuple){2, {size_of(b, (int64_t)ngrams.count), size_of(b, 3)}},
                           entries.at);
}

static int64_t column_count(const struct call *call) {
    struct integers columns = ints_attribute(call, "ngram_indexes");
    int64_t count = 0;
    for_each (column, columns) {
        if (column < 0 || column > INT32_MAX)
            refuse(call->builder->context, "ngram_indexes holds %" PRId64, column);
        count = column < count ? count : column + 1;
    }
    return count;
}

static struct value *search_limits(struct builder *b, const struct call *call) {
    const int64_t limits[] = {int_attribute(call, "min_gram_length"),
                              int_attribute(call, "max_gram_length"),
                              int_attribute(call, "max_skip_count")};
    if (limits[0] < 1 || limits[1] < limits[0] || limits[2] < 0)
        refuse(b->context, "its n-gram lengths or its max_skip_count are out of range");
    return constant_vector(b, DTYPE_INT64, duplicate(b->context, limits, 1, sizeof limits),
                           COUNT_OF(limits));
}

static struct value *lower_tf_idf(struct builder *b, struct call *call) {
    refuse_strings(call, "pool_strings");
    require_class(call, input(call, 0), CLASS_INTEGER);
    struct value *inputs[] = {feature_rows(call, DTYPE_INT64), sorted_entries(b, call),
                              integer_table(call, "pool_int64s"), search_limits(b, call)};
    struct tensor_type type = {DTYPE_FLOAT,
                               {2, {inputs[0]->shape.at[0], size_of(b, column_count(call))}}};
    struct value *y = call_routine(b, &ngram_routine, inputs, COUNT_OF(inputs), &type, 1).at[0];
    int weighting = choice_attribute(call, "mode", "TF IDF TFIDF");
    if (weighting == WEIGHTING_IDF)
        y = minimum(b, y, number(b, DTYPE_FLOAT, 1));
    if (weighting != WEIGHTING_TF && floats_attribute(call, "weights").count > 0)
        y = multiply(b, y, shaped_table(call, "weights", tuple_slice(type.shape, 1, 2)));
    return input(call, 0)->shape.rank == 1 ? squeeze(b, y, 0) : y;
}

const struct definition ngram_operators[] = {
    {"TfIdfVectorizer", 9, 1,
     "max_gram_length:i! max_skip_count:i! min_gram_length:i! mode:s! ngram_counts:I! "
     "ngram_indexes:I! pool_int64s:I pool_strings:S weights:F",
     lower_tf_idf},
    {0},
};
