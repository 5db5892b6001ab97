/* A loader is built directly, which keeps it out of libvips's cache of operations, and its rows are
 * fetched from a region, which needs none of libvips's threads unless the loader starts them. */
#include "pipeline/image/vips_loader.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/numbers.h"
#include "pipeline/image/libvips.h"

/* Values of libvips's enumerations, which are part of its ABI. */
enum { ACCESS_SEQUENTIAL = 1, FAIL_ON_WARNING = 3 };
enum { FORMAT_UCHAR = 0, FORMAT_USHORT = 2 };
enum { SPACE_B_W = 1, SPACE_CMYK = 15, SPACE_SRGB = 22, SPACE_RGB16 = 25, SPACE_GREY16 = 26 };

/* ---- The file, as libvips reads it ----------------------------------------------------------- */

typedef struct reader {
  const vips_file_t *file;
  int64_t position;
} reader_t;

static int64_t on_read(void *vips_source, void *to, int64_t wanted, reader_t *reader) {
  (void)vips_source;
  const vips_file_t *file = reader->file;
  const int64_t bytes = min_int(wanted, (int64_t)file->source->bytes - reader->position);
  if (bytes <= 0) return 0;
  if (source_read(file->source, reader->position, bytes, to, NULL) != PIPELINE_OK) return -1;
  if (file->page) tiff_isolate_page(file->pages, file->page, reader->position, bytes, to);
  reader->position += bytes;
  return bytes;
}

static int64_t on_seek(void *vips_source, int64_t offset, int whence, reader_t *reader) {
  (void)vips_source;
  const int64_t bytes = (int64_t)reader->file->source->bytes;
  const int64_t origin = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? reader->position : bytes;
  if (offset < -origin || offset > bytes - origin) return -1;
  reader->position = origin + offset;
  return reader->position;
}

static void *open_vips_source(reader_t *reader) {
  void *source = libvips.vips_source_custom_new();
  if (!source) return NULL;
  libvips.g_signal_connect_data(source, "read", (void (*)(void))on_read, reader, NULL, 0);
  libvips.g_signal_connect_data(source, "seek", (void (*)(void))on_seek, reader, NULL, 0);
  return source;
}

/* libvips gathers the errors of all threads in one buffer, so its words may be about another
 * request's file. They go to the log, and never into an error. */
static pipeline_status_t refuse(const vips_file_t *file, pipeline_error_t *error) {
  char *words = libvips.vips_error_buffer_copy();
  if (*words) log_note(PIPELINE_LOG_DEBUG, "libvips: %s", words);
  libvips.g_free(words);
  return error_set(error, PIPELINE_BAD_INPUT,
                   "the %s is damaged or cut short, or of a kind that this libvips cannot read",
                   file->format);
}

/* ---- Pixels ---------------------------------------------------------------------------------- */

typedef struct samples {
  int count;   /* In each pixel. */
  int colours; /* 1, 3 or 4. The sample after those, if there is one, is alpha. */
  bool is_16_bit;
} samples_t;

static bool find_samples(const void *image, samples_t *out) {
  enum { SAMPLE_LIMIT = 8 };
  const int space = libvips.vips_image_get_interpretation(image);
  const int format = libvips.vips_image_get_format(image);
  *out = (samples_t){libvips.vips_image_get_bands(image), 0, format == FORMAT_USHORT};
  if (space == SPACE_B_W || space == SPACE_GREY16) out->colours = 1;
  if (space == SPACE_SRGB || space == SPACE_RGB16) out->colours = 3;
  if (space == SPACE_CMYK) out->colours = 4;
  return (format == FORMAT_UCHAR || format == FORMAT_USHORT) && out->colours &&
         out->count >= out->colours && out->count <= SAMPLE_LIMIT;
}

static bool has_alpha(const samples_t *samples) {
  return samples->count > samples->colours;
}

/* Writes RGB, or RGBA if there is alpha, and returns the end of that. It overwrites `from`. */
static uint8_t *convert_pixels(const samples_t *samples, uint8_t *from, size_t count, uint8_t *to) {
  for (size_t i = 0; samples->is_16_bit && i < count * samples->count; i++) {
    uint16_t sample;
    memcpy(&sample, from + 2 * i, sizeof sample);
    from[i] = sample >> 8;
  }
  /* A local copy, or the compiler would reload `*samples` after each byte that is written. */
  const samples_t own = *samples;
  for (size_t i = 0; i < count; i++, from += own.count) {
    if (own.colours == 1) memset(to, *from, 3);
    if (own.colours == 3) memcpy(to, from, 3);
    if (own.colours == 4) rgb_from_inks(from, false, to);
    to += 3;
    if (has_alpha(&own)) *to++ = from[own.colours];
  }
  return to;
}

enum { STRIP_ROWS = 16 };

static pipeline_status_t fetch_pixels(const vips_file_t *file, void *image,
                                      const samples_t *samples, bitmap_t *out,
                                      pipeline_error_t *error) {
  void *region = libvips.vips_region_new(image);
  if (!region) return refuse(file, error);
  pipeline_status_t status = PIPELINE_OK;
  uint8_t *to = out->rgb;
  for (int top = 0; !status && top < out->height; top += STRIP_ROWS) {
    const int rows = (int)min_int(STRIP_ROWS, out->height - top);
    size_t bytes = 0;
    uint8_t *strip = libvips.vips_region_fetch(region, 0, top, out->width, rows, &bytes);
    if (strip) to = convert_pixels(samples, strip, (size_t)out->width * rows, to);
    status = strip ? decoding_check(file->decoding, error) : refuse(file, error);
    libvips.g_free(strip);
  }
  libvips.g_object_unref(region);
  /* A loader's inner operations do stay in the cache for a while. This frees their rows. */
  libvips.vips_image_minimise_all(image);
  return status;
}

