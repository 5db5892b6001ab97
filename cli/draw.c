#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

static bool embed_image(FILE *file, const pipeline_input_t *image) {
  char *url = png_data_url(image->data, image->width, image->height);
  if (!url) return false;
  fprintf(file, "<image width=\"%d\" height=\"%d\" href=\"%s\"/>\n", image->width, image->height,
          url);
  free(url);
  return true;
}

/* A label is one line of at most LABEL_CHARACTERS. */
enum { LABEL_CHARACTERS = 100 };

/* Writes what there is room for, and counts it in `*used`. XML cannot hold U+FFFE and U+FFFF. */
static void write_escaped(FILE *file, const char *text, int *used) {
  while (*text && *used <= LABEL_CHARACTERS) {
    const bool breaks_line = *text == '\n';
    const short_text_t shown = next_character(&text);
    if (++*used > LABEL_CHARACTERS) {
      fputs("\u2026", file);
    } else if (breaks_line) {
      fputc(' ', file);
    } else if (strchr("<>&", *shown.text)) {
      fprintf(file, "&#%d;", *shown.text);
    } else {
      const bool is_character =
          strcmp(shown.text, "\uFFFE") != 0 && strcmp(shown.text, "\uFFFF") != 0;
      fputs(is_character ? shown.text : "\uFFFD", file);
    }
  }
}

typedef struct canvas {
  FILE *file;
  double font_size; /* Lines and dots are in proportion. */
} canvas_t;

static double coordinate(const pipeline_value_t *points, size_t index, size_t axis) {
  return pipeline_result_number(pipeline_result_item(pipeline_result_item(points, index), axis));
}

/* 0 unless the value is a list of [x, y]. */
static size_t count_points(const pipeline_value_t *value) {
  const size_t count = pipeline_result_count(value);
  for (size_t i = 0; i < count; i++) {
    if (pipeline_result_count(pipeline_result_item(value, i)) != 2 ||
        isnan(coordinate(value, i, 0) + coordinate(value, i, 1))) {
      return 0;
    }
  }
  return count;
}

/* The texts of a record and of the records in it. Those in its lists belong to other items. */
static void write_texts(FILE *file, const pipeline_value_t *value, int *used) {
  const char *text = pipeline_result_text(value);
  if (text && *used) write_escaped(file, " ", used);
  if (text) write_escaped(file, text, used);
  for (size_t i = 0; pipeline_result_field_name(value, i); i++) {
    write_texts(file, child_of(value, i), used);
  }
}

/* Along the top edge unless that is steep, and with a white rim, so that it reads on any picture.
 */
static void open_label(const canvas_t *canvas, const pipeline_value_t *quad) {
  const double font = canvas->font_size;
  const double left = coordinate(quad, 0, 0);
  const double top = coordinate(quad, 0, 1);
  const double degrees =
      atan2(coordinate(quad, 1, 1) - top, coordinate(quad, 1, 0) - left) * 180 / M_PI;
  fprintf(canvas->file,
          "<text transform=\"translate(%g %g) rotate(%.1f)\" font-size=\"%g\" fill=\"crimson\" "
          "stroke=\"white\" stroke-width=\"%g\" paint-order=\"stroke\">",
          fmax(left, 0), fmax(top - font / 5, font), fabs(degrees) < 45 ? degrees : 0, font,
          font / 4);
}

static void draw_quad(const canvas_t *canvas, const pipeline_value_t *quad,
                      const pipeline_value_t *record) {
  FILE *file = canvas->file;
  const double font = canvas->font_size;
  fprintf(file, "<polygon fill=\"none\" stroke=\"crimson\" stroke-width=\"%g\" points=\"",
          font / 10);
  for (size_t i = 0; i < 4; i++)
    fprintf(file, "%g,%g ", coordinate(quad, i, 0), coordinate(quad, i, 1));
  fputs("\"/>\n", file);
  open_label(canvas, quad);
  const double score = number_at(record, "score");
  int used = 0;
  write_texts(file, record, &used);
  if (!used && !isnan(score)) fprintf(file, "%.2f", score);
  fputs("</text>\n", file);
}

static void draw_value(const canvas_t *canvas, const pipeline_value_t *value,
                       const pipeline_value_t *holder) {
  const size_t points = count_points(value);
  if (points == 4) {
    draw_quad(canvas, value, holder);
    return;
  }
  for (size_t i = 0; i < points; i++) {
    fprintf(canvas->file, "<circle cx=\"%g\" cy=\"%g\" r=\"%g\" fill=\"lime\"/>\n",
            coordinate(value, i, 0), coordinate(value, i, 1), canvas->font_size / 6);
  }
  for (size_t i = 0; !points && i < pipeline_result_count(value); i++) {
    draw_value(canvas, child_of(value, i), value);
  }
}

bool draw_result(const char *path, const pipeline_input_t *image, const pipeline_value_t *outputs) {
  FILE *file = fopen(path, "w");
  if (!file) return false;
  fprintf(file,
          "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %d\" "
          "font-family=\"sans-serif\">\n",
          image->width, image->height);
  bool written = embed_image(file, image);
  const canvas_t canvas = {file, fmax(10, fmin(image->width, image->height) / 80)};
  draw_value(&canvas, outputs, NULL);
  fputs("</svg>\n", file);
  written = written && !ferror(file);
  return fclose(file) == 0 && written;
}
