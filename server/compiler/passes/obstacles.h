// The faults of a model that don't hide each other, collected so that the user gets all at once.
//
// Once there is an obstacle, the program may be incomplete: an operator may lack its definition,
// and an input its type. Only the passes that look for more obstacles still run.
#ifndef KILN_COMPILER_OBSTACLES_H
#define KILN_COMPILER_OBSTACLES_H

#include "server/compiler/ir/program.h"

struct obstacle {
    const char *message;
    struct LIST_OF(const struct origin *) repeats; // further nodes with the same fault
};

struct obstacle *add_obstacle(struct program *program, const char *message);
// Runs `step`. If that is refused, makes an obstacle of it and returns false.
bool try_step(struct program *program, void (*step)(void *), void *argument);
// Reports the first `limit` of them as errors, and then how many remain.
void report_obstacles(const struct program *program, size_t limit);

// The graph's body without all that is incomplete or depends on it. Such a result is left out too,
// as is one of an unsupported type, and `outputs` gets the declarations of those that remain.
struct region *unobstructed_body(const struct program *program, struct declarations *outputs);

#endif
