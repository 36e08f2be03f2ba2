// Serves GET /metrics over HTTP/1.1, one request to a connection, in Prometheus's text format.
#ifndef KILN_RPC_METRICS_H
#define KILN_RPC_METRICS_H

#include "server/rpc/server.h"

bool scrape_accept(struct server *server, uv_stream_t *listener);
// Closes the connections that have taken too long.
void scrapes_tick(struct server *server);
void scrapes_close(struct server *server);

#endif
