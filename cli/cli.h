/* The `tarn` command. It uses the library through the public header alone, and shares only its
 * readers of .npy files and of UTF-8. */
#ifndef TARN_CLI_CLI_H
#define TARN_CLI_CLI_H

#include <jansson.h>
#include <stdio.h>
#include <tarn/pipeline.h>

enum { EXIT_INPUT_FAILED = 1, EXIT_CANNOT_START = 2 };

/* The most times that an option may be repeated. */
enum { REPEAT_LIMIT = 64 };

typedef struct assignments {
  pipeline_override_t items[REPEAT_LIMIT];
  size_t count;
} assignments_t;

typedef struct options {
  const char *device;
  const char *budget;
  const char *models;
  const char *stats;
  const char *metrics;
  const char *trace;
  const char *draw;
  const char *crops;
  assignments_t overrides;
  assignments_t galleries;
  const char *outputs[REPEAT_LIMIT];
  size_t output_count;
  int jobs;
  int rounds;
  bool dot;
  bool text;
  bool json;
  bool encoded;
  const char *subject; /* The config, or the model. */
  char **inputs;
  size_t input_count;
} options_t;

/* Each returns the exit status. */
int command_run(const options_t *options);
int command_check(const options_t *options);
int command_inspect(const options_t *options);
int command_bench(const options_t *options);
int command_schema(const options_t *options);
int command_doctor(const options_t *options);

/* ---- help.c ---------------------------------------------------------------------------------- */

typedef struct option_row {
  const char *name;
  char code;
  const char *argument; /* NULL for a flag. */
  const char *help;
} option_t;

typedef struct command {
  const char *name;
  int (*run)(const options_t *options);
  const char *option_codes;
  enum { OPERANDS_NONE, OPERANDS_ONE, OPERANDS_WITH_INPUTS } takes; /* Also the fewest. */
  const char *operands;
  const char *operands_in_words;
  const char *summary;
  const char *details; /* May be NULL. */
  const char *examples;
} command_t;

/* Each ends with a row that has no name. */
extern const option_t all_options[];
extern const command_t all_commands[];

void print_help(FILE *file);
void print_command_help(const command_t *command);

/* ---- operands.c ------------------------------------------------------------------------------ */

/* One for each request. */
typedef struct operands {
  char **at;
  size_t count;
  size_t capacity;
} operands_t;

/* Where the config has one input, a folder gives its files of that kind, with page-2 before
 * page-10. False when out of memory. The caller clears `operands` either way. */
bool operands_expand(operands_t *operands, const options_t *options,
                     const pipeline_value_t *declared);
void operands_clear(operands_t *operands);
bool is_folder(const char *path);

/* ---- feed.c ---------------------------------------------------------------------------------- */

typedef struct feed_file feed_file_t;

/* The files of one request, and once they are read, its inputs. */
typedef struct feed {
  size_t count;
  pipeline_input_t *inputs;
  feed_file_t *files;
  char *text;
} feed_t;

/* `declared` is the "inputs" of the pipeline's description. The operand is NAME=PATH,NAME=PATH, and
 * only a comma before an input's name and an equals sign ends a path. With one input it may be a
 * plain path, and it is one if that file exists. The caller clears `feed`, even on failure. */
pipeline_status_t feed_split(feed_t *feed, const pipeline_value_t *declared, const char *operand,
                             pipeline_error_t *error);
/* With `encoded`, images are left for the request to decode. */
pipeline_status_t feed_read(feed_t *feed, bool encoded, pipeline_error_t *error);
void feed_clear(feed_t *feed);
bool is_standard_input(const char *path);

/* The name of its first image's file, or else of its first file. */
const char *feed_title(const feed_t *feed);
/* Of a feed that has been read: its first image, or NULL. */
const pipeline_input_t *feed_image(const feed_t *feed);

/* ---- common.c -------------------------------------------------------------------------------- */

/* Prints "tarn: ..." on standard error, and returns EXIT_CANNOT_START. */
__attribute__((format(printf, 1, 2))) int complain(const char *format, ...);

/* Starts --trace, loads the config, and says which device `auto` chose. On failure it complains and
 * returns NULL.
 */
pipeline_t *open_pipeline(const options_t *options, pipeline_result_t **description);
const pipeline_value_t *declared_inputs(const pipeline_result_t *description);

pipeline_status_t run_feed(const options_t *options, pipeline_t *pipeline, const feed_t *feed,
                           pipeline_result_t **out, pipeline_error_t *error);

/* Calls `work` on `count` named threads, and waits for them. */
void run_jobs(int count, void *(*work)(void *), void *context);

/* ---- reports.c: both complain when they fail ------------------------------------------------- */

/* Before the work, so that none is lost to a file that cannot be written. From then on, if there is
 * a report to write, Ctrl-C only sets is_interrupted. */
bool reports_prepare(const options_t *options);
bool reports_write(const options_t *options, pipeline_t *pipeline);
bool is_interrupted(void);
/* Ends the process as the signal would have. */
void end_if_interrupted(void);

/* ---- progress.c ------------------------------------------------------------------------------ */

void progress_begin(size_t total);
void progress_advance(bool failed);
void progress_end(void);
/* Bracket anything else that is written to the terminal meanwhile. They do not nest. */
void progress_pause(void);
void progress_resume(void);

double now_milliseconds(void);

/* ---- show.c ---------------------------------------------------------------------------------- */

typedef struct short_text {
  char text[112];
} short_text_t;

/* Use `.text` within the same expression. */
short_text_t show_bytes(double bytes);
short_text_t show_shape(const pipeline_value_t *shape);

/* The caller frees it. NULL when out of memory. */
__attribute__((format(printf, 1, 2))) char *format_text(const char *format, ...);

/* A list's item or a record's field, by position. */
const pipeline_value_t *child_of(const pipeline_value_t *value, size_t index);
const char *text_at(const pipeline_value_t *record, const char *name);
double number_at(const pipeline_value_t *record, const char *name);

/* Takes the next character of `*text`, which is not empty. A byte of a control character, or one
 * that is not UTF-8, comes as \xNN. */
short_text_t next_character(const char **text);
/* Text from files, by next_character, padded to `width`. */
void print_plain(FILE *file, const char *text, int width);
/* JSON is UTF-8, but a path is any bytes. Those that are not UTF-8 become \xNN. */
json_t *json_of_bytes(const char *text);
/* Also escapes the control characters that JSON allows and a terminal would obey. */
void print_json_text(const char *json);
/* These two return the exit status. With NULL, memory has run out. */
int print_json_line(const char *json);
int print_json(const pipeline_result_t *result);
void print_accounts(pipeline_t *pipeline);

/* ---- pixels.c: the caller frees what these return, which is NULL on failure ------------------ */

/* Of packed RGB. */
char *png_data_url(const void *rgb, size_t width, size_t height);
/* A result's JSON, with each output of pixels as the path of a new file STEM-N.png, or where `stem`
 * is NULL as a data URL. */
char *outputs_with_crops(const pipeline_result_t *result, const char *stem);

/* ---- draw.c ---------------------------------------------------------------------------------- */

/* Writes an SVG of the image with each quad outlined and labelled, and other points as dots. */
bool draw_result(const char *path, const pipeline_input_t *image, const pipeline_value_t *outputs);

#endif
