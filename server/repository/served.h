/* One version of a model, open in the library as a pipeline or a session. It never changes: a
 * reload makes another, which may share its handle and its record. */
#ifndef TARN_SERVER_REPOSITORY_SERVED_H
#define TARN_SERVER_REPOSITORY_SERVED_H

#include <limits.h>

#include "server/repository/ports.h"
#include "server/repository/record.h"

/* What a version is opened from. */
typedef struct source {
  int64_t version;
  char path[PATH_MAX];
  bool is_pipeline;
  const char *folder;
  const char *title; /* In the library's metrics and accounts. */
} source_t;

typedef struct served {
  int64_t version;
  char version_text[24];
  char *path;
  const model_config_t *config;
  pipeline_t *pipeline; /* One of these two is NULL. */
  pipeline_session_t *session;
  json_t *description;
  ports_t inputs;
  ports_t outputs;
  int64_t max_batch_size; /* As clients are told it. If it is not 0, first axes are a batch's. */
  record_t *record;
} served_t;

/* Checks the files, and leaves the weights off the device until a request needs them. `out` borrows
 * `config`. `previous` is this version as it is served now, or NULL. The caller closes `out`, even
 * on failure. */
bool served_open(const source_t *source, const model_config_t *config, const served_t *previous,
                 served_t *out, failure_t *failure);
void served_close(served_t *served);

/* The limits on a pipeline's sequences, or NULL if it keeps no state between requests. */
static inline const json_t *served_sequences(const served_t *served) {
  return json_object_get(served->description, "sequences");
}

/* These call the library's function for a pipeline or for a session. */
pipeline_status_t served_submit(const served_t *served, const pipeline_request_t *request,
                                pipeline_callback_t *callback, void *context, uint64_t *id,
                                pipeline_error_t *error);
void served_cancel(const served_t *served, uint64_t id);
/* The account of one of the description's "models", or zeros. */
pipeline_model_stats_t served_account(const served_t *served, const char *model);

#endif
