/* The pictures of --draw: an input image with its outputs on top, as SVG. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/draw_shapes.h"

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

/* The colour goes by an output's position, so that it is the same in every picture of a run. Each
 * is dark enough to read against the white rim of a label. */
static const char *output_color(size_t position) {
  static const char *const colors[] = {"crimson", "#0066dd", "#008a3c", "#e06c00", "#8e2fd0",
                                       "#008b9a", "#d4209b", "#7a4a1e", "#6f7d00", "#1b2a6b"};
  return colors[position % (sizeof colors / sizeof *colors)];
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

/* Opens a quad's label. It runs along the top edge unless that is steep, and has a white rim so
 * that it reads on any picture. */
static void open_label(const canvas_t *canvas, const pipeline_value_t *quad) {
  const double font = canvas->font_size;
  const double left = coordinate(quad, 0, 0);
  const double top = coordinate(quad, 0, 1);
  const double degrees =
      atan2(coordinate(quad, 1, 1) - top, coordinate(quad, 1, 0) - left) * 180 / M_PI;
  fprintf(canvas->file,
          "<text transform=\"translate(%g %g) rotate(%.1f)\" font-size=\"%g\" fill=\"%s\" "
          "stroke=\"white\" stroke-width=\"%g\" paint-order=\"stroke\">",
          fmax(left, 0), fmax(top - font / 5, font), fabs(degrees) < 45 ? degrees : 0, font,
          canvas->color, font / 4);
}

static void draw_quad(const canvas_t *canvas, const pipeline_value_t *quad,
                      const pipeline_value_t *record) {
  FILE *file = canvas->file;
  const double font = canvas->font_size;
  fprintf(file, "<polygon fill=\"none\" stroke=\"%s\" stroke-width=\"%g\" points=\"", canvas->color,
          font / 10);
  for (size_t i = 0; i < 4; i++) {
    fprintf(file, "%g,%g ", coordinate(quad, i, 0), coordinate(quad, i, 1));
  }
  fputs("\"/>\n", file);
  open_label(canvas, quad);
  const double score = number_at(record, "score");
  int used = 0;
  write_texts(file, record, &used);
  if (!used && !isnan(score)) fprintf(file, "%.2f", score);
  fputs("</text>\n", file);
}

/* Names the mask's classes by the records in `classes` that have an `index` and a text. */
static void name_classes(const canvas_t *canvas, const pipeline_value_t *classes,
                         const mask_spot_t *spots) {
  for (size_t i = 0; i < pipeline_result_count(classes); i++) {
    const pipeline_value_t *record = pipeline_result_item(classes, i);
    const double index = number_at(record, "index");
    if (!(index >= 0 && index < MASK_CLASSES) || !spots[(int)index].room) continue;
    fprintf(canvas->file,
            "<text x=\"%g\" y=\"%g\" font-size=\"%g\" text-anchor=\"middle\" stroke=\"white\" "
            "stroke-width=\"%g\" paint-order=\"stroke\">",
            spots[(int)index].x, spots[(int)index].y, canvas->font_size, canvas->font_size / 4);
    int used = 0;
    write_texts(canvas->file, record, &used);
    fputs("</text>\n", canvas->file);
  }
}

/* Paints the record's `mask` over its `quad`, if it has both, and returns that mask or NULL. */
static const pipeline_value_t *draw_mask_of(const canvas_t *canvas,
                                            const pipeline_value_t *record) {
  const pipeline_value_t *mask = pipeline_result_field(record, "mask");
  const pipeline_value_t *quad = pipeline_result_field(record, "quad");
  if (!mask || count_points(quad) != 4) return NULL;
  mask_spot_t spots[MASK_CLASSES];
  draw_mask(canvas, mask, quad, spots);
  name_classes(canvas, pipeline_result_field(record, "classes"), spots);
  return mask;
}

static void draw_value(const canvas_t *canvas, const pipeline_value_t *value,
                       const pipeline_value_t *holder) {
  const size_t points = count_points(value);
  const pipeline_value_t *visibility = pipeline_result_field(holder, "visibility");
  const bool is_pose = visibility && value == pipeline_result_field(holder, "landmarks");
  if (points == 4 && !is_pose) {
    draw_quad(canvas, value, holder);
  } else if (points && !is_pose && is_closed(value)) {
    draw_outline(canvas, value);
  } else if (points) {
    draw_points(canvas, value, visibility);
  } else {
    const pipeline_value_t *mask = draw_mask_of(canvas, value);
    for (size_t i = 0; i < pipeline_result_count(value); i++) {
      if (child_of(value, i) != mask) draw_value(canvas, child_of(value, i), value);
    }
  }
}

static bool has_points(const pipeline_value_t *value) {
  bool found = count_points(value) > 0;
  for (size_t i = 0; !found && i < pipeline_result_count(value); i++) {
    found = has_points(child_of(value, i));
  }
  return found;
}

/* The legend lies under the image, so that it hides nothing. It has a row for each output that is
 * drawn. This is a row's height, and also the indent of its text, in font sizes. */
#define LEGEND_ROW 1.6

typedef struct legend {
  double font_size;
  double top;
  double width; /* The image's, or more if a name needs it. */
  double height;
} legend_t;

static legend_t measure_legend(const pipeline_input_t *image, const pipeline_value_t *outputs) {
  const double font = fmax(12, round(fmax(image->width, image->height) / 60));
  legend_t legend = {font, .top = image->height, .width = image->width};
  for (size_t i = 0; i < pipeline_result_count(outputs); i++) {
    if (!has_points(child_of(outputs, i))) continue;
    /* Text is about two thirds of the font's size wide for each byte. */
    const double bytes = (double)strnlen(pipeline_result_field_name(outputs, i), LABEL_CHARACTERS);
    legend.width = fmax(legend.width, ceil(font * (LEGEND_ROW + bytes * 2 / 3)));
    legend.height += font * LEGEND_ROW;
  }
  return legend;
}

static void draw_legend(FILE *file, const legend_t *legend, const pipeline_value_t *outputs) {
  const double font = legend->font_size;
  const double margin = font * (LEGEND_ROW - 1) / 2;
  fprintf(file, "<g class=\"legend\" font-size=\"%g\" transform=\"translate(0 %g)\">\n", font,
          legend->top);
  fprintf(file, "<rect width=\"%g\" height=\"%g\" fill=\"#f2f2f2\"/>\n", legend->width,
          legend->height);
  double top = margin;
  for (size_t i = 0; i < pipeline_result_count(outputs); i++) {
    if (!has_points(child_of(outputs, i))) continue;
    fprintf(file, "<rect x=\"%g\" y=\"%g\" width=\"%g\" height=\"%g\" fill=\"%s\"/>\n", margin, top,
            font, font, output_color(i));
    fprintf(file, "<text x=\"%g\" y=\"%g\">", font * LEGEND_ROW, top + font * 0.85);
    int used = 0;
    write_escaped(file, pipeline_result_field_name(outputs, i), &used);
    fputs("</text>\n", file);
    top += font * LEGEND_ROW;
  }
  fputs("</g>\n", file);
}

bool draw_result(const char *path, const pipeline_input_t *image, const pipeline_value_t *outputs) {
  FILE *file = fopen(path, "w");
  if (!file) return false;
  const legend_t legend = measure_legend(image, outputs);
  fprintf(file,
          "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %g %g\" "
          "font-family=\"sans-serif\">\n",
          legend.width, legend.top + legend.height);
  bool written = embed_image(file, image);
  const double font_size = fmax(10, fmin(image->width, image->height) / 80);
  for (size_t i = 0; i < pipeline_result_count(outputs); i++) {
    const canvas_t canvas = {file, font_size, output_color(i)};
    const pipeline_value_t *output = child_of(outputs, i);
    if (output != pipeline_result_field(outputs, "mask") || !draw_mask_of(&canvas, outputs)) {
      draw_value(&canvas, output, outputs);
    }
  }
  if (legend.height > 0) draw_legend(file, &legend, outputs);
  fputs("</svg>\n", file);
  written = written && !ferror(file);
  return fclose(file) == 0 && written;
}
