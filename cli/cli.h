/* The `tarn` command. It uses the library through the public header alone. */
#ifndef TARN_CLI_CLI_H
#define TARN_CLI_CLI_H

#include <stdio.h>
#include <tarn/pipeline.h>

enum { EXIT_INPUT_FAILED = 1, EXIT_CANNOT_START = 2 };

typedef struct options {
  const char *device;
  const char *budget;
  const char *models;
  const char *stats;
  const char *draw;
  int jobs;
  int rounds;
  bool dot;
  bool text;
  bool json;
  const char *subject; /* The config, or the model. */
  char **inputs;
  size_t input_count;
} options_t;

/* Each returns the exit status. */
int command_run(const options_t *options);
int command_check(const options_t *options);
int command_inspect(const options_t *options);
int command_bench(const options_t *options);

/* ---- common.c -------------------------------------------------------------------------------- */

/* Prints "tarn: ..." on standard error, and returns EXIT_CANNOT_START. */
__attribute__((format(printf, 1, 2))) int complain(const char *format, ...);

/* Loads the config, and says which device `auto` chose. On failure it complains and returns NULL.
 */
pipeline_t *open_pipeline(const options_t *options, pipeline_result_t **description);
/* Writes --stats, if it was asked for. */
bool write_stats(const options_t *options, pipeline_t *pipeline);

pipeline_status_t decode_file(const char *path, pipeline_input_t **out, pipeline_error_t *error);
pipeline_status_t run_image(pipeline_t *pipeline, const pipeline_input_t *image,
                            pipeline_result_t **out, pipeline_error_t *error);

/* Calls `work` on `count` named threads, and waits for them. */
void run_jobs(int count, void *(*work)(void *), void *context);

/* ---- show.c ---------------------------------------------------------------------------------- */

typedef struct short_text {
  char text[112];
} short_text_t;

/* Use `.text` within the same expression. */
short_text_t show_bytes(double bytes);
short_text_t show_shape(const pipeline_value_t *shape);

/* A list's item or a record's field, by position. */
const pipeline_value_t *child_of(const pipeline_value_t *value, size_t index);
const char *text_at(const pipeline_value_t *record, const char *name);
double number_at(const pipeline_value_t *record, const char *name);

/* Text from files, with control characters as '?', padded to `width`. */
void print_plain(FILE *file, const char *text, int width);
/* Returns the exit status. */
int print_json(const pipeline_result_t *result);
void print_accounts(pipeline_t *pipeline);

/* ---- draw.c ---------------------------------------------------------------------------------- */

/* Writes an SVG of the image with each record that has a quad outlined, and labelled with its text.
 */
bool draw_result(const char *path, const pipeline_input_t *image, const pipeline_value_t *outputs);

#endif
