#include <math.h>
#include <nettle/base64.h>
#include <spng.h>
#include <stdlib.h>

#include "cli/cli.h"

static bool embed_image(FILE *file, const pipeline_input_t *image) {
  spng_ctx *png = spng_ctx_new(SPNG_CTX_ENCODER);
  struct spng_ihdr header = {image->width, image->height, 8, SPNG_COLOR_TYPE_TRUECOLOR};
  size_t bytes = 0;
  int failure =
      !png || spng_set_option(png, SPNG_ENCODE_TO_BUFFER, 1) || spng_set_ihdr(png, &header) ||
      spng_encode_image(png, image->data, image->bytes, SPNG_FMT_PNG, SPNG_ENCODE_FINALIZE);
  uint8_t *encoded = failure ? NULL : spng_get_png_buffer(png, &bytes, &failure);
  char *text = encoded ? calloc(BASE64_ENCODE_RAW_LENGTH(bytes) + 1, 1) : NULL;
  const bool embedded = text != NULL;
  if (embedded) {
    base64_encode_raw(text, bytes, encoded);
    fprintf(file, "<image width=\"%d\" height=\"%d\" href=\"data:image/png;base64,%s\"/>\n",
            image->width, image->height, text);
  }
  free(text);
  free(encoded);
  spng_ctx_free(png);
  return embedded;
}

static void write_escaped(FILE *file, const char *text) {
  for (; *text; text++) {
    if (*text == '<' || *text == '>' || *text == '&') {
      fprintf(file, "&#%d;", *text);
    } else {
      fputc((unsigned char)*text < ' ' ? ' ' : *text, file);
    }
  }
}

static bool read_quad(const pipeline_value_t *value, double corners[4][2]) {
  bool is_quad = pipeline_result_count(value) == 4;
  for (size_t i = 0; i < 8 && is_quad; i++) {
    const pipeline_value_t *corner = pipeline_result_item(value, i / 2);
    corners[i / 2][i % 2] = pipeline_result_number(pipeline_result_item(corner, i % 2));
    is_quad = pipeline_result_count(corner) == 2 && !isnan(corners[i / 2][i % 2]);
  }
  return is_quad;
}

/* `label` is the first text in the record that holds `value`. */
static void draw_value(FILE *file, const pipeline_value_t *value, const char *label,
                       double font_size) {
  double corners[4][2];
  if (read_quad(value, corners)) {
    fputs("<polygon fill=\"none\" stroke=\"crimson\" points=\"", file);
    for (int i = 0; i < 4; i++) fprintf(file, "%g,%g ", corners[i][0], corners[i][1]);
    fprintf(file, "\"/>\n<text x=\"%g\" y=\"%g\" font-size=\"%g\" fill=\"crimson\">", corners[0][0],
            corners[0][1] - 2, font_size);
    write_escaped(file, label ? label : "");
    fputs("</text>\n", file);
    return;
  }
  const size_t count = pipeline_result_count(value);
  label = NULL;
  for (size_t i = 0; i < count && !label; i++) label = pipeline_result_text(child_of(value, i));
  for (size_t i = 0; i < count; i++) draw_value(file, child_of(value, i), label, font_size);
}

bool draw_result(const char *path, const pipeline_input_t *image, const pipeline_value_t *outputs) {
  FILE *file = fopen(path, "w");
  if (!file) return false;
  fprintf(file,
          "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %d\" "
          "font-family=\"sans-serif\">\n",
          image->width, image->height);
  bool written = embed_image(file, image);
  draw_value(file, outputs, NULL, fmax(10, fmin(image->width, image->height) / 80));
  fputs("</svg>\n", file);
  written = written && !ferror(file);
  return fclose(file) == 0 && written;
}
