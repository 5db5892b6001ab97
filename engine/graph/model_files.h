/* A model's file and its external data. They are kept open, so that weights can be read again even
 * after another file has been renamed into their place. */
#ifndef TARN_ENGINE_GRAPH_MODEL_FILES_H
#define TARN_ENGINE_GRAPH_MODEL_FILES_H

#include <nettle/sha2.h>

#include "base/arena.h"
#include "base/file.h"

typedef struct external_file {
  const char *location;
  int descriptor;
} external_file_t;

/* A tensor that is read only while it is used, into addresses of its own. A mapping of the file
 * would raise SIGBUS if someone shortened that. */
typedef struct deferred {
  void *data;
  size_t bytes;
  size_t file;
  size_t offset;
  bool present;
} deferred_t;

typedef struct model_files {
  arena_t arena;
  const char *path;
  int descriptor;
  external_file_t *external;
  size_t external_count;
  size_t external_capacity;
  deferred_t *deferred; /* Only while a graph's bulk points into them. */
  size_t deferred_count;
  size_t deferred_capacity;
} model_files_t;

/* Follow with model_files_close, whatever the status. */
pipeline_status_t model_files_open(model_files_t *files, const char *path, pipeline_error_t *error);
void model_files_close(model_files_t *files);
/* Whether both have the very same files open, by whatever paths. */
bool model_files_are_same(const model_files_t *a, const model_files_t *b);

/* Bytes of an external file. `location` must stay within the model's folder; it may be a link to
 * anywhere, as in Hugging Face's cache. */
typedef struct external_range {
  const char *location;
  size_t offset;
  size_t bytes;
} external_range_t;

/* Reads them into `arena`. Without one, it only gives the addresses that they will have. */
pipeline_status_t model_files_read(model_files_t *files, const external_range_t *range,
                                   arena_t *arena, const void **out, pipeline_error_t *error);

/* Whether `data` is such an address. */
bool model_files_defers(const model_files_t *files, const void *data);
/* These two bracket the use of such addresses, and do nothing for any others. */
pipeline_status_t model_files_fetch(model_files_t *files, const void *data,
                                    pipeline_error_t *error);
void model_files_drop_pages(model_files_t *files, const void *data);
/* Gives up all those addresses. */
void model_files_unmap(model_files_t *files);

pipeline_status_t model_files_hash_external(const model_files_t *files, struct sha256_ctx *hash,
                                            pipeline_error_t *error);

#endif
