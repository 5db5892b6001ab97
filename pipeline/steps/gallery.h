/* Embeddings with their ids. They lie in the pool, pinned and charged to the pipeline, whose
 * versions share them. */
#ifndef TARN_PIPELINE_STEPS_GALLERY_H
#define TARN_PIPELINE_STEPS_GALLERY_H

#include "pipeline/definition/definition.h"

/* Starts the first line of the ids, and is followed by a model's SHA-256. */
#define GALLERY_HEADING "# recognizer:"

typedef struct gallery {
  atomic_size_t references;
  arena_t arena;
  words_t ids;
  const char *recognizer; /* NULL if the ids have no heading. */
  int32_t count;
  int32_t length;
  void *rows; /* On the device, each of unit length. */
  edges_t edges;
} gallery_t;

/* A NULL `ids_path` stands for `path` with ".txt" as its extension. */
pipeline_status_t gallery_open(const definition_t *definition, const char *path,
                               const char *ids_path, gallery_t **out, pipeline_error_t *error);
/* Both accept NULL. */
gallery_t *gallery_retain(gallery_t *gallery);
void gallery_release(gallery_t *gallery);

typedef struct nearest {
  int32_t index; /* Negative for a query that is not finite. */
  float score;
} nearest_t;

/* For each packed row of `queries`, the first entry with the largest product. It waits for the
 * lane. */
pipeline_status_t gallery_search(const gallery_t *gallery, lane_t *lane, const view_t *queries,
                                 nearest_t *out, pipeline_error_t *error);

#endif
