#include "pipeline/image/pdf.h"

#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/shared_library.h"
#include "pipeline/image/libvips.h"

typedef struct glib_error {
  uint32_t domain;
  int code;
  char *message;
} glib_error_t;

/* The functions that Tarn looks up in Poppler and in the libraries that it links. */
#define POPPLER_FUNCTIONS(F)                                                                       \
  F(void *, poppler_document_new_from_fd, (int descriptor, const char *password, glib_error_t **)) \
  F(void *, poppler_document_new_from_bytes, (void *bytes, const char *password, glib_error_t **)) \
  F(int, poppler_document_get_n_pages, (void *document))                                           \
  F(void *, poppler_document_get_page, (void *document, int index))                                \
  F(void, poppler_page_get_size, (void *page, double *width, double *height))                      \
  F(void, poppler_page_render, (void *page, void *cairo))                                          \
  F(uint32_t, poppler_error_quark, (void))                                                         \
  F(void *, cairo_image_surface_create_for_data,                                                   \
    (uint8_t * data, int format, int width, int height, int stride))                               \
  F(void, cairo_surface_destroy, (void *surface))                                                  \
  F(void *, cairo_create, (void *surface))                                                         \
  F(void, cairo_scale, (void *cairo, double x, double y))                                          \
  F(int, cairo_status, (void *cairo))                                                              \
  F(const char *, cairo_status_to_string, (int status))                                            \
  F(void, cairo_destroy, (void *cairo))                                                            \
  F(void *, g_bytes_new_static, (const void *data, size_t bytes))                                  \
  F(void, g_bytes_unref, (void *bytes))                                                            \
  F(void, g_error_free, (glib_error_t * error))

static struct { POPPLER_FUNCTIONS(DECLARED_POINTER) } poppler;

/* A parser, which is Poppler's document, serves one thread at a time. So there are as many as
 * threads have drawn at once, and those that are not in use wait here. */
enum { IDLE_LIMIT = 64 };

struct pdf {
  const byte_source_t *source;
  pthread_mutex_t lock;
  void *idle[IDLE_LIMIT];
  size_t idle_count;
};

/* Poppler draws what it can of any page, and notes much that is harmless. These notes mean that it
 * could not decode a stream, so that a picture or the rest of the page's content is missing. */
static const char *const signs_of_damage[] = {"flate stream",
                                              "LZW stream",
                                              ") in CCITTFax stream",
                                              "Bad 2D code",
                                              "JBIG2 stream",
                                              "Unknown filter",
                                              "Could not find start of jpeg data",
                                              "Bad image parameters",
                                              "Weird page contents",
                                              "Did no succeed opening JPX Stream",
                                              NULL};

pipeline_status_t poppler_open(pipeline_error_t *error) {
  static const char *const names[] = {POPPLER_FUNCTIONS(DECLARED_NAME) NULL};
  static shared_library_t library = {"libpoppler-glib.so.8", names, &poppler};
  return shared_library_open(&library, error);
}

static pipeline_status_t explain_failure(glib_error_t *failure, pipeline_error_t *error) {
  enum { POPPLER_ERROR_ENCRYPTED = 1 };
  if (failure && failure->domain == poppler.poppler_error_quark() &&
      failure->code == POPPLER_ERROR_ENCRYPTED) {
    return error_set(error, PIPELINE_BAD_INPUT,
                     "the PDF is encrypted and needs a password; save a copy without one");
  }
  return error_set(error, PIPELINE_BAD_INPUT, "the PDF is damaged or cut short");
}

static pipeline_status_t create_parser(const byte_source_t *source, void **out,
                                       pipeline_error_t *error) {
  glib_error_t *failure = NULL;
  if (source->descriptor >= 0) {
    /* Poppler gets a duplicate, since it closes what it is given. It would take descriptor 0 for a
     * pipe. */
    const int descriptor = fcntl(source->descriptor, F_DUPFD_CLOEXEC, 1);
    if (descriptor < 0) return file_failure(PIPELINE_BAD_INPUT, error);
    *out = poppler.poppler_document_new_from_fd(descriptor, NULL, &failure);
  } else {
    void *bytes = poppler.g_bytes_new_static(source->data, source->bytes);
    *out = poppler.poppler_document_new_from_bytes(bytes, NULL, &failure);
    poppler.g_bytes_unref(bytes);
  }
  const pipeline_status_t status = *out ? PIPELINE_OK : explain_failure(failure, error);
  if (failure) poppler.g_error_free(failure);
  return status;
}

static pipeline_status_t take_parser(pdf_t *pdf, void **out, pipeline_error_t *error) {
  pthread_mutex_lock(&pdf->lock);
  *out = pdf->idle_count ? pdf->idle[--pdf->idle_count] : NULL;
  pthread_mutex_unlock(&pdf->lock);
  return *out ? PIPELINE_OK : create_parser(pdf->source, out, error);
}

static void give_back_parser(pdf_t *pdf, void *parser) {
  pthread_mutex_lock(&pdf->lock);
  const bool has_room = pdf->idle_count < IDLE_LIMIT;
  if (has_room) pdf->idle[pdf->idle_count++] = parser;
  pthread_mutex_unlock(&pdf->lock);
  if (!has_room) libvips.g_object_unref(parser);
}

