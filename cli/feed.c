/* From one operand to the inputs of its requests, one for each page or frame. */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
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
  bool is_video;
  pipeline_document_t *document;
  npy_t npy;
  /* A tensor once it is read, or an image file that is held in memory. The feed owns its data. */
  pipeline_input_t content;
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

static pipeline_status_t split(feed_t *feed, const pipeline_value_t *declared, const char *operand,
                               pipeline_error_t *error) {
  const size_t most = pipeline_result_count(declared);
  *feed = (feed_t){.text = strdup(operand), .files = calloc(most, sizeof *feed->files)};
  if (!feed->text || !feed->files) return refuse(error, "out of memory");
  const char *name = name_at(declared, operand);
  if (most == 1 && (!name || access(operand, F_OK) == 0)) {
    add_file(feed, declared, pipeline_result_field_name(declared, 0), feed->text);
    feed->files->is_alone = true;
    return PIPELINE_OK;
  }
  for (char *at = feed->text; name && feed->count < most;) {
    at += strlen(name) + 1;
    add_file(feed, declared, name, at);
    do {
      at = strchr(at, ',');
    } while (at && !(name = name_at(declared, ++at)));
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

/* The feed's first image file, or else its first file. */
static const feed_file_t *main_file(const feed_t *feed) {
  for (size_t i = 0; i < feed->count; i++) {
    if (is_image(&feed->files[i])) return &feed->files[i];
  }
  return feed->count ? feed->files : NULL;
}

const char *feed_title(const feed_t *feed) {
  const char *path = feed->video_path ? feed->video_path : feed->count ? main_file(feed)->path : "";
  return is_standard_input(path) ? "stdin" : basename(path);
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

/* The type that the config declares. Boxes may be of any type, so they keep the file's. */
static pipeline_dtype_t dtype_for(const feed_file_t *file) {
  for (size_t i = 0; dtype_names[i]; i++) {
    if (strcmp(file->type, dtype_names[i]) == 0) return (pipeline_dtype_t)i;
  }
  return file->npy.dtype;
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
           : is_image(file) ? " with no image or PDF to read"
                            : " with no .npy file to read");
  return PIPELINE_BAD_INPUT;
}

/* The caller frees `*data`, even on failure. */
static pipeline_status_t read_file(const feed_file_t *file, char **data, size_t *bytes,
                                   pipeline_error_t *error) {
  FILE *stream = NULL;
  pipeline_status_t status = open_file(file, &stream, error);
  if (status != PIPELINE_OK) return status;
  if (!read_all(stream, data, bytes)) {
    status = explain_read(file, error);
  } else if (*bytes > FILE_LIMIT) {
    status = refuse(error, "the file is over the limit of 1 GiB");
  }
  if (stream != stdin) fclose(stream);
  return status;
}

static pipeline_status_t convert_tensor(feed_file_t *file, pipeline_error_t *error) {
  const pipeline_dtype_t dtype = dtype_for(file);
  const size_t bytes = npy_bytes(&file->npy, dtype);
  void *elements = malloc(bytes + 1);
  if (!elements) return refuse(error, "out of memory");
  file->content = (pipeline_input_t){.size = sizeof file->content,
                                     .kind = PIPELINE_INPUT_TENSOR,
                                     .data = elements,
                                     .bytes = bytes,
                                     .dtype = dtype,
                                     .rank = file->npy.rank,
                                     .shape = file->npy.shape};
  return npy_read(&file->npy, dtype, elements, error);
}

/* Reads the file into its `content`, unless that has been done. */
static pipeline_status_t read_tensor(feed_file_t *file, pipeline_error_t *error) {
  if (file->content.data) return PIPELINE_OK;
  char *data = NULL;
  size_t bytes = 0;
  pipeline_status_t status = read_file(file, &data, &bytes, error);
  if (status == PIPELINE_OK) status = npy_parse(data, bytes, &file->npy, error);
  if (status == PIPELINE_OK) status = convert_tensor(file, error);
  free(data);
  return status;
}

/* Reads an image's file into its `content`, unless that has been done. */
static pipeline_status_t read_encoded(feed_file_t *file, double dpi, pipeline_error_t *error) {
  if (file->content.data) return PIPELINE_OK;
  char *data = NULL;
  size_t bytes = 0;
  const pipeline_status_t status = read_file(file, &data, &bytes, error);
  file->content = (pipeline_input_t){.size = sizeof file->content,
                                     .kind = PIPELINE_INPUT_ENCODED,
                                     .data = data,
                                     .bytes = bytes,
                                     .dpi = dpi};
  return status;
}

/* For an image that has been opened. No other format starts with either byte. */
static bool is_jpeg_or_png(const feed_file_t *file) {
  FILE *stream = file->content.data ? NULL : fopen(file->path, "rb");
  const int first = file->content.data ? *(const uint8_t *)file->content.data
                    : stream           ? getc(stream)
                                       : EOF;
  if (stream) fclose(stream);
  return first == 0xff || first == 0x89;
}

/* A regular file is read as its pages need it. A pipe has to be held in memory. */
static pipeline_status_t open_image(feed_file_t *file, const options_t *options,
                                    pipeline_error_t *error) {
  const pipeline_document_options_t settings = {sizeof settings, true, options->dpi};
  struct stat facts;
  if (!options->encoded && !is_standard_input(file->path) && stat(file->path, &facts) == 0 &&
      S_ISREG(facts.st_mode) && facts.st_size > 0) {
    return pipeline_document_open(file->path, &settings, &file->document, error);
  }
  const pipeline_status_t status = read_encoded(file, options->dpi, error);
  if (status != PIPELINE_OK) return status;
  return pipeline_document_open_bytes(file->content.data, file->content.bytes, &settings,
                                      &file->document, error);
}

/* Whether it has a video's name, and content that can be read. */
static bool is_meant_as_video(const char *path) {
  struct stat facts;
  return has_extension(path, VIDEO_EXTENSIONS "|m3u8|wmv|ogv|mxf") && stat(path, &facts) == 0 &&
         S_ISREG(facts.st_mode) && facts.st_size > 0 && access(path, R_OK) == 0;
}

/* For a file that the library has refused as an image, with `status`. Takes it for the feed's video
 * if it is one. */
static pipeline_status_t find_video(feed_t *feed, feed_file_t *file, const options_t *options,
                                    pipeline_status_t status, pipeline_error_t *error) {
  const bool is_piped = is_standard_input(file->path) || file->content.bytes;
  const container_t container = is_piped
                                    ? container_of_bytes(file->content.data, file->content.bytes)
                                    : container_of_file(file->path);
  if (!container.demuxer) {
    return options->takes_video && !is_piped && is_meant_as_video(file->path)
               ? refuse(error, "the file is no image, nor a video in " VIDEO_CONTAINERS
                               "; convert it to one")
               : status;
  }
  if (!options->takes_video) {
    return refuse(error, "it is a video, which only tarn run reads; give one frame as an image");
  }
  if (is_piped) return refuse(error, "a video cannot come through a pipe; give its file's path");
  if (feed->video_path) return refuse(error, "only one input of a request may be a video");
  file->is_video = true;
  feed->video_path = file->path;
  feed->container = container;
  return PIPELINE_OK;
}

/* ---- Pages ----------------------------------------------------------------------------------- */

/* Where there are several inputs, says which one a failure is about. */
static pipeline_status_t name_input(const feed_t *feed, const feed_file_t *file,
                                    pipeline_status_t status, pipeline_error_t *error) {
  if (status == PIPELINE_OK || feed->count == 1) return status;
  const pipeline_error_t cause = *error;
  snprintf(error->message, sizeof error->message, "input '%.100s': %.900s", file->name,
           cause.message);
  return status;
}

static pipeline_status_t add_pages(feed_t *feed, const feed_file_t *file, pipeline_error_t *error) {
  const size_t count = pipeline_document_page_count(file->document);
  if (feed->page_count == 1) feed->page_count = count;
  if (count == 1 || count == feed->page_count) return PIPELINE_OK;
  snprintf(error->message, sizeof error->message,
           "it has %zu pages, but another input has %zu; each must have as many, or just one",
           count, feed->page_count);
  return PIPELINE_BAD_INPUT;
}

static pipeline_status_t count_chosen(feed_t *feed, const char *list, pipeline_error_t *error) {
  for (size_t page = 0; (page = next_page(list, page, feed->page_count));) feed->chosen_count++;
  if (feed->chosen_count) return PIPELINE_OK;
  snprintf(error->message, sizeof error->message,
           "it ends with page %zu, before any that --pages names", feed->page_count);
  return PIPELINE_BAD_INPUT;
}

pipeline_status_t feed_open(feed_t *feed, const options_t *options,
                            const pipeline_value_t *declared, const char *operand,
                            pipeline_error_t *error) {
  pipeline_status_t status = split(feed, declared, operand, error);
  feed->page_count = 1;
  for (feed_file_t *file = feed->files; !status && file < feed->files + feed->count; file++) {
    if (!is_image(file)) continue;
    status = open_image(file, options, error);
    status = status ? find_video(feed, file, options, status, error) : add_pages(feed, file, error);
    status = name_input(feed, file, status, error);
  }
  if (!status && feed->video_path && feed->page_count > 1) {
    return refuse(error, "a video cannot go with a file of several pages");
  }
  if (!status) status = count_chosen(feed, feed->video_path ? NULL : options->pages, error);
  /* Tensors that several requests share are read now. Others are left to feed_read, so that jobs
   * read them in parallel. */
  const bool is_shared = feed->chosen_count > 1 || feed->video_path;
  for (size_t i = 0; !status && is_shared && i < feed->count; i++) {
    feed_file_t *file = &feed->files[i];
    if (!is_image(file)) status = name_input(feed, file, read_tensor(file, error), error);
  }
  return status;
}

static pipeline_status_t read_input(feed_file_t *file, bool encoded, size_t number,
                                    pipeline_input_t *input, pipeline_input_t **image,
                                    pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  if (pipeline_document_page_count(file->document) == 1) number = 1;
  if (!is_image(file)) {
    status = read_tensor(file, error);
  } else if (encoded) {
    status = read_encoded(file, 0, error);
  } else {
    status = pipeline_document_decode(file->document, number, image, sizeof **image, error);
  }
  *input = *image ? **image : file->content;
  input->name = file->name;
  input->page = number;
  return status;
}

pipeline_status_t feed_read(feed_t *feed, const options_t *options, size_t number,
                            bool wants_pixels, page_t *page, pipeline_error_t *error) {
  *page = (page_t){.inputs = calloc(feed->count, sizeof(pipeline_input_t)),
                   .images = calloc(feed->count, sizeof(pipeline_input_t *))};
  if (!page->inputs || !page->images) return refuse(error, "out of memory");
  page->count = feed->count;
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < feed->count && !status; i++) {
    feed_file_t *file = &feed->files[i];
    if (file->is_video) continue;
    /* The request can then decode it on the device, and counts its pixels in the decode budget. */
    const bool is_left =
        !wants_pixels && feed->chosen_count == 1 && is_image(file) && is_jpeg_or_png(file);
    status = read_input(file, options->encoded || is_left, number, &page->inputs[i],
                        &page->images[i], error);
    status = name_input(feed, file, status, error);
  }
  return status;
}

pipeline_status_t feed_read_frame(feed_t *feed, const options_t *options, const frame_t *frame,
                                  page_t *page, pipeline_error_t *error) {
  const pipeline_status_t status = feed_read(feed, options, 1, false, page, error);
  for (size_t i = 0; i < page->count; i++) {
    if (!feed->files[i].is_video) continue;
    page->inputs[i] = frame->input;
    page->inputs[i].name = feed->files[i].name;
  }
  return status;
}

const pipeline_input_t *page_image(const page_t *page) {
  for (size_t i = 0; i < page->count; i++) {
    if (page->images[i]) return page->images[i];
  }
  return NULL;
}

void page_clear(page_t *page) {
  for (size_t i = 0; i < page->count; i++) pipeline_image_free(page->images[i]);
  free(page->images);
  free(page->inputs);
}

void feed_close(feed_t *feed) {
  for (size_t i = 0; i < feed->count; i++) {
    pipeline_document_close(feed->files[i].document);
    feed->files[i].document = NULL;
  }
}

void feed_clear(feed_t *feed) {
  feed_close(feed);
  for (size_t i = 0; i < feed->count; i++) free((void *)feed->files[i].content.data);
  free(feed->files);
  free(feed->text);
  *feed = (feed_t){0};
}
