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

/* A large external tensor that is in memory only while it is used. It is read into anonymous pages
 * at a fixed address, because a mapping of the file would raise SIGBUS if someone shortened the
 * file. */
typedef struct deferred {
  void *data;
  size_t bytes;
  size_t file; /* An index into `external`. */
  size_t offset;
  bool present; /* Whether `data` has been fetched, and can be read. */
} deferred_t;

typedef struct model_files {
  arena_t arena;
  const char *path;
  int descriptor;
  external_file_t *external;
  size_t external_count;
  size_t external_capacity;
  deferred_t *deferred; /* Empty unless a graph that still has its bulk points into them. */
  size_t deferred_count;
  size_t deferred_capacity;
} model_files_t;

/* Opens the model's own file; external ones are opened as they are read. The caller must call
 * model_files_close, whatever the status. */
pipeline_status_t model_files_open(model_files_t *files, const char *path, pipeline_error_t *error);
void model_files_close(model_files_t *files);
/* Whether `a` and `b` have the same files open, judged by inode and not by path. */
bool model_files_are_same(const model_files_t *a, const model_files_t *b);

/* Bytes of an external file. `location` must stay within the model's folder; it may be a link to
 * anywhere, as in Hugging Face's cache. */
typedef struct external_range {
  const char *location;
  size_t offset;
  size_t bytes;
} external_range_t;

/* Reads `range` into `arena`, and points `*out` at it. With a NULL `arena` the read is deferred:
 * `*out` is a reserved address that cannot be read until model_files_fetch. */
pipeline_status_t model_files_read(model_files_t *files, const external_range_t *range,
                                   arena_t *arena, const void **out, pipeline_error_t *error);

/* Whether `data` is the address of a deferred read. */
bool model_files_defers(const model_files_t *files, const void *data);
/* Reads the deferred tensor at `data`, unless it is present. Does nothing for any other address. */
pipeline_status_t model_files_fetch(model_files_t *files, const void *data,
                                    pipeline_error_t *error);
/* Frees the memory of the deferred tensor at `data`, which can be fetched again. Does nothing for
 * any other address. */
void model_files_drop_pages(model_files_t *files, const void *data);
/* Releases the addresses of all deferred tensors. The files stay open. */
void model_files_unmap(model_files_t *files);

/* Adds to `hash` the whole content of each external file that has been opened. */
pipeline_status_t model_files_hash_external(const model_files_t *files, struct sha256_ctx *hash,
                                            pipeline_error_t *error);

#endif
