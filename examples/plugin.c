/* A plug-in with one step, `example.palette`, which names the colour of a palette that is nearest
 * to an image's mean. It shows a step with state, read from a file that the config names.
 *
 *   cc -shared -fPIC $(pkg-config --cflags tarn) examples/plugin.c -o palette.so
 *   tarn run --plugin palette.so examples/plugin.yaml photo.jpg
 */
#include <stdio.h>
#include <stdlib.h>
#include <tarn/plugin.h>

enum { MOST_COLORS = 256 };

typedef struct color {
  unsigned rgb;
  char name[64];
} color_t;

typedef struct palette {
  color_t colors[MOST_COLORS];
  size_t count;
} palette_t;

/* Each line is a colour in hexadecimal and its name, as in "#ff8000 orange". */
static bool read_colors(FILE *file, palette_t *palette) {
  color_t color;
  int fields;
  /* NOLINTNEXTLINE(cert-err34-c): six hexadecimal digits cannot overflow. */
  while ((fields = fscanf(file, " #%6x %63[^\r\n]", &color.rgb, color.name)) == 2) {
    if (palette->count == MOST_COLORS) return false;
    palette->colors[palette->count++] = color;
  }
  return fields == EOF && palette->count > 0;
}

static pipeline_status_t read_palette(pipeline_call_t *call, void *context,
                                      pipeline_error_t *error) {
  (void)context;
  palette_t *palette = calloc(1, sizeof *palette);
  if (!palette) return pipeline_call_fail(call, PIPELINE_OUT_OF_MEMORY, "out of memory");
  pipeline_call_set_state(call, palette); /* From here on, Tarn sees that it is freed. */
  const char *path = pipeline_call_text(call, "colors");
  FILE *file = fopen(path, "r");
  const bool is_read = file && read_colors(file, palette);
  if (file) fclose(file);
  if (is_read) return PIPELINE_OK;
  snprintf(error->message, sizeof error->message,
           "'%s' must have from 1 to %d lines such as '#ff8000 orange'", path, MOST_COLORS);
  return PIPELINE_BAD_CONFIG;
}

static void free_palette(void *palette, void *context) {
  (void)context;
  free(palette);
}

static double squared_distance(const color_t *color, const double *rgb) {
  double sum = 0;
  for (int channel = 0; channel < 3; channel++) {
    const double difference = (color->rgb >> (16 - 8 * channel) & 255) - rgb[channel];
    sum += difference * difference;
  }
  return sum;
}

static pipeline_status_t name_color(pipeline_call_t *call, void *context, pipeline_error_t *error) {
  (void)context;
  (void)error;
  const pipeline_tensor_t *image = pipeline_call_tensor(call, "image");
  if (!image) return PIPELINE_OK; /* Tarn knows what failed, and reports that. */
  const uint8_t *bytes = image->data;
  double mean[3] = {0};
  for (size_t i = 0; i < image->bytes; i++) mean[i % 3] += bytes[i];
  for (int channel = 0; channel < 3; channel++) mean[channel] /= (double)image->bytes / 3;

  const palette_t *palette = pipeline_call_state(call);
  const color_t *nearest = palette->colors;
  for (const color_t *color = nearest; color < palette->colors + palette->count; color++) {
    if (squared_distance(color, mean) < squared_distance(nearest, mean)) nearest = color;
  }
  pipeline_call_set_text(call, "name", nearest->name);
  return PIPELINE_OK;
}

pipeline_status_t pipeline_plugin_init(pipeline_error_t *error) {
  const pipeline_port_t image = {sizeof image, "image", PIPELINE_PORT_IMAGE};
  const pipeline_port_t name = {sizeof name, "name", PIPELINE_PORT_TEXT};
  const pipeline_setting_t colors = {sizeof colors, "colors", PIPELINE_SETTING_FILE, .required = 1};
  const pipeline_step_t step = {
      .size = sizeof step,
      .name = "example.palette",
      .inputs = &image,
      .input_count = 1,
      .outputs = &name,
      .output_count = 1,
      .settings = &colors,
      .setting_count = 1,
      .run = name_color,
      .create = read_palette,
      .destroy = free_palette,
  };
  return pipeline_register_step(&step, error);
}