/* A TIFF's loader keeps a few rows of strips or tiles. The others decode the whole image first. */
static bitmap_plan_t plan_for(const vips_file_t *file, void *image, const samples_t *samples) {
  enum { CACHED_ROWS = 1024 };
  const int64_t width = libvips.vips_image_get_width(image);
  const int64_t height = libvips.vips_image_get_height(image);
  const size_t row_bytes = width * samples->count * (samples->is_16_bit ? 2 : 1);
  return (bitmap_plan_t){
      width, height, has_alpha(samples) ? 4 : 3,
      min_int(height, CACHED_ROWS) * row_bytes + width * height * file->loader_pixel_bytes,
      libvips.vips_image_get_orientation(image)};
}

/* The size at which the pixels are square. A fax has 204 dots an inch across, and often 98 down.
 * A small difference is left alone, and a huge one is taken for a wrong tag. */
static void find_true_size(const void *image, int64_t *width, int64_t *height) {
  const double ratio = libvips.vips_image_get_xres(image) / libvips.vips_image_get_yres(image);
  *width = libvips.vips_image_get_width(image);
  *height = libvips.vips_image_get_height(image);
  if (ratio > 1.1 && ratio < 5) *height = llround((double)*height * ratio);
  if (ratio < 1 / 1.1 && ratio > 1 / 5.0) *width = llround((double)*width / ratio);
}

static pipeline_status_t read_image(const vips_file_t *file, void *image, bitmap_t *out,
                                    pipeline_error_t *error) {
  samples_t samples;
  if (!find_samples(image, &samples)) {
    return error_set(error, PIPELINE_BAD_INPUT,
                     "the %s is not grey, RGB or CMYK of up to 16 unsigned bits; convert it",
                     file->format);
  }
  int64_t width = 0;
  int64_t height = 0;
  find_true_size(image, &width, &height);
  pipeline_status_t status = image_check_size(width, height, error);
  if (!status) status = bitmap_create(file->decoding, plan_for(file, image, &samples), out, error);
  if (!status) status = fetch_pixels(file, image, &samples, out, error);
  if (!status && has_alpha(&samples)) status = bitmap_flatten(file->decoding, out, error);
  return status ? status : bitmap_stretch(file->decoding, out, width, height, error);
}

/* ---- Loading --------------------------------------------------------------------------------- */

pipeline_status_t check_vips_loader(const char *loader, pipeline_error_t *error) {
  if (libvips.vips_type_find("VipsOperation", loader)) return PIPELINE_OK;
  return error_set(error, PIPELINE_UNSUPPORTED, "this libvips was built without %s", loader);
}

/* WebP's loader cannot be read row by row, so libvips's workers first copy the whole image. */
static bool uses_workers(const vips_file_t *file) {
  return strcmp(file->loader, "webpload_source") == 0;
}

static pipeline_status_t run_loader(const vips_file_t *file, void *loader, void *source,
                                    bitmap_t *out, int *orientation, pipeline_error_t *error) {
  libvips.g_object_set(loader, "source", source, "access", ACCESS_SEQUENTIAL, NULL);
  /* A TIFF's warnings are mostly about its tags, so signs_of_damage judges those. */
  if (!file->page) libvips.g_object_set(loader, "fail_on", FAIL_ON_WARNING, NULL);
  /* Without "memory", libvips would copy a large image to a temporary file. */
  if (uses_workers(file)) libvips.g_object_set(loader, "memory", true, NULL);
  /* Building the loader reads only the file's header. */
  if (libvips.vips_object_build(loader)) return refuse(file, error);
  void *image = NULL;
  libvips.g_object_get(loader, "out", &image, NULL);
  *orientation = libvips.vips_image_get_orientation(image);
  const pipeline_status_t status = read_image(file, image, out, error);
  libvips.g_object_unref(image);
  return status;
}

/* libtiff and libjpeg only warn of these, and make up the pixels. */
static const char *const signs_of_damage[] = {"Premature EO",
                                              "Line length mismatch",
                                              "remature end of",
                                              "bad Huffman code",
                                              "instead of RST",
                                              "Not enough data",
                                              NULL};

/* Faxes often arrive with a few bad rows, and are still legible. */
static size_t tolerated_damage(const vips_file_t *file, const bitmap_t *image) {
  return file->page && file->page->is_group3_fax ? image->height / 50 : 0;
}

pipeline_status_t decode_with_vips(const vips_file_t *file, bitmap_t *out, int *orientation,
                                   pipeline_error_t *error) {
  library_visit_t visit = {"VIPS", signs_of_damage, uses_workers(file)};
  pipeline_status_t status = library_visit_begin(&visit, error);
  if (status != PIPELINE_OK) return status;
  reader_t reader = {file};
  void *source = open_vips_source(&reader);
  void *loader = libvips.vips_operation_new(file->loader);
  status = source && loader ? run_loader(file, loader, source, out, orientation, error)
                            : refuse(file, error);
  if (loader) {
    libvips.vips_object_unref_outputs(loader);
    libvips.g_object_unref(loader);
  }
  if (source) libvips.g_object_unref(source);
  library_visit_end(&visit);
  if (status || visit.damage_count <= tolerated_damage(file, out)) return status;
  return error_set(error, PIPELINE_BAD_INPUT, "the %s is damaged: %s", file->format,
                   visit.first_damage);
}
