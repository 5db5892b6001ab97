/* What the files of the `tarn` command share. The command uses the library through the public
 * header, as any program would, and takes from base/ only the helpers for errors, .npy files,
 * element types, UTF-8, JSON and opening libraries. An operand is one INPUT of the command line; a
 * `declared` parameter is the record of the config's inputs, from declared_inputs. */
#ifndef TARN_CLI_CLI_H
#define TARN_CLI_CLI_H

#include <jansson.h>
#include <pthread.h>
#include <stdio.h>
#include <tarn/pipeline.h>

#include "base/error.h"
#include "base/json_text.h"
#include "cli/video/video.h"

enum { EXIT_INPUT_FAILED = 1, EXIT_CANNOT_START = 2 };

/* The most times that an option may be repeated. */
enum { REPEAT_LIMIT = 64 };
enum { JOB_LIMIT = 256 };

typedef struct short_text {
  char text[112];
} short_text_t;

typedef struct assignments {
  pipeline_override_t items[REPEAT_LIMIT];
  size_t count;
} assignments_t;

typedef struct options {
  const char *device;
  const char *budget;
  const char *decode_budget;
  int max_pixels;
  const char *models;
  const char *precision;
  const char *stats;
  const char *metrics;
  const char *trace;
  const char *draw;
  const char *crops;
  const char *pages; /* The argument of --pages, already checked; NULL for all pages. */
  double dpi;
  assignments_t overrides;
  assignments_t galleries;
  const char *outputs[REPEAT_LIMIT];
  size_t output_count;
  const char *plugins[REPEAT_LIMIT];
  size_t plugin_count;
  int every;
  int jobs;
  int rounds;
  bool dot;
  bool text;
  bool json;
  bool encoded;
  bool recursive;
  bool takes_video;    /* The subcommand has --every. */
  bool logs;           /* --log was given. */
  const char *subject; /* The config, or the model. */
  char **inputs;
  size_t input_count;
} options_t;

/* Each command_* function runs one subcommand, and returns the process's exit status. */
int command_run(const options_t *options);
int command_check(const options_t *options);
int command_inspect(const options_t *options);
int command_init(const options_t *options);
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
  size_t fewest_operands, most_operands;
  const char *operands;
  const char *operands_in_words;
  const char *summary;
  const char *details; /* May be NULL. */
  const char *examples;
} command_t;

/* all_options and all_commands each end with a row whose name is NULL. */
extern const option_t all_options[];
extern const command_t all_commands[];

void print_help(FILE *file);
void print_command_help(const command_t *command);

/* ---- operands.c ------------------------------------------------------------------------------ */

/* The operands, with each folder replaced by its files. */
typedef struct operands {
  char **at;
  size_t count;
  size_t capacity;
} operands_t;

/* Fills the zeroed `operands` from the command line. Where the config has one input, a folder gives
 * its files of that kind, with page-2 before page-10, and what it leaves out is counted on standard
 * error. Returns false when out of memory. The caller clears `operands` either way. */
bool operands_expand(operands_t *operands, const options_t *options,
                     const pipeline_value_t *declared);
void operands_clear(operands_t *operands);
bool is_folder(const char *path);
/* `extensions` is as in "jpg|png", and either case of letters matches. */
bool has_extension(const char *name, const char *extensions);

/* ---- pages.c: a list of pages, such as "1,3-5,8-" -------------------------------------------- */

bool is_page_list(const char *list);
/* The lowest page of the list that is above `after` and at most `count`, or 0 if there is none. A
 * NULL list has every page. */
size_t next_page(const char *list, size_t after, size_t count);

/* ---- feed.c ---------------------------------------------------------------------------------- */

typedef struct feed_file feed_file_t;

/* The files of one operand. They make one request for each page, or for each frame of a video. */
typedef struct feed {
  size_t count;
  feed_file_t *files;
  char *text;
  size_t page_count;
  size_t chosen_count; /* How many of the pages --pages chooses; at least 1. */
  const char
      *video_path; /* NULL unless one of the files is a video. The others then have one page. */
  container_t container;
} feed_t;

/* The inputs of one request. */
typedef struct page {
  size_t count;
  pipeline_input_t *inputs;
  pipeline_input_t **images; /* By input: the pixels that were decoded for it, or NULL. */
} page_t;

/* Opens an operand's files and counts their pages. `declared` is the "inputs" of the pipeline's
 * description. The operand is NAME=PATH,NAME=PATH, and only a comma before an input's name and an
 * equals sign ends a path. With one input it may be a plain path, and it is one if that file
 * exists. The caller clears `feed`, even on failure. */
