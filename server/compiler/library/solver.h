// What the parts of the relation solver share.
#ifndef KILN_COMPILER_SOLVER_H
#define KILN_COMPILER_SOLVER_H

#include "server/compiler/library/environment.h"

struct solver {
    struct environment *e;
    const struct clause *clause;
    bool may_invert; // equations are solved only once no name can simply be read off
    bool has_learned;
};

// relation.c.

// Whether evaluating would meet something that isn't known yet.
bool has_unknown(const struct environment *e, const struct syntax *syntax);
// These bind what isn't known yet, and otherwise require it. A shape is a tensor's or a group's.
void give_shape(struct solver *s, const char *name, struct tuple shape);
void give_type(struct solver *s, struct binding *tensor, enum dtype dtype);

// named_relations.c. Each returns whether the clause has been decided.

bool solve_same_type(struct solver *s);
bool solve_broadcast(struct solver *s);
bool solve_reduce(struct solver *s);

#endif
