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

/* Adds a source with one user. If `*out` is set it must be released, whatever the status. */
pipeline_status_t sources_open(model_sources_t *sources, const char *path, model_source_t **out,
                               pipeline_error_t *error);
/* Moves the one user of `source` from its list to `sources`, and gives the source that it has
 * there. */
model_source_t *sources_adopt(model_sources_t *sources, model_source_t *source);
/* Accepts NULL. */
void source_release(model_source_t *source);

#endif