pipeline_status_t feed_open(feed_t *feed, const options_t *options,
                            const pipeline_value_t *declared, const char *operand,
                            pipeline_error_t *error);
/* Closes the feed's files. Pages that have been read stay valid, but no more can be read. */
void feed_close(feed_t *feed);
void feed_clear(feed_t *feed);
bool is_standard_input(const char *path);

/* The base name of the feed's video, first image or else first file; "stdin" for "-". */
const char *feed_title(const feed_t *feed);

/* Gives the inputs for a page, counted from 1. A file of one page, or a tensor, goes with every
 * page of the others. With --encoded, images are left for the request to decode, and so is a
 * JPEG or a PNG that makes a single request, unless `wants_pixels`. Threads may read
 * different pages at once. The caller clears `page`, even on failure, and before `feed`. */
pipeline_status_t feed_read(feed_t *feed, const options_t *options, size_t number,
                            bool wants_pixels, page_t *page, pipeline_error_t *error);
/* Gives the inputs for a frame of the feed's video, as feed_read does. `page` borrows `frame`. */
pipeline_status_t feed_read_frame(feed_t *feed, const options_t *options, const frame_t *frame,
                                  page_t *page, pipeline_error_t *error);
void page_clear(page_t *page);
/* The page's first decoded image, or NULL if it has none. */
const pipeline_input_t *page_image(const page_t *page);

/* ---- tasks.c: the requests of `tarn run`, handed out in order -------------------------------- */

typedef struct open_operand open_operand_t;

typedef struct tasks {
  const options_t *options;
  const pipeline_value_t *declared;
  pipeline_t *pipeline;  /* Whose sequences are closed as their videos end. */
  size_t sequence_limit; /* The most that it keeps open, or 0 if it has no state. */
  operands_t operands;
  size_t opened;           /* How many operands have been opened. */
  size_t taken;            /* How many tasks have been handed out. */
  open_operand_t *current; /* The operand that has pages left, or NULL. It waits for the videos. */
  open_operand_t *videos[JOB_LIMIT]; /* Those that are being read, in the order of their turns. */
  size_t video_count;
  json_t *titles; /* An object whose keys are the titles that tasks have been given. */
} tasks_t;

typedef struct task {
  size_t position; /* Among the tasks, from 0. */
  const char *operand;
  feed_t *feed; /* NULL if the operand could not be opened, or read to its end; `error` says why. */
  size_t page;
  size_t shown_page; /* `page` if the operand has several pages, and otherwise 0. */
  char *title;       /* With --draw or --crops, what its files are named after. No two are alike. */
  frame_t *frame;    /* NULL unless the operand is a video. */
  const char *sequence; /* The name of the video's sequence. */
  bool starts_sequence;
  pipeline_error_t error;
} task_t;

/* Gives the next task, which the caller clears, or returns false when none is left. A frame's
 * request must be submitted before the next call, which may close its sequence. */
bool tasks_take(tasks_t *tasks, task_t *task);
void task_clear(task_t *task);
void tasks_clear(tasks_t *tasks);

/* ---- rows.c: what `tarn run` prints for a task ----------------------------------------------- */

/* " (page 3)" or " (frame 12, at 0.480 s)" to follow the task's operand, or nothing. */
short_text_t show_place(const task_t *task);
/* Prints the task's line of JSON. `outputs` is the text of a JSON object; if it is NULL, the line
 * has `failure` as its error. */
void print_row(const task_t *task, const char *outputs, const char *failure);
/* For --text: prints a heading that names the task's input, then the texts in `outputs`. */
void print_texts(const task_t *task, const pipeline_value_t *outputs);

/* ---- common.c -------------------------------------------------------------------------------- */

/* Prints "tarn: ..." on standard error, and returns EXIT_CANNOT_START. */
__attribute__((format(printf, 1, 2))) int complain(const char *format, ...);

/* Prints the library's log from `level`, the argument of --log, upwards. If that names no level, it
 * complains and returns false. */
bool start_log(const char *level);

/* Loads each --plugin. If one fails, it complains and returns false. */
bool load_plugins(const options_t *options);

/* Starts --trace, loads the config, prints any warnings about it, and says which device `auto`
 * chose. The caller releases the pipeline and `*description`. On failure it complains and returns
 * NULL. */
pipeline_t *open_pipeline(const options_t *options, pipeline_result_t **description);
const pipeline_value_t *declared_inputs(const pipeline_result_t *description);

/* A request for the page, which borrows from both arguments. */
pipeline_request_t page_request(const options_t *options, const page_t *page);
pipeline_status_t run_page(const options_t *options, pipeline_t *pipeline, const page_t *page,
                           pipeline_result_t **out, pipeline_error_t *error);

