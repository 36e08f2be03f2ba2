// The steps of attention, which ONNX's and ONNX Runtime's operators put together differently.
//
// Queries, keys and values are [batch, head, position, feature], and scores are [batch, head,
// query, key]. There may be fewer heads of keys and values, each serving a run of query heads.
#ifndef KILN_COMPILER_ATTENTION_H
#define KILN_COMPILER_ATTENTION_H

#include "server/compiler/operators/formulas.h"

// From and to [batch, position, head * feature].
struct value *split_heads(struct builder *b, struct value *x, int64_t heads);
struct value *merge_heads(struct builder *b, struct value *x);
// Puts `past`, unless it is null, in front of x's positions.
struct value *after_past(struct builder *b, struct value *past, struct value *x);

// Null for `scale` means one over the root of the number of features.
struct value *attention_scores(struct builder *b, struct value *queries, struct value *keys,
                               const double *scale);
// Each key's position, to broadcast against the scores.
struct value *key_positions(struct builder *b, const struct value *scores);
// Makes the scores -infinity but where the bool tensor holds.
struct value *hide_unless(struct builder *b, struct value *is_seen, struct value *scores);
// Mixes the values by `weights`, which have the shape of the scores.
struct value *attend(struct builder *b, struct value *weights, struct value *values);

#endif
