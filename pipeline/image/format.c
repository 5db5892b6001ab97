#include "pipeline/image/format.h"

#include <string.h>

#include "base/file.h"
#include "base/numbers.h"
#include "pipeline/image/libvips.h"
#include "pipeline/image/pdf.h"
#include "pipeline/image/vips_loader.h"

static const format_t jpeg = {"JPEG", decode_jpeg};
static const format_t png = {"PNG", decode_png};
static const format_t bmp = {"BMP", decode_bmp};
static const format_t tiff = {"TIFF", NULL, "tiffload_source", TIFF_PAGES};
static const format_t webp = {"WebP", NULL, "webpload_source", ONE_PAGE, 12};
static const format_t gif = {"GIF", NULL, "gifload_source", ONE_PAGE, 8};
static const format_t heic = {"HEIC", NULL, "heifload_source", ONE_PAGE, 12};
static const format_t avif = {"AVIF", NULL, "heifload_source", ONE_PAGE, 12};
static const format_t pdf = {"PDF", NULL, NULL, PDF_PAGES};

const format_t *optional_format(size_t index) {
  static const format_t *const formats[] = {&tiff, &webp, &gif, &heic, &avif, &pdf};
  return index < COUNT_OF(formats) ? formats[index] : NULL;
}

/* A question mark stands for any byte. */
#define SIGNATURE(text, format) \
  { text, sizeof(text) - 1, &(format) }

static const struct {
  const char *pattern;
  size_t bytes;
  const format_t *format;
} signatures[] = {
    SIGNATURE("\xff\xd8", jpeg),
    SIGNATURE("\x89PNG", png),
    SIGNATURE("BM?????????????\0\0\0", bmp),
    SIGNATURE("II*\0", tiff),
    SIGNATURE("MM\0*", tiff),
    SIGNATURE("II+\0", tiff),
    SIGNATURE("MM\0+", tiff),
    SIGNATURE("RIFF????WEBP", webp),
    SIGNATURE("GIF8?a", gif),
    SIGNATURE("????ftypavi", avif),
    SIGNATURE("????ftyphei", heic),
    SIGNATURE("????ftyphev", heic),
    SIGNATURE("????ftypmif1", heic),
    SIGNATURE("????ftypmsf1", heic),
};

static bool matches(const char *start, const char *pattern, size_t bytes) {
  for (size_t i = 0; i < bytes; i++) {
    if (pattern[i] != '?' && pattern[i] != start[i]) return false;
  }
  return true;
}

pipeline_status_t format_identify(const byte_source_t *source, const format_t **out,
                                  pipeline_error_t *error) {
  char start[1024]; /* Readers of PDF accept its signature anywhere in this many bytes. */
  const size_t bytes = source->bytes < sizeof start ? source->bytes : sizeof start;
  if (!bytes) return error_set(error, PIPELINE_BAD_INPUT, "the image file is empty");
  pipeline_status_t status = source_read(source, 0, bytes, start, error);
  if (status == PIPELINE_OK) status = file_check_real(start, bytes, PIPELINE_BAD_INPUT, error);
  if (status != PIPELINE_OK) return status;
  for (size_t i = 0; i < COUNT_OF(signatures); i++) {
    if (signatures[i].bytes <= bytes &&
        matches(start, signatures[i].pattern, signatures[i].bytes)) {
      *out = signatures[i].format;
      return PIPELINE_OK;
    }
  }
  if (memmem(start, bytes, "%PDF-", 5)) {
    *out = &pdf;
    return PIPELINE_OK;
  }
  return error_set(error, PIPELINE_BAD_INPUT,
                   "the file is not a JPEG or PNG image, nor BMP, TIFF, WebP, GIF, HEIC, AVIF or "
                   "PDF; convert it to one");
}

pipeline_status_t format_open_libraries(const format_t *format, pipeline_error_t *error) {
  if (format->decode) return PIPELINE_OK;
  pipeline_error_t cause;
  pipeline_status_t status = libvips_open(&cause);
  if (status == PIPELINE_OK) {
    status =
        format->vips_loader ? check_vips_loader(format->vips_loader, &cause) : poppler_open(&cause);
  }
  if (status == PIPELINE_OK) return PIPELINE_OK;
  if (status != PIPELINE_UNSUPPORTED) return error_set(error, status, "%s", cause.message);
  return error_set(error, status, "%s files need libvips; " LIBVIPS_ADVICE " (%s)", format->name,
                   cause.message);
}
