/* A gallery: the embeddings, with their ids, that a `match` step searches. They stay on the device,
 * pinned and charged to the pipeline, so no request uploads them. A gallery counts its references,
 * so that a swap of something else can keep it. */
#ifndef TARN_PIPELINE_STEPS_GALLERY_H
#define TARN_PIPELINE_STEPS_GALLERY_H

#include "pipeline/definition/definition.h"

/* May start the first line of a file of ids, and is then followed by the SHA-256 of the model that
 * made the embeddings. */
#define GALLERY_HEADING "# recognizer:"

typedef struct gallery {
  atomic_size_t references;
  arena_t arena;
  words_t ids;
  const char *recognizer; /* The SHA-256 from the ids' heading, or NULL if they have none. */
  int32_t count;
  int32_t length;
  void *rows; /* `count` rows of `length` floats, on the device, each of unit length. */
  edges_t edges;
} gallery_t;

/* Reads a .npy file and its ids, and uploads the rows. A NULL `ids_path` stands for `path` with
 * ".txt" as its extension. The caller releases `*out`, which is NULL on failure. */
pipeline_status_t gallery_open(const definition_t *definition, const char *path,
                               const char *ids_path, gallery_t **out, pipeline_error_t *error);
/* Adds a reference, and returns `gallery`, which may be NULL. */
gallery_t *gallery_retain(gallery_t *gallery);
/* Drops a reference, and frees the gallery with the last. Accepts NULL. */
void gallery_release(gallery_t *gallery);

enum { MOST_NEAREST = 1024 };

typedef struct nearest {
  int32_t index; /* Negative past the last entry, and for a query that is not finite. */
  float score;
} nearest_t;

/* For each packed float32 row of `queries`, finds the `wanted` entries with the largest dot
 * products, up to MOST_NEAREST. They come in order, and of equal ones the earlier first. The
 * gallery must not be empty. Waits for the seat. */
pipeline_status_t gallery_search(const gallery_t *gallery, seat_t *seat, const view_t *queries,
                                 int32_t wanted, nearest_t *out, pipeline_error_t *error);

#endif
