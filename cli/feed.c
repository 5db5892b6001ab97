/* From one operand to one request's inputs. */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/dtype.h"
#include "base/npy.h"
#include "cli/cli.h"

enum { FILE_LIMIT = 1 << 30 };

struct feed_file {
  const char *name;
  const char *type; /* As pipeline_describe gives it. */
  const char *path;
  bool is_alone; /* Its path is the whole operand. */
  pipeline_input_t *image;
  npy_t npy;
  void *data; /* Of a tensor, or of an image that is still encoded. */
};

static pipeline_status_t refuse(pipeline_error_t *error, const char *message) {
  snprintf(error->message, sizeof error->message, "%s", message);
  return PIPELINE_BAD_INPUT;
}

/* ---- Names and paths ------------------------------------------------------------------------- */

/* The input whose name and an equals sign start `text`, or NULL. */
static const char *name_at(const pipeline_value_t *declared, const char *text) {
  for (size_t i = 0; i < pipeline_result_count(declared); i++) {
    const char *name = pipeline_result_field_name(declared, i);
    if (strncmp(text, name, strlen(name)) == 0 && text[strlen(name)] == '=') return name;
  }
  return NULL;
}

static void add_file(feed_t *feed, const pipeline_value_t *declared, const char *name,
                     const char *path) {
  const char *type = text_at(pipeline_result_field(declared, name), "type");
  feed->files[feed->count++] = (feed_file_t){name, type, path};
}

static pipeline_status_t ask_for_names(const pipeline_value_t *declared, pipeline_error_t *error) {
  refuse(error, "give each input of the config a file, as in ");
  for (size_t i = 0; i < pipeline_result_count(declared); i++) {
    const size_t used = strlen(error->message);
    snprintf(error->message + used, sizeof error->message - used, "%s%s=PATH", i ? "," : "",
             pipeline_result_field_name(declared, i));
  }
  return PIPELINE_BAD_INPUT;
}

pipeline_status_t feed_split(feed_t *feed, const pipeline_value_t *declared, const char *operand,
                             pipeline_error_t *error) {
  const size_t most = pipeline_result_count(declared);
  *feed = (feed_t){.text = strdup(operand),
                   .files = calloc(most, sizeof *feed->files),
                   .inputs = calloc(most, sizeof *feed->inputs)};
  if (!feed->text || !feed->files || !feed->inputs) return refuse(error, "out of memory");
  const char *name = name_at(declared, operand);
  if (most == 1 && (!name || access(operand, F_OK) == 0)) {
    add_file(feed, declared, pipeline_result_field_name(declared, 0), feed->text);
    feed->files->is_alone = true;
    return PIPELINE_OK;
  }
  for (char *at = feed->text; name && feed->count < most;) {
    at += strlen(name) + 1;
    add_file(feed, declared, name, at);
    do at = strchr(at, ',');
    while (at && !(name = name_at(declared, ++at)));
    if (!at) return PIPELINE_OK;
    at[-1] = '\0';
  }
  return ask_for_names(declared, error);
}

bool is_standard_input(const char *path) {
  return strcmp(path, "-") == 0;
}

static bool is_image(const feed_file_t *file) {
  return strcmp(file->type, "image") == 0;
}

/* The first image's, or else the first file's. */
static const feed_file_t *main_file(const feed_t *feed) {
  for (size_t i = 0; i < feed->count; i++) {
    if (is_image(&feed->files[i])) return &feed->files[i];
  }
  return feed->count ? feed->files : NULL;
}

const char *feed_title(const feed_t *feed) {
  const char *path = feed->count ? main_file(feed)->path : "";
  return is_standard_input(path) ? "stdin" : basename(path);
}

const pipeline_input_t *feed_image(const feed_t *feed) {
  return main_file(feed)->image;
}

/* ---- Contents -------------------------------------------------------------------------------- */

/* Reads to the end, or just past the limit. The path may be a pipe, so its size is not asked. */
static bool read_all(FILE *file, char **data, size_t *bytes) {
  for (size_t capacity = 1 << 18; !feof(file) && *bytes <= FILE_LIMIT; capacity *= 4) {
    if (capacity > FILE_LIMIT) capacity = (size_t)FILE_LIMIT + 1;
    char *grown = realloc(*data, capacity);
    if (!grown) return false;
    *data = grown;
    *bytes += fread(grown + *bytes, 1, capacity - *bytes, file);
    if (ferror(file)) return false;
  }
  return true;
}