pipeline_status_t pdf_open(const byte_source_t *source, pdf_t **out, size_t *page_count,
                           pipeline_error_t *error) {
  pdf_t *pdf = *out = memory_zeroed(1, sizeof *pdf);
  if (!pdf) return error_no_memory(error);
  pdf->source = source;
  pthread_mutex_init(&pdf->lock, NULL);
  library_visit_t visit = {"Poppler", signs_of_damage};
  pipeline_status_t status = library_visit_begin(&visit, error);
  if (status != PIPELINE_OK) return status;
  void *parser = NULL;
  status = take_parser(pdf, &parser, error);
  if (status == PIPELINE_OK) {
    *page_count = max_int(poppler.poppler_document_get_n_pages(parser), 0);
    give_back_parser(pdf, parser);
  }
  library_visit_end(&visit);
  if (status || *page_count) return status;
  return error_set(error, PIPELINE_BAD_INPUT, "the PDF is damaged, or has no pages");
}

void pdf_close(pdf_t *pdf) {
  if (!pdf) return;
  library_visit_t visit = {"Poppler", signs_of_damage};
  if (pdf->idle_count && library_visit_begin(&visit, NULL) == PIPELINE_OK) {
    while (pdf->idle_count) libvips.g_object_unref(pdf->idle[--pdf->idle_count]);
    library_visit_end(&visit);
  }
  pthread_mutex_destroy(&pdf->lock);
  memory_free(pdf);
}

/* Cairo's pixels are words of 0xAARRGGBB. This packs them into RGB, in place. */
static void pack_pixels(bitmap_t *bitmap) {
  uint8_t *pixels = bitmap->rgb;
  const size_t count = (size_t)bitmap->width * bitmap->height;
  for (size_t i = 0; i < count; i++) {
    uint32_t word;
    memcpy(&word, pixels + 4 * i, sizeof word);
    for (int c = 0; c < 3; c++) pixels[3 * i + c] = (uint8_t)(word >> (16 - 8 * c));
  }
}

static pipeline_status_t draw_page(decoding_t *decoding, void *page, double dpi, bitmap_t *out,
                                   pipeline_error_t *error) {
  enum { POINTS_PER_INCH = 72, CAIRO_FORMAT_ARGB32 = 0, CAIRO_SIDE_LIMIT = 32767 };
  const double scale = dpi / POINTS_PER_INCH;
  double width = 0;
  double height = 0;
  poppler.poppler_page_get_size(page, &width, &height);
  width = fmax(round(width * scale), 1);
  height = fmax(round(height * scale), 1);
  if (fmax(width, height) > CAIRO_SIDE_LIMIT) {
    return error_set(error, PIPELINE_BAD_INPUT,
                     "at %g dpi the page is %.0fx%.0f, but the limit is %d pixels to a side", dpi,
                     width, height, CAIRO_SIDE_LIMIT);
  }
  /* Cairo draws a picture or a transparent group on a surface of its own, often as large. */
  const bitmap_plan_t plan = {(int64_t)width, (int64_t)height, 4, (size_t)(width * height) * 4};
  const pipeline_status_t status = bitmap_create(decoding, plan, out, error);
  if (status != PIPELINE_OK) return error_prefix(error, status, "at %g dpi", dpi);
  memset(out->rgb, 255, (size_t)out->width * out->height * 4);
  void *surface = poppler.cairo_image_surface_create_for_data(
      out->rgb, CAIRO_FORMAT_ARGB32, out->width, out->height, out->width * 4);
  void *cairo = poppler.cairo_create(surface);
  poppler.cairo_scale(cairo, scale, scale);
  poppler.poppler_page_render(page, cairo);
  const int failure = poppler.cairo_status(cairo);
  poppler.cairo_destroy(cairo);
  poppler.cairo_surface_destroy(surface);
  if (failure) {
    return error_set(error, PIPELINE_BAD_INPUT, "the page cannot be drawn: %s",
                     poppler.cairo_status_to_string(failure));
  }
  pack_pixels(out);
  bitmap_shrink(out);
  return PIPELINE_OK;
}

/* Poppler passes over a page whose entry it cannot read, and so runs out of pages at the end. */
static pipeline_status_t explain_missing_page(pipeline_error_t *error) {
  return error_set(
      error, PIPELINE_BAD_INPUT,
      "the PDF has lost a page: this one, or an earlier one whose number then went to the next");
}

pipeline_status_t pdf_draw(decoding_t *decoding, pdf_t *pdf, size_t index, double dpi,
                           bitmap_t *out, pipeline_error_t *error) {
  library_visit_t visit = {"Poppler", signs_of_damage};
  pipeline_status_t status = library_visit_begin(&visit, error);
  if (status != PIPELINE_OK) return status;
  void *parser = NULL;
  status = take_parser(pdf, &parser, error);
  if (status == PIPELINE_OK) {
    void *page = poppler.poppler_document_get_page(parser, (int)index);
    visit.damage_count = 0; /* What was noted so far may be about other pages. */
    status = page ? draw_page(decoding, page, dpi, out, error) : explain_missing_page(error);
    if (page) libvips.g_object_unref(page);
    give_back_parser(pdf, parser);
  }
  library_visit_end(&visit);
  if (status || !visit.damage_count) return status;
  return error_set(error, PIPELINE_BAD_INPUT, "the page is damaged: %s", visit.first_damage);
}
