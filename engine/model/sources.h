/* The files that a compiled model's users named. They all had the same content when they were
 * opened, so the weights can be built again from any that still does. Users who name the same files
 * share one source, which is closed with the last of them. The caller guards the list. */
#ifndef TARN_ENGINE_MODEL_SOURCES_H
#define TARN_ENGINE_MODEL_SOURCES_H

#include <sys/queue.h>

#include "engine/graph/model_files.h"

typedef struct model_source {
  LIST_ENTRY(model_source) link;
  size_t users;
  model_files_t files;
} model_source_t;

/* Newest first. */
typedef LIST_HEAD(model_sources, model_source) model_sources_t;

/* Opens `path`, and adds it to `sources` with one user. If `*out` is not NULL the caller must
 * release it, whatever the status. */
pipeline_status_t sources_open(model_sources_t *sources, const char *path, model_source_t **out,
                               pipeline_error_t *error);
/* Moves `source`, which must have one user, from its list to `sources`. If a source there has the
 * same files, that gains a user and `source` is freed. Returns the source that the user now has. */
model_source_t *sources_adopt(model_sources_t *sources, model_source_t *source);
/* Drops one user. With the last, the source leaves its list and its files are closed. Accepts
 * NULL. */
void source_release(model_source_t *source);

#endif
