/* libkiln-report: adds profiles to the reports of kiln_analyze, compares two, and formats any.
 *
 * A report serves one thread at a time, or many that only read it. A function that can fail returns
 * false or null, and then fills `error` unless that is null. */
#ifndef KILN_REPORT_H
#define KILN_REPORT_H

#include <kiln_loader.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Formats ---- */

/* A report of one table, "joined", whose rows are the nodes, or the values if an analysis has
 * columns for them. Each value then stands with the node that computes it, and a node's own columns
 * are filled beside its first output alone, so that they still add up. */
kiln_report *kiln_report_join(const kiln_report *report, struct kiln_error *error);

/* `format` is "table", "csv" or "jsonl" for one of the tables, or "dot", "html" or "trace" for the
 * whole. `table` may be "joined"; null means that too, unless the analyses have only tables of
 * their own. The result is UTF-8 with a terminator, and goes to kiln_text_free. */
char *kiln_report_format(const kiln_report *report, const char *format, const char *table,
                         struct kiln_error *error);
void kiln_text_free(char *text);

/* ---- Profiles ---- */

/* Times each step, and counts branches and trips. The report has the analysis "steps", and the
 * session's artifact comes from the same request with the option ("probe", "steps"). After a
 * warm-up it runs at least `runs` times, and on until `milliseconds` have passed. */
bool kiln_profile_steps(kiln_report *report, kiln_session *session, const struct kiln_array *inputs,
                        size_t count, size_t runs, uint64_t milliseconds, struct kiln_error *error);

/* Runs an artifact with the option ("probe", "values") once, and notes each value's least and
 * greatest elements and its NaNs. Further calls add to those, as calibrating a quantizer needs. */
bool kiln_profile_values(kiln_report *report, kiln_session *session,
                         const struct kiln_array *inputs, size_t count, struct kiln_error *error);

/* ---- Differences ---- */

/* Says why two models have different graph hashes, given reports with the analysis "attributes".
 * The result has the table "differences", in the order in which the first model runs. */
kiln_report *kiln_diff(const kiln_report *first, const kiln_report *second,
                       struct kiln_error *error);

#ifdef __cplusplus
}
#endif

#endif
