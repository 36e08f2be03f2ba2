// The numbers that Stats and the metrics share, and the Stats method.
#ifndef KILN_RPC_STATS_H
#define KILN_RPC_STATS_H

#include "server/rpc/call.h"

enum { MAX_MEASURES = 48 };

enum measure_kind { COUNTER, GAUGE };

struct measure {
    const char *name;
    enum measure_kind kind;
    uint64_t value;
    const char *help;
};

// Those of one tenant, or with null the whole daemon's, which has more. Returns their number.
size_t take_measures(const struct server *server, const struct tenant *tenant,
                     struct measure measures[MAX_MEASURES]);

void answer_stats(struct call *call, struct wire_bytes message);

#endif
