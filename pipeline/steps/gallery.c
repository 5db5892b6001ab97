#include "pipeline/steps/gallery.h"

#include <strings.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "pipeline/config/loader.h"
#include "pipeline/run/tensors.h"
#include "pipeline/steps/npy.h"

/* Entries are scored this many at a time, so that a search's memory does not grow with them. */
enum { SLAB_ENTRIES = 1 << 15 };

/* ---- Searching ------------------------------------------------------------------------------- */

/* For each row of `scores`, writes the positions and the values of its best, as pairs of floats. */
static pipeline_status_t choose_in_slab(seat_t *seat, const view_t *scores, int32_t picks,
                                        float *best, pipeline_error_t *error) {
  const int32_t rows = scores->shape.dims[0];
  const int32_t entries = scores->shape.dims[1];
  if (picks == 1) {
    const kernel_t argmax = {KERNEL_ARGMAX,
                             .out = view_dense(best, DTYPE_F32, &(shape_t){2, {rows, 2}}),
                             .in = {*scores}};
    return kernel_launch(&seat->launcher, &argmax, error);
  }
  const shape_t shape = {2, {rows, picks}};
  view_t positions;
  pipeline_status_t status = view_claim(seat, DTYPE_I64, &shape, &positions, error);
  if (status != PIPELINE_OK) return status;
  const kernel_t kernels[] = {
      {KERNEL_TOP, .out = positions, .in = {*scores}, .largest_first = true},
      kernel_copy(&(view_t){best, DTYPE_F32, shape, {2 * picks, 2}}, &positions),
      {KERNEL_FORMULA, .out = {best + 1, DTYPE_F32, shape, {2 * picks, 2}},
       .in = {{scores->data, DTYPE_F32, shape, {entries, 0}}, positions},
       .formula = {FORMULA_GATHER, {1, {entries}, {1}}}},
  };
  for (size_t i = 0; i < COUNT_OF(kernels) && !status; i++) {
    status = kernel_launch(&seat->launcher, &kernels[i], error);
  }
  return status;
}

static int32_t slab_entries(const gallery_t *gallery, int32_t first) {
  return (int32_t)min_int(SLAB_ENTRIES, gallery->count - first);
}

static pipeline_status_t search_slab(const gallery_t *gallery, seat_t *seat, const view_t *queries,
                                     int32_t first, int32_t wanted, void *scores, float *best,
                                     pipeline_error_t *error) {
  const int32_t rows = queries->shape.dims[0];
  const int32_t length = gallery->length;
  const int32_t entries = slab_entries(gallery, first);
  kernel_t product = {KERNEL_MATMUL,
                      .out = view_dense(scores, DTYPE_F32, &(shape_t){3, {1, rows, entries}}),
                      .in = {view_dense(queries->data, DTYPE_F32, &(shape_t){3, {1, rows, length}}),
                             {(float *)gallery->rows + (size_t)first * length,
                              DTYPE_F32,
                              {3, {1, length, entries}},
                              {0, 1, length}}}};
  const view_t by_rows = view_dense(scores, DTYPE_F32, &(shape_t){2, {rows, entries}});
  const size_t edges_top = seat->edges.top;
  pipeline_status_t status = seat->launcher.backend->ops->prepare(&seat->launcher, &product, error);
  if (!status && product.workspace_bytes) {
    status = claim_edge(seat, product.workspace_bytes, &product.workspace, error);
  }
  if (!status) status = kernel_launch(&seat->launcher, &product, error);
  if (!status) {
    status = choose_in_slab(seat, &by_rows, (int32_t)min_int(wanted, entries), best, error);
  }
  seat->edges.top = edges_top;
  return status;
}

/* Puts an entry in its place among the `wanted` nearest so far, after any that are as near. */
static void consider(nearest_t entry, nearest_t *nearest, int32_t wanted) {
  if (!(isfinite(entry.score) && entry.score > nearest[wanted - 1].score)) return;
  int32_t place = wanted - 1;
  for (; place && entry.score > nearest[place - 1].score; place--) {
    nearest[place] = nearest[place - 1];
  }
  nearest[place] = entry;
}

/* `best` is what choose_in_slab gave for each slab in turn. */
static void choose_among_slabs(const gallery_t *gallery, const float *best, int32_t rows,
                               int32_t wanted, nearest_t *out) {
  for (int32_t i = 0; i < rows * wanted; i++) out[i] = (nearest_t){-1, -INFINITY};
  for (int64_t first = 0; first < gallery->count; first += SLAB_ENTRIES) {
    const int64_t picks = min_int(wanted, slab_entries(gallery, (int32_t)first));
    for (int64_t i = 0; i < rows * picks; i++, best += 2) {
      consider((nearest_t){(int32_t)first + (int32_t)best[0], best[1]}, out + i / picks * wanted,
               wanted);
    }
  }
}