/* Calls `work` on `count` named threads, and waits for them. */
void run_jobs(int count, void *(*work)(void *), void *context);

/* ---- reports.c: both complain when they fail ------------------------------------------------- */

/* Checks that the files of --stats, --metrics and --trace can be written. Call it before the work,
 * so that none is wasted. From then on, if there is a report to write, the first SIGINT or SIGTERM
 * only makes is_interrupted true. */
bool reports_prepare(const options_t *options);
bool reports_write(const options_t *options, pipeline_t *pipeline);
bool is_interrupted(void);
/* If a signal was caught, ends the process as that signal would have. */
void end_if_interrupted(void);

/* ---- progress.c ------------------------------------------------------------------------------ */

void progress_begin(size_t total);
/* Adds `more` requests to the total, or takes them off. A file's pages are counted only when it is
 * opened, and a video's frames are a guess until it ends. */
void progress_add(ptrdiff_t more);
void progress_advance(bool failed);
void progress_end(void);
/* Put progress_pause and progress_resume round anything else that is written to the terminal while
 * progress is shown. A lock is held between them, so they do not nest. */
void progress_pause(void);
void progress_resume(void);

double now_milliseconds(void);

/* ---- show.c ---------------------------------------------------------------------------------- */

/* Each show_* function formats a value for people. Use `.text` within the same expression. */
short_text_t show_bytes(double bytes);
short_text_t show_shape(const pipeline_value_t *shape);

/* Formats as printf does, into a string that the caller frees. Returns NULL when out of memory. */
__attribute__((format(printf, 1, 2))) char *format_text(const char *format, ...);

/* " (page 3)" to follow a path, or nothing for page 0. */
short_text_t show_page(size_t page);

/* A list's item or a record's field, by position. */
const pipeline_value_t *child_of(const pipeline_value_t *value, size_t index);
const char *text_at(const pipeline_value_t *record, const char *name);
double number_at(const pipeline_value_t *record, const char *name);

/* Takes the next character of `*text`, which is not empty. A byte of a control character, or one
 * that is not UTF-8, comes as \xNN. */
short_text_t next_character(const char **text);
/* Prints text that may be any bytes, escaped by next_character and padded to `width` columns. */
void print_plain(FILE *file, const char *text, int width);
/* Makes a new JSON string from any bytes, such as a path. Those that are not UTF-8 become \xNN. */
json_t *json_of_bytes(const char *text);
/* Prints JSON, and escapes the control characters that JSON allows but a terminal would obey. */
void print_json_text(const char *json);
/* Prints JSON and a newline, and returns the exit status. A NULL `json` is reported as running out
 * of memory. */
int print_json_line(const char *json);
/* Prints a result's JSON with print_json_line, and returns the exit status. */
int print_json(const pipeline_result_t *result);
void print_accounts(pipeline_t *pipeline);

/* ---- pixels.c: the caller frees what these return, which is NULL on failure ------------------ */

/* Encodes packed RGB pixels as a PNG, in a data: URL. */
char *png_data_url(const void *rgb, size_t width, size_t height);
/* A result's JSON, with each output of pixels as the path of a new file STEM-N.png, or where `stem`
 * is NULL as a data URL. */
char *outputs_with_crops(const pipeline_result_t *result, const char *stem);

/* ---- draw.c ---------------------------------------------------------------------------------- */

/* Writes an SVG of the image with each quad outlined and labelled, and other points, outlines and
 * masks. Each output has a colour, which a legend under the image names. */
bool draw_result(const char *path, const pipeline_input_t *image, const pipeline_value_t *outputs);

/* ---- changes.c ------------------------------------------------------------------------------- */

/* Describes how far the outputs `after` are from those `before`, as a new JSON object. Its keys are
 * paths such as "lines.score", each of which stands for that value in every item of a list. Numbers
 * give `distance`, their relative L2 norm; texts give `changed` and `count`; and values that cannot
 * be paired, because a list's length or a value's kind changed, give `reshaped`. */
json_t *changes_between(const pipeline_value_t *before, const pipeline_value_t *after);
/* One member of that object, for people. */
short_text_t show_change(const json_t *change);

/* ---- precisions.c ---------------------------------------------------------------------------- */

/* Runs the first page of the first input in each precision, prints the times, the weights and the
 * changes, and returns the exit status. */
int compare_precisions(const options_t *options);

/* ---- dot.c ----------------------------------------------------------------------------------- */

/* Prints the graph of what pipeline_describe reports, for Graphviz. */
void print_dot(const pipeline_value_t *description);

#endif
