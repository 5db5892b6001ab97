/* What a client can ask for. Both protocols route to these. */
#ifndef TARN_SERVER_CALLS_OPERATIONS_H
#define TARN_SERVER_CALLS_OPERATIONS_H

#include "server/calls/call.h"

/* In inference.c. The call needs a `dialect`. */
extern const operation_t infer;

/* In protocol.c. The three that ask whether something is live or ready fail if it is not. */
extern const operation_t server_live, server_ready, server_metadata;
extern const operation_t model_ready, model_metadata, model_configuration, model_statistics;
extern const operation_t repository_index, load_model, unload_model;

/* In status.c, for the page and for Prometheus. The answer of `metrics` is one string. */
extern const operation_t status_report, graph_report, metrics;

/* Adds a sample to the history that status_report gives. Call it once a second. */
void status_take_sample(void);

#endif