pipeline_status_t gallery_search(const gallery_t *gallery, seat_t *seat, const view_t *queries,
                                 int32_t wanted, nearest_t *out, pipeline_error_t *error) {
  const int32_t rows = queries->shape.dims[0];
  const int32_t slabs = (int32_t)divide_up(gallery->count, SLAB_ENTRIES);
  const size_t slab_floats = (size_t)2 * rows * wanted;
  const size_t last_picks = min_int(wanted, slab_entries(gallery, (slabs - 1) * SLAB_ENTRIES));
  const size_t bytes = sizeof(float) * ((slabs - 1) * slab_floats + 2 * last_picks * rows);
  void *scores = NULL;
  void *best = NULL;
  pipeline_status_t status =
      claim_edge(seat, sizeof(float) * rows * slab_entries(gallery, 0), &scores, error);
  if (!status) status = claim_edge(seat, bytes, &best, error);
  for (int32_t slab = 0; slab < slabs && !status; slab++) {
    status = search_slab(gallery, seat, queries, slab * SLAB_ENTRIES, wanted, scores,
                         (float *)best + slab * slab_floats, error);
  }
  arena_t arena = {0};
  char *copy = NULL;
  if (!status) status = seat_download(seat, best, bytes, &arena, &copy, error);
  if (!status) choose_among_slabs(gallery, (const float *)copy, rows, wanted, out);
  arena_clear(&arena);
  return status;
}

/* ---- Loading --------------------------------------------------------------------------------- */

static pipeline_status_t normalize_rows(const matrix_t *matrix, pipeline_error_t *error) {
  for (int32_t row = 0; row < matrix->rows; row++) {
    float *numbers = matrix->at + (size_t)row * matrix->columns;
    double squares = 0;
    for (int32_t i = 0; i < matrix->columns; i++) squares += (double)numbers[i] * numbers[i];
    if (!isfinite(squares) || squares == 0) {
      return error_set(error, PIPELINE_BAD_CONFIG, "row %d is all zeros, or is not finite", row);
    }
    const double length = sqrt(squares);
    for (int32_t i = 0; i < matrix->columns; i++) numbers[i] = (float)(numbers[i] / length);
  }
  return PIPELINE_OK;
}

static pipeline_status_t read_ids(gallery_t *gallery, const char *path, pipeline_error_t *error) {
  words_t *ids = &gallery->ids;
  pipeline_status_t status = labels_from_file(path, &gallery->arena, ids, error);
  if (!status && ids->count &&
      strncasecmp(ids->at[0], GALLERY_HEADING, strlen(GALLERY_HEADING)) == 0) {
    gallery->recognizer = ids->at[0] + strlen(GALLERY_HEADING);
    gallery->recognizer += strspn(gallery->recognizer, " \t");
    *ids = (words_t){ids->at + 1, ids->count - 1};
  }
  if (!status && ids->count != (size_t)gallery->count) {
    status = error_set(error, PIPELINE_BAD_CONFIG, "it has %zu ids, but the gallery has %d rows",
                       ids->count, gallery->count);
  }
  return status == PIPELINE_OK ? status : error_prefix(error, status, "%s", path);
}

static const char *ids_beside(arena_t *arena, const char *path) {
  const char *dot = strrchr(basename(path), '.');
  return arena_format(arena, "%.*s.txt", (int)(dot ? (size_t)(dot - path) : strlen(path)), path);
}

typedef struct upload {
  gallery_t *gallery;
  const float *rows;
} upload_t;

/* Uploads the rows, and searches them once, so that no request pays for loading a library. */
static pipeline_status_t upload_rows(void *context, seat_t *seat, pipeline_error_t *error) {
  const upload_t *upload = context;
  gallery_t *gallery = upload->gallery;
  const size_t bytes = sizeof(float) * gallery->count * gallery->length;
  pipeline_status_t status = claim_results(seat, edge_size(bytes), error);
  if (!status) status = edges_take(&seat->results, bytes, &gallery->rows, error);
  if (!status) {
    status =
        seat->device->ops->upload(seat->launcher.stream, gallery->rows, upload->rows, bytes, error);
  }
  const view_t first = view_dense(gallery->rows, DTYPE_F32, &(shape_t){2, {1, gallery->length}});
  nearest_t itself;
  if (!status) status = gallery_search(gallery, seat, &first, 1, &itself, error);
  if (!status) gallery->edges = edges_keep(&seat->results);
  return status;
}

pipeline_status_t gallery_open(const definition_t *definition, const char *path,
                               const char *ids_path, gallery_t **out, pipeline_error_t *error) {
  gallery_t *gallery = *out = memory_zeroed(1, sizeof *gallery);
  if (!gallery) return error_no_memory(error);
  gallery->references = 1;
  matrix_t matrix;
  pipeline_status_t status = npy_read_matrix(path, &matrix, error);
  if (!status) status = normalize_rows(&matrix, error);
  if (status) error_prepend(error, status, "%s", path);
  gallery->count = matrix.rows;
  gallery->length = matrix.columns;
  if (!ids_path) ids_path = ids_beside(&gallery->arena, path);
  if (!status) status = ids_path ? read_ids(gallery, ids_path, error) : error_no_memory(error);
  if (!status && gallery->count) {
    status = seats_run_load(&definition->runtime->seats, definition->account, upload_rows,
                            &(upload_t){gallery, matrix.at}, error);
  }
  memory_free(matrix.at);
  if (status == PIPELINE_OK) return status;
  gallery_release(gallery);
  *out = NULL;
  return status;
}

gallery_t *gallery_retain(gallery_t *gallery) {
  if (gallery) gallery->references++;
  return gallery;
}

void gallery_release(gallery_t *gallery) {
  if (!gallery || --gallery->references) return;
  edges_release(&gallery->edges);
  arena_clear(&gallery->arena);
  memory_free(gallery);
}