/* Boxes may be of any type, so theirs is the file's. */
static pipeline_dtype_t dtype_for(const feed_file_t *file) {
  for (size_t i = 0; dtype_names[i]; i++) {
    if (strcmp(file->type, dtype_names[i]) == 0) return (pipeline_dtype_t)i;
  }
  return file->npy.dtype;
}

static pipeline_status_t decode_tensor(feed_file_t *file, const void *data, size_t bytes,
                                       pipeline_input_t *out, pipeline_error_t *error) {
  const pipeline_status_t status = npy_parse(data, bytes, &file->npy, error);
  if (status != PIPELINE_OK) return status;
  *out = (pipeline_input_t){.size = sizeof *out,
                            .kind = PIPELINE_INPUT_TENSOR,
                            .dtype = dtype_for(file),
                            .rank = file->npy.rank,
                            .shape = file->npy.shape};
  out->bytes = npy_bytes(&file->npy, out->dtype);
  out->data = file->data = malloc(out->bytes + 1);
  return file->data ? npy_read(&file->npy, out->dtype, file->data, error)
                    : refuse(error, "out of memory");
}

static pipeline_status_t decode(feed_file_t *file, const void *data, size_t bytes,
                                pipeline_input_t *out, pipeline_error_t *error) {
  if (!is_image(file)) return decode_tensor(file, data, bytes, out, error);
  const pipeline_status_t status = pipeline_image_decode(data, bytes, &file->image, error);
  if (status == PIPELINE_OK) *out = *file->image;
  return status;
}

static pipeline_status_t cannot_read(pipeline_error_t *error) {
  snprintf(error->message, sizeof error->message, "cannot read the file: %m");
  return PIPELINE_BAD_INPUT;
}

static pipeline_status_t open_file(const feed_file_t *file, FILE **out, pipeline_error_t *error) {
  static atomic_flag is_taken = ATOMIC_FLAG_INIT;
  if (is_standard_input(file->path)) {
    if (isatty(STDIN_FILENO)) return refuse(error, "standard input is a terminal; pipe a file in");
    if (atomic_flag_test_and_set(&is_taken)) return refuse(error, "standard input is given twice");
    *out = stdin;
    return PIPELINE_OK;
  }
  *out = fopen(file->path, "rb");
  return *out ? PIPELINE_OK : cannot_read(error);
}

/* A folder comes here only if operands_expand had nothing to put in its place. */
static pipeline_status_t explain_read(const feed_file_t *file, pipeline_error_t *error) {
  if (errno != EISDIR) return cannot_read(error);
  snprintf(error->message, sizeof error->message, "it is a folder%s",
           !file->is_alone  ? "; only a config with one input takes one, as a plain path"
           : is_image(file) ? " with no .jpg, .jpeg or .png file directly in it"
                            : " with no .npy file directly in it");
  return PIPELINE_BAD_INPUT;
}

static pipeline_status_t read_file(feed_file_t *file, bool encoded, pipeline_input_t *out,
                                   pipeline_error_t *error) {
  FILE *stream = NULL;
  pipeline_status_t status = open_file(file, &stream, error);
  if (status != PIPELINE_OK) return status;
  char *data = NULL;
  size_t bytes = 0;
  if (!read_all(stream, &data, &bytes)) {
    status = explain_read(file, error);
  } else if (bytes > FILE_LIMIT) {
    status = refuse(error, "the file is over the limit of 1 GiB");
  } else if (encoded && is_image(file)) {
    *out = (pipeline_input_t){
        .size = sizeof *out, .kind = PIPELINE_INPUT_ENCODED, .data = data, .bytes = bytes};
    file->data = data;
    data = NULL;
  } else {
    status = decode(file, data, bytes, out, error);
  }
  if (stream != stdin) fclose(stream);
  free(data);
  out->name = file->name;
  return status;
}

pipeline_status_t feed_read(feed_t *feed, bool encoded, pipeline_error_t *error) {
  for (size_t i = 0; i < feed->count; i++) {
    pipeline_error_t cause;
    const pipeline_status_t status = read_file(&feed->files[i], encoded, &feed->inputs[i], &cause);
    if (status == PIPELINE_OK) continue;
    if (feed->count == 1) return refuse(error, cause.message);
    snprintf(error->message, sizeof error->message, "input '%.100s': %.900s", feed->files[i].name,
             cause.message);
    return status;
  }
  return PIPELINE_OK;
}

void feed_clear(feed_t *feed) {
  for (size_t i = 0; i < feed->count; i++) {
    pipeline_image_free(feed->files[i].image);
    free(feed->files[i].data);
  }
  free(feed->files);
  free(feed->inputs);
  free(feed->text);
  *feed = (feed_t){0};
}
