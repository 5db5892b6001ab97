/* A model's file and its external data. They are kept open, so that weights can be read again even
 * after another file has been renamed into their place. */
#ifndef TARN_ENGINE_MODEL_FILES_H
#define TARN_ENGINE_MODEL_FILES_H

#include <nettle/sha2.h>

#include "base/arena.h"
#include "base/file.h"

typedef struct external_file {
  const char *location;
  int descriptor;
  size_t bytes;
  char *mapping; /* Only while a graph's bulk points into it. */
} external_file_t;

typedef struct model_files {
  arena_t arena;
  const char *path;
  int descriptor;
  external_file_t *external;
  size_t external_count;
  size_t external_capacity;
} model_files_t;

/* Follow with model_files_close, whatever the status. */
pipeline_status_t model_files_open(model_files_t *files, const char *path, pipeline_error_t *error);
void model_files_close(model_files_t *files);

/* Finds bytes in an external file. `location` must stay within the model's folder; it may be a
 * link to anywhere, as in Hugging Face's cache. */
pipeline_status_t model_files_map(model_files_t *files, const char *location, size_t offset,
                                  size_t bytes, const void **out, pipeline_error_t *error);
/* If `data` is in a mapping, stops the pages read so far from counting as the process's memory. */
void model_files_drop_pages(model_files_t *files, const void *data);
void model_files_unmap(model_files_t *files);

pipeline_status_t model_files_hash_external(const model_files_t *files, struct sha256_ctx *hash,
                                            pipeline_error_t *error);

#endif
