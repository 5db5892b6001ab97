#include "pipeline/image/document.h"

#include <math.h>

#include "base/memory.h"
#include "pipeline/image/vips_loader.h"

/* The most bytes of a file in a format of one page, which is read into memory whole. */
enum { WHOLE_FILE_LIMIT = 1 << 30 };

static pipeline_status_t find_pages(document_t *document, pipeline_error_t *error) {
  if (document->format->paging == PDF_PAGES) {
    return pdf_open(&document->source, &document->pdf, &document->page_count, error);
  }
  if (document->format->paging == TIFF_PAGES) {
    const pipeline_status_t status = tiff_find_pages(&document->source, &document->tiff, error);
    document->page_count = document->tiff.count;
    return status;
  }
  document->page_count = 1;
  const bool is_in_memory = document->source.descriptor < 0 && document->format->decode;
  if (is_in_memory || document->source.bytes <= WHOLE_FILE_LIMIT) return PIPELINE_OK;
  return error_set(error, PIPELINE_BAD_INPUT, "the file is over the limit of 1 GiB");
}

pipeline_status_t document_init(document_t *document, byte_source_t source,
                                const pipeline_document_options_t *options,
                                pipeline_error_t *error) {
  *document = (document_t){source, .dpi = options->dpi != 0 ? options->dpi : PIPELINE_DEFAULT_DPI};
  if (!isfinite(document->dpi) || document->dpi < 0) {
    return error_set(error, PIPELINE_BAD_INPUT, "'dpi' must be a positive number");
  }
  pipeline_status_t status = format_identify(&source, &document->format, error);
  if (status != PIPELINE_OK) return status;
  if (document->format->paging == PDF_PAGES && !options->allow_pdf) {
    return error_set(error, PIPELINE_BAD_INPUT,
                     "the file is a PDF, and this program has not allowed those (allow_pdf)");
  }
  status = format_open_libraries(document->format, error);
  return status ? status : find_pages(document, error);
}

void document_clear(document_t *document) {
  pdf_close(document->pdf);
  memory_free(document->tiff.at);
  source_close(&document->source);
}

/* Decodes a page without turning it upright. `out` and `orientation` are as for a
 * decode_function_t. */
static pipeline_status_t decode_as_stored(decoding_t *decoding, const document_t *document,
                                          size_t index, bitmap_t *out, int *orientation,
                                          pipeline_error_t *error) {
  const format_t *format = document->format;
  if (format->paging == PDF_PAGES) {
    return pdf_draw(decoding, document->pdf, index, document->dpi, out, error);
  }
  if (format->vips_loader) {
    vips_file_t file = {format->name, format->vips_loader, format->loader_pixel_bytes,
                        &document->source, decoding};
    if (format->paging == TIFF_PAGES) {
      file.pages = &document->tiff;
      file.page = &document->tiff.at[index];
    }
    if (!file.page || file.page->link) return decode_with_vips(&file, out, orientation, error);
    return error_set(error, PIPELINE_BAD_INPUT,
                     "the TIFF is cut short: this page and any after it are lost");
  }
  const uint8_t *data = NULL;
  void *copy = NULL;
  const size_t copy_bytes = document->source.descriptor < 0 ? 0 : document->source.bytes;
  pipeline_status_t status = decoding_need(decoding, copy_bytes, error);
  if (!status) status = source_read_all(&document->source, &data, &copy, error);
  decoding->held_bytes += copy_bytes;
  if (!status) {
    status = format->decode(decoding, data, document->source.bytes, out, orientation, error);
  }
  decoding->held_bytes -= copy_bytes;
  memory_free(copy);
  return status;
}

pipeline_status_t document_decode(decoding_t *decoding, const document_t *document, size_t page,
                                  bitmap_t *out, pipeline_error_t *error) {
  *out = (bitmap_t){0};
  if (page < 1 || page > document->page_count) {
    return error_set(error, PIPELINE_BAD_INPUT, "there is no page %zu: the file has %zu", page,
                     document->page_count);
  }
  int orientation = 0;
  const size_t failures = memory_failures();
  pipeline_status_t status =
      decode_as_stored(decoding, document, page - 1, out, &orientation, error);
  /* Short of memory, libexif drops the orientation, and libspng and stb_image blame the file. */
  if (memory_failures() != failures) status = error_no_memory(error);
  if (status == PIPELINE_OK) status = bitmap_set_upright(decoding, out, orientation, error);
  if (status != PIPELINE_OK) {
    memory_free(out->rgb);
    *out = (bitmap_t){0};
  }
  decoding->held_bytes += bitmap_bytes(out);
  return status;
}

pipeline_status_t document_decode_input(decoding_t *decoding, const pipeline_input_t *input,
                                        bool allow_pdf, bitmap_t *out, pipeline_error_t *error) {
  *out = (bitmap_t){0};
  const pipeline_document_options_t options = {sizeof options, allow_pdf, input->dpi};
  document_t document;
  pipeline_status_t status =
      document_init(&document, source_of_bytes(input->data, input->bytes), &options, error);
  if (status == PIPELINE_OK && !input->page && document.page_count > 1) {
    status = error_set(error, PIPELINE_BAD_INPUT,
                       "the file has %zu pages; choose a page, or open it as a document",
                       document.page_count);
  }
  if (!status) {
    status = document_decode(decoding, &document, input->page ? input->page : 1, out, error);
  }
  document_clear(&document);
  return status;
}
