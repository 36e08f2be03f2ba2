// Observes the values of an artifact, which shows each to its probe once it is computed.
#include "client/base/error.h"
#include "client/loader/element_type.h"
#include "client/report/cells.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { LEAST, GREATEST, NANS, IS_FIRST_NAN, COLUMN_COUNT };

static const struct kiln_column heads[COLUMN_COUNT] = {
    [LEAST] = {.name = "min",
               .type = KILN_COLUMN_REAL,
               .description = "The least element that was seen"},
    [GREATEST] = {.name = "max", .type = KILN_COLUMN_REAL, .description = "The greatest"},
    [NANS] = {.name = "nans", .type = KILN_COLUMN_INTEGER, .description = "How many were NaN"},
    [IS_FIRST_NAN] = {.name = "first_nan",
                      .type = KILN_COLUMN_TRUTH,
                      .description = "Set where the first NaN appeared"},
};

struct observer {
    size_t value_count;
    double *columns[COLUMN_COUNT]; // by value; NaN until there is something to say
    size_t first_nan;
    bool is_foreign; // the artifact has values that the report lacks
};

static double element_at(int32_t type, const void *elements, size_t index) {
    switch (type) {
    case ELEMENT_FLOAT: return ((const float *)elements)[index];
    case ELEMENT_DOUBLE: return ((const double *)elements)[index];
    default: return NAN;
    }
}

static void on_value(void *user, size_t value, int32_t type, const void *elements, size_t count) {
    struct observer *observer = user;
    observer->is_foreign |= value >= observer->value_count;
    if (observer->is_foreign)
        return;
    double least = INFINITY, greatest = -INFINITY;
    size_t nans = 0;
    for (size_t i = 0; i < count; i++) {
        double element = element_at(type, elements, i);
        least = element < least ? element : least;
        greatest = element > greatest ? element : greatest;
        nans += isnan(element) != 0;
    }
    double **columns = observer->columns;
    if (nans < count) {
        columns[LEAST][value] = fmin(columns[LEAST][value], least);
        columns[GREATEST][value] = fmax(columns[GREATEST][value], greatest);
    }
    columns[NANS][value] = fmax(columns[NANS][value], 0) + (double)nans;
    if (nans > 0 && observer->first_nan == NO_ROW) {
        observer->first_nan = value;
        columns[IS_FIRST_NAN][value] = true;
    }
}

// Starts from what earlier runs have put into the report.
static bool resume(struct observer *observer, const kiln_report *report) {
    for (int i = 0; i < COLUMN_COUNT; i++) {
        const struct kiln_column *column = kiln_report_find(report, "values", heads[i].name);
        observer->columns[i] = calloc(observer->value_count + 1, sizeof(double));
        if (!observer->columns[i])
            return false;
        for (size_t value = 0; value < observer->value_count; value++) {
            observer->columns[i][value] = number_at(column, value);
            if (i == IS_FIRST_NAN && cell_at(column, value).is_set)
                observer->first_nan = value;
        }
    }
    return true;
}

static bool put_first_nan(kiln_report *report, size_t value, struct kiln_error *error) {
    const char *name = text_at(kiln_report_find(report, "values", "value_name"), value);
    size_t node = key_at(kiln_report_find(report, "values", "node"), value, SIZE_MAX);
    const char *origin = text_at(kiln_report_find(report, "nodes", "origin"), node);
    char *text;
    if ((node == NO_ROW ? asprintf(&text, "the input '%s'", name)
                        : asprintf(&text, "the output '%s' of %s", name, origin)) < 0)
        return fail_memory(error);
    struct kiln_cell cell = {.is_set = value != NO_ROW, .text = text};
    bool is_put = kiln_report_put(report,
                                  &(struct kiln_column){"summary", "first_nan", "profile",
                                                        "Where the first NaN appeared",
                                                        KILN_COLUMN_TEXT, 1, &cell},
                                  error);
    free(text);
    return is_put;
}

static bool put_observations(kiln_report *report, const struct observer *observer,
                             struct kiln_error *error) {
    bool is_put = !observer->is_foreign ||
                  fail(error, KILN_MISUSED, "the artifact isn't that of the report's model");
    for (int i = 0; is_put && i < COLUMN_COUNT; i++) {
        struct kiln_column head = heads[i];
        head.table = "values";
        head.group = "profile";
        head.count = observer->value_count;
        is_put = put_numbers(report, head, observer->columns[i], error);
    }
    return is_put && put_first_nan(report, observer->first_nan, error);
}

bool kiln_profile_values(kiln_report *report, kiln_session *session,
                         const struct kiln_array *inputs, size_t count, struct kiln_error *error) {
    struct observer observer = {.value_count = row_count(report, "values"), .first_nan = NO_ROW};
    const struct kiln_probe probe = {.user = &observer, .value = on_value};
    kiln_session_set_probe(session, &probe);
    bool is_done = (resume(&observer, report) || fail_memory(error)) &&
                   kiln_session_run(session, inputs, count, error) &&
                   put_observations(report, &observer, error);
    kiln_session_set_probe(session, NULL);
    for (int i = 0; i < COLUMN_COUNT; i++)
        free(observer.columns[i]);
    return is_done;
}
