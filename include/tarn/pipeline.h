/* Tarn runs a YAML-defined graph of ONNX models on one device, from one memory pool.
 *
 * Every function is thread-safe, and none prints, exits or aborts. `options` and `error` may be
 * NULL. A struct that starts with `size` only ever grows: set `size` to its sizeof and leave the
 * members that you do not use at zero. On failure, `*out` is NULL.
 *
 * A child that is forked after a device has been used, and before pipeline_shutdown, gets
 * PIPELINE_UNSUPPORTED from whatever needs a device, and its releases do nothing. */
#ifndef TARN_PIPELINE_H
#define TARN_PIPELINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PIPELINE_VERSION "0.3.0"

/* The version of the library that is running, in the form of PIPELINE_VERSION. */
const char *pipeline_version(void);

/* ---- Errors ---------------------------------------------------------------------------------- */

typedef enum pipeline_status {
  PIPELINE_OK = 0,
  PIPELINE_BAD_INPUT = 1,     /* This call's arguments or data are wrong; others will work. */
  PIPELINE_BAD_CONFIG = 2,    /* Mend the YAML, a file that it names, or an option. */
  PIPELINE_BAD_MODEL = 3,     /* The model is missing, damaged or not ONNX. */
  PIPELINE_UNSUPPORTED = 4,   /* Valid, but this build or this machine cannot run it. */
  PIPELINE_OVER_QUOTA = 5,    /* A model needs more than its quota. */
  PIPELINE_OVER_BUDGET = 6,   /* The work cannot fit in the pool's budget. */
  PIPELINE_OUT_OF_MEMORY = 7, /* Memory or an open file was refused; a retry may work. */
  PIPELINE_BUSY = 8,          /* Something is in use; try again later. */
  PIPELINE_TIMED_OUT = 9,     /* A deadline passed. */
  PIPELINE_DEVICE_LOST = 10,  /* The device failed; only a new process recovers. */
  PIPELINE_CANCELLED = 11,    /* The caller withdrew the request. */
} pipeline_status_t;

/* Written only when a call fails. Its layout is final, so it needs no initialising. */
typedef struct pipeline_error {
  pipeline_status_t status;
  char message[1020];
} pipeline_error_t;

/* A short name, such as "over budget". */
const char *pipeline_status_name(pipeline_status_t status);

/* ---- Requests -------------------------------------------------------------------------------- */

typedef enum pipeline_input_kind {
  PIPELINE_INPUT_ENCODED = 0, /* The bytes of an image file or a PDF. */
  PIPELINE_INPUT_PIXELS = 1,
  PIPELINE_INPUT_TENSOR = 2,
} pipeline_input_kind_t;

typedef enum pipeline_memory {
  PIPELINE_MEMORY_HOST = 0,
  PIPELINE_MEMORY_DEVICE = 1,
} pipeline_memory_t;

/* Eight bits a channel. X is a byte that is ignored. */
typedef enum pipeline_pixel_format {
  PIPELINE_PIXELS_RGB = 0,
  PIPELINE_PIXELS_BGR = 1,
  PIPELINE_PIXELS_RGBX = 2,
  PIPELINE_PIXELS_BGRX = 3,
  PIPELINE_PIXELS_GRAY = 4,
  /* Video of limited range and even sides: rows of luma, and half as many of chroma. NV12 has one
   * plane of U and V by turns, and I420 one of U and then one of V. BT.709 is usual for HD; OpenCV
   * assumes BT.601. */
  PIPELINE_PIXELS_NV12_BT601 = 5,
  PIPELINE_PIXELS_NV12_BT709 = 6,
  PIPELINE_PIXELS_I420_BT601 = 7,
  PIPELINE_PIXELS_I420_BT709 = 8,
} pipeline_pixel_format_t;

typedef enum pipeline_dtype {
  PIPELINE_FLOAT32 = 0,
  PIPELINE_FLOAT16 = 1,
  PIPELINE_INT64 = 2,
  PIPELINE_INT32 = 3,
  PIPELINE_UINT8 = 4,
  PIPELINE_BOOL = 5,
  PIPELINE_INT8 = 6,
  PIPELINE_INT16 = 7,
  PIPELINE_FLOAT64 = 8, /* Models narrow it, and compute in float32 at most. */
  PIPELINE_UINT16 = 9,
} pipeline_dtype_t;

typedef struct pipeline_input {
  size_t size;
  const char *name; /* May be NULL where there is only one input. */
  pipeline_input_kind_t kind;
  pipeline_memory_t memory; /* Work that writes device data must be done, or on `stream`. */
  const void *data;
  size_t bytes;

  /* For pixels. */
  int32_t width;
  int32_t height;
  size_t stride; /* Bytes from one row to the next; 0 if rows are packed. */
  pipeline_pixel_format_t format;

  /* For tensors, which are row-major and packed. An input that the config declares as `boxes` is a
   * host tensor of any type, in the upright image's pixels: N x 4 (left, top, right, bottom), N x 5
   * (then a score), or N x 4 x 2 (corners, clockwise from the top left). N may be 0. */
  pipeline_dtype_t dtype;
  size_t rank;
  const int64_t *shape;

  /* For encoded files. Pages count from 1. With 0, a file of several pages is refused, so that none
   * is lost unnoticed. To read many pages of one file, open it once, as a document. */
  size_t page;
  double dpi; /* The resolution at which a PDF is drawn; 0 for PIPELINE_DEFAULT_DPI. */

  /* For video whose planes lie apart, in the same kind of memory: `data` and `bytes` are then those
   * of the luma, and NV12 has no `chroma_v`. With `chroma` NULL the planes follow one another. */
  const void *chroma;
  const void *chroma_v;
  size_t chroma_bytes;  /* Of each plane that lies apart. */
  size_t chroma_stride; /* 0 for the luma's stride in NV12, and half of it in I420. */
} pipeline_input_t;

#define PIPELINE_DEFAULT_DPI 200

/* One setting of one step, changed for one request. It is checked as the config is. */
typedef struct pipeline_override {
  size_t size;
  const char *name;  /* "STEP.SETTING", such as "lines.threshold". */
  const char *value; /* In YAML, which includes JSON: "0.4", "[car, bus]", or "null" to unset it. */
} pipeline_override_t;

/* When the device is busy, a higher priority is served first and gets more of its time. A lower one
 * is slowed, but never starved. */
typedef enum pipeline_priority {
  PIPELINE_PRIORITY_DEFAULT = 0, /* A request takes its pipeline's, and a pipeline its config's. */
  PIPELINE_PRIORITY_LOW = 1,
  PIPELINE_PRIORITY_NORMAL = 2,
  PIPELINE_PRIORITY_HIGH = 3,
} pipeline_priority_t;

/* Each element of an array lies `size` bytes after the one before. */
typedef struct pipeline_request {
  size_t size;
  const pipeline_input_t *inputs;
  size_t input_count;
  /* Where tensor outputs are left. Those on the device hold pool memory until their result is
   * released, and are complete when the call returns. */
  pipeline_memory_t output_memory;
  uint32_t reserved; /* Leave at 0. */
  /* A CUDA stream of the device's primary context, whose work so far comes before the request's.
   * For the default stream pass cudaStreamLegacy. */
  void *stream;

  /* Overrides and outputs are for pipelines, and a session refuses them. */
  const pipeline_override_t *overrides;
  size_t override_count;
  /* The names of the outputs to give; none stands for all. Steps that they do not need are not run,
   * and inputs that they do not need may be left out. */
  const char *const *outputs;
  size_t output_count;

  /* Counted from the call; 0 for no limit, and if negative it has passed. The request ends with
   * PIPELINE_TIMED_OUT while it waits for a thread, a seat, a lane or memory, between steps, or
   * between an image's rows. A model's run that has begun is finished first, but for its loops,
   * which end between turns. */
  double timeout_seconds;

  pipeline_priority_t priority;
  /* If not 0, a pipeline's tensor outputs on the host are given by pipeline_result_tensor, as those
   * on the device are, and not as nested lists. */
  uint32_t tensors_by_reference;

  /* The name of a sequence of this pipeline's, such as one camera's frames. Its requests share the
   * state of steps such as `track`, in the order of their calls. One with no name is a sequence by
   * itself. A name that is not open is PIPELINE_BAD_INPUT, unless the request starts it. */
  const char *sequence;
  uint32_t starts_sequence; /* If not 0, the sequence begins afresh with this request. */
  uint32_t ends_sequence;   /* If not 0, it is closed after this request. */
} pipeline_request_t;

/* ---- Images and documents -------------------------------------------------------------------- */

/* JPEG, PNG and BMP are always read. TIFF, WebP, GIF, HEIC, AVIF and PDF need libvips, which is
 * opened at first need, and fail with PIPELINE_UNSUPPORTED where it is not installed. A file's
 * content gives its format, not its name. */

/* Decodes a file of one page, other than a PDF, into upright RGB pixels, exactly as a request
 * would on the host. It waits for room in the decode budget, which counts the pixels only until it
 * returns. The caller may set `(*out)->name` or copy `**out`, and frees `*out` with
 * pipeline_image_free. `input_size` is the caller's sizeof(pipeline_input_t), which becomes
 * `(*out)->size`; the macro pipeline_image_decode passes it. */
pipeline_status_t pipeline_image_decode_sized(const void *data, size_t bytes,
                                              pipeline_input_t **out, size_t input_size,
                                              pipeline_error_t *error);
/* The function pipeline_image_decode serves programs that were built before 0.3, and assumes their
 * sizeof(pipeline_input_t). Newer programs get the macro. */
pipeline_status_t pipeline_image_decode(const void *data, size_t bytes, pipeline_input_t **out,
                                        pipeline_error_t *error);
#define pipeline_image_decode(data, bytes, out, error) \
  pipeline_image_decode_sized(data, bytes, out, sizeof(pipeline_input_t), error)
void pipeline_image_free(pipeline_input_t *image);

/* A file in any of those formats, whose pages are decoded one at a time. Only a TIFF or a PDF can
 * have more than one page: an animation is its first frame, and a HEIC its primary image. */
typedef struct pipeline_document pipeline_document_t;

typedef struct pipeline_document_options {
  size_t size;
  uint64_t allow_pdf; /* As in pipeline_options_t. */
  double dpi;         /* As in pipeline_input_t. */
} pipeline_document_options_t;

/* Opens a regular file and counts its pages. The file stays open until the caller closes `*out`,
 * and of a TIFF or a PDF only the parts that a page needs are read. */
pipeline_status_t pipeline_document_open(const char *path,
                                         const pipeline_document_options_t *options,
                                         pipeline_document_t **out, pipeline_error_t *error);
/* Opens a document from a file's bytes, which it borrows until the document is closed. */
pipeline_status_t pipeline_document_open_bytes(const void *data, size_t bytes,
                                               const pipeline_document_options_t *options,
                                               pipeline_document_t **out, pipeline_error_t *error);
/* At least 1, or 0 for NULL. */
size_t pipeline_document_page_count(const pipeline_document_t *document);
/* Decodes a page, counted from 1, as pipeline_image_decode_sized does. The image may outlive the
 * document. Threads may decode pages at once, and a page that fails does not affect the others. */
pipeline_status_t pipeline_document_decode(const pipeline_document_t *document, size_t page,
                                           pipeline_input_t **out, size_t input_size,
                                           pipeline_error_t *error);
void pipeline_document_close(pipeline_document_t *document);

/* ---- Results --------------------------------------------------------------------------------- */

/* A result is immutable and may outlive what made it. What its getters return lives as long as it
 * does. Getters accept NULL and values of another kind, and then return NULL, 0 or NaN. */
typedef struct pipeline_result pipeline_result_t;
typedef struct pipeline_value pipeline_value_t;

typedef enum pipeline_value_kind {
  PIPELINE_VALUE_NULL = 0,
  PIPELINE_VALUE_NUMBER = 1, /* True and false read as 1 and 0. */
  PIPELINE_VALUE_TEXT = 2,
  PIPELINE_VALUE_LIST = 3,
  PIPELINE_VALUE_RECORD = 4,
} pipeline_value_kind_t;

typedef struct pipeline_tensor {
  size_t size;
  const char *name;
  pipeline_dtype_t dtype;
  pipeline_memory_t memory;
  size_t rank;
  const int64_t *shape;
  const void *data;
  size_t bytes;
} pipeline_tensor_t;

/* The record of a pipeline's outputs, or of a report's keys. */
const pipeline_value_t *pipeline_result_outputs(const pipeline_result_t *result);
/* How pipeline_run came by its outputs: `models` gives the SHA-256 of each model that answered,
 * `cut_short` lists the steps whose limit dropped items, `milliseconds` gives each step's time, and
 * `lanes` lists the lanes that each model step ran on. A session's result has only the last two:
 * `request` is its id in logs and traces, and `queue_milliseconds` how long it waited its turn. */
const pipeline_value_t *pipeline_result_details(const pipeline_result_t *result);

pipeline_value_kind_t pipeline_result_kind(const pipeline_value_t *value);
/* The number of items in a list, or of fields in a record. */
size_t pipeline_result_count(const pipeline_value_t *value);
const pipeline_value_t *pipeline_result_item(const pipeline_value_t *list, size_t index);
const pipeline_value_t *pipeline_result_field(const pipeline_value_t *record, const char *name);
const char *pipeline_result_field_name(const pipeline_value_t *record, size_t index);
double pipeline_result_number(const pipeline_value_t *value);
/* Whether the number is an integer in JSON, as a track's id is. A coordinate of 2.0 is not. */
bool pipeline_result_is_integer(const pipeline_value_t *value);
const char *pipeline_result_text(const pipeline_value_t *value); /* UTF-8 */

/* The outputs as one line of JSON, or NULL when out of memory. */
const char *pipeline_result_json(const pipeline_result_t *result);

/* A session's outputs, in the model's order; NULL past the last. A pipeline has these for tensors
 * left on the device or asked for by `tensors_by_reference`, and for the pixels of `to_pixels`,
 * which are height x width x 3 bytes of RGB. Its outputs give each as {"tensor": index}. */
const pipeline_tensor_t *pipeline_result_tensor(const pipeline_result_t *result, size_t index);

void pipeline_result_release(pipeline_result_t *result);

/* ---- Pipelines ------------------------------------------------------------------------------- */

typedef struct pipeline pipeline_t;

typedef struct pipeline_options {
  size_t size;
  const char *device;       /* "auto" (the default), "cpu", "cuda" or "cuda:N". */
  const char *model_folder; /* Default: $TARN_MODELS, else tarn/models in the user's cache. */

  /* For pipeline_submit: the requests that may wait (default 256), and those that may run at once.
   * Their threads start as they are needed, and end when idle. The default is one for each core,
   * from 8 to 32, or 64 on a GPU if a model has `batching`. */
  size_t queue_size;
  size_t threads;

  /* If not 0, an encoded input may be a PDF; otherwise that is PIPELINE_BAD_INPUT. A PDF is drawn
   * by a large interpreter with no limit on its time, so allow it only for files that you trust. */
  uint64_t allow_pdf;

  /* Each of these, if set, stands over the config's key of the same name. */
  const char *name; /* In metrics, accounts, traces and the log. Default: the config's file name. */
  pipeline_priority_t priority;
  /* If not 0, a request that is unlikely to meet its time limit, given those ahead of it, fails at
   * once with PIPELINE_TIMED_OUT. */
  uint32_t refuse_late;
  const char *precision; /* "fp32", "tf32" or "fp16", for every model. */
  uint64_t lazy; /* If not 0, no model's weights go to the device until a request needs them. */
} pipeline_options_t;

/* Checks the YAML, loads its models and warms them. The caller releases `*out`. */
pipeline_status_t pipeline_load(const char *yaml_path, const pipeline_options_t *options,
                                pipeline_t **out, pipeline_error_t *error);

/* Borrows `request` until it returns. On success the caller releases `*out`; on failure the
 * pipeline remains usable. */
pipeline_status_t pipeline_run(pipeline_t *pipeline, const pipeline_request_t *request,
                               pipeline_result_t **out, pipeline_error_t *error);

/* Either `result` is NULL or `error` is. The callback releases the result, then or later; the error
 * lasts until it returns. It runs on a thread of Tarn's that holds no lock, possibly before
 * pipeline_submit has returned, and may call any function, pipeline_release included. */
typedef void pipeline_callback_t(pipeline_result_t *result, const pipeline_error_t *error,
                                 void *context);

/* Queues a request, or fails with PIPELINE_BUSY if the queue is full. On success `callback` runs
 * exactly once, and otherwise never. The request and its lists are copied; each input's `data` and
 * the stream are borrowed until the callback starts. `*id`, if wanted, is set before that. */
pipeline_status_t pipeline_submit(pipeline_t *pipeline, const pipeline_request_t *request,
                                  pipeline_callback_t *callback, void *context, uint64_t *id,
                                  pipeline_error_t *error);

#define PIPELINE_ALL_REQUESTS UINT64_MAX

/* Ends a submitted request with PIPELINE_CANCELLED wherever a timeout would, without waiting for
 * its callback. One that is nearly done may keep its answer. Returns how many it found. */
size_t pipeline_cancel(pipeline_t *pipeline, uint64_t id);

/* Closes a sequence, whose state is freed once its requests have ended. Returns whether it was
 * open.
 */
bool pipeline_close_sequence(pipeline_t *pipeline, const char *sequence);

typedef struct pipeline_swap_options {
  size_t size;
  /* A file of labels or an alphabet, for the steps that decode this model's output. Without it
   * they read theirs again as the config says, from the new model's metadata or from their file. */
  const char *classes_path;
  /* A gallery for the steps that match this model's output, as for pipeline_swap_gallery. Without
   * it they keep theirs, and refuse a model that it was not made for. */
  const char *gallery_path;
  const char *ids_path;
} pipeline_swap_options_t;

/* Replaces one model while requests go on. The new one is checked against the graph and warmed
 * before any request sees it, and each request is answered wholly by one version. It returns once
 * the old version's last request has ended and its memory is free. On failure the old version
 * keeps serving. A path that is not found as it stands is looked for as the config's are. */
pipeline_status_t pipeline_swap_model(pipeline_t *pipeline, const char *model,
                                      const char *onnx_path, const pipeline_swap_options_t *options,
                                      pipeline_error_t *error);

/* Replaces the gallery of a `match` step while requests go on, as pipeline_swap_model does a model.
 * A gallery is a .npy file with one row for each entry, and a text file with their ids. A NULL
 * `ids_path` stands for `gallery_path` with ".txt" as its extension. The pool must have room for
 * both galleries while they overlap. */
pipeline_status_t pipeline_swap_gallery(pipeline_t *pipeline, const char *step,
                                        const char *gallery_path, const char *ids_path,
                                        pipeline_error_t *error);

/* Replaces the whole config and all its files while requests go on, as pipeline_swap_model does a
 * model. A NULL `yaml_path` reads the same path again. Models whose content has not changed stay
 * loaded. */
pipeline_status_t pipeline_reload(pipeline_t *pipeline, const char *yaml_path,
                                  pipeline_error_t *error);

/* Reports the device, and the inputs, models, steps and outputs as they were checked. */
pipeline_status_t pipeline_describe(pipeline_t *pipeline, pipeline_result_t **out,
                                    pipeline_error_t *error);

/* Reports the pool's figures and the account of each of this pipeline's models. */
pipeline_status_t pipeline_accounts(pipeline_t *pipeline, pipeline_result_t **out,
                                    pipeline_error_t *error);

/* Reports the figures of pipeline_accounts as a table for people: the result's outputs are one
 * text. */
pipeline_status_t pipeline_accounts_table(pipeline_t *pipeline, pipeline_result_t **out,
                                          pipeline_error_t *error);

/* The figures on weights are those of the loaded model, which other pipelines may share. */
typedef struct pipeline_model_stats {
  size_t size;
  uint64_t weight_bytes;
  uint64_t scratch_bytes; /* Now, on all lanes. */
  uint64_t peak_bytes;    /* Of weights and scratch. */
  uint64_t quota_bytes;
  uint64_t host_bytes; /* Of its copy in the host cache. */
  uint64_t runs;
  uint64_t loads;      /* Times that the weights were put on the device. */
  uint64_t file_loads; /* The loads that read the model's files. */
  uint64_t prefetches; /* The loads made while the step before was computing. */
  uint64_t evictions;
  uint64_t graphs_built;
  double wait_seconds; /* For other requests to free memory. */
  uint32_t resident;
  uint32_t pinned;
  uint64_t rows;             /* That it has run, for this pipeline. */
  uint64_t batched_requests; /* The sum over `runs` of the requests that each served. */
  uint64_t hits;             /* Times that a request found the weights on the device. */
  uint64_t misses;           /* Times that it did not. */
  uint64_t plan_bytes;       /* The host memory that its plans take. */
} pipeline_model_stats_t;

/* Set `stats->size` first. */
pipeline_status_t pipeline_model_account(pipeline_t *pipeline, const char *model,
                                         pipeline_model_stats_t *stats, pipeline_error_t *error);

pipeline_t *pipeline_retain(pipeline_t *pipeline);
/* The last release refuses new submissions and waits for the callbacks of earlier ones. Then it
 * ends the pipeline's threads and frees the weights that nothing else uses. Within a callback it
 * waits for nothing, and the pipeline's threads see to the rest. */
void pipeline_release(pipeline_t *pipeline);

/* For editors: pipeline_result_json gives a JSON Schema of the YAML, with all registered steps. */
pipeline_status_t pipeline_config_schema(pipeline_result_t **out, pipeline_error_t *error);

/* ---- Steps of your own ----------------------------------------------------------------------- */

typedef enum pipeline_port_kind {
  PIPELINE_PORT_NUMBER = 1,
  PIPELINE_PORT_TEXT = 2,
  PIPELINE_PORT_QUAD = 3,
  PIPELINE_PORT_IMAGE = 4, /* Only as an input. To make one, give a quad to `crop`. */
  PIPELINE_PORT_TENSOR = 5,
  PIPELINE_PORT_POINTS = 6,
} pipeline_port_kind_t;

typedef struct pipeline_port {
  size_t size;
  const char *name;
  pipeline_port_kind_t kind;
  pipeline_dtype_t dtype; /* Of a tensor. */
} pipeline_port_t;

typedef enum pipeline_setting_kind {
  PIPELINE_SETTING_NUMBER = 0,
  PIPELINE_SETTING_INTEGER = 1,
  PIPELINE_SETTING_FLAG = 2, /* It reads as the number 1 or 0. */
  PIPELINE_SETTING_TEXT = 3,
  /* It reads as the text of a path, which is looked for as a model's is, or as "" if it is not set.
   * No request can change it. */
  PIPELINE_SETTING_FILE = 4,
} pipeline_setting_kind_t;

typedef struct pipeline_setting {
  size_t size;
  const char *name;
  pipeline_setting_kind_t kind;
  uint32_t required;
  double default_number;
  double low; /* The range of a number. With both at 0 there is none. */
  double high;
  const char *default_text;
} pipeline_setting_t;

/* One item's turn in a step, or at load the step's own. It, and all that it gives, last until the
 * step's function returns. */
typedef struct pipeline_call pipeline_call_t;

/* It runs on the thread of its request, for several requests at once, and may call no function of
 * Tarn's but pipeline_call_*. It must be repeatable: a request that is short of memory may start
 * again. To fail the request, write `error->message` and return a status. */
typedef pipeline_status_t pipeline_step_function_t(pipeline_call_t *call, void *context,
                                                   pipeline_error_t *error);

typedef struct pipeline_step {
  size_t size;
  const char *name;              /* Its `op` in a config. */
  const pipeline_port_t *inputs; /* A step has from 1 to 8 inputs, and 1 to 8 outputs. */
  size_t input_count;
  const pipeline_port_t *outputs;
  size_t output_count;
  const pipeline_setting_t *settings; /* Up to 32. No input may have the name of one. */
  size_t setting_count;
  uint64_t makes_set; /* If not 0, its outputs belong to the items that it adds. */

  /* Give either or both. `run` has its tensors on the host. On a GPU `run_cuda` is preferred: it
   * has them on the device, with the context current, and queues its work on pipeline_call_stream.
   */
  pipeline_step_function_t *run;
  pipeline_step_function_t *run_cuda;
  void *context;

  /* These three are optional, and are called for each step of a config that has this `op`, whenever
   * the config is loaded, reloaded or swapped. If one fails, so does the load. They have no item,
   * so they can read only settings and example shapes.
   *
   * `create` makes what the step needs for all its requests, and gives it to
   * pipeline_call_set_state. No request can change a setting that it reads. */
  pipeline_step_function_t *create;
  /* Frees a state other than NULL, on any thread, when no request uses it or the load has failed.
   * It may call no function of Tarn's. */
  void (*destroy)(void *state, void *context);
  /* Calls pipeline_call_declare_shape for the tensor outputs, so that the steps and models that
   * read them are checked and warmed at load. It comes after `create`. */
  pipeline_step_function_t *declare_shapes;

  /* If over 1, each call of `run` or `run_cuda` must serve up to this many items of one request,
   * which pipeline_call_batch lists. There are never more than 64. */
  size_t max_batch;
  /* If not 0, the step takes the place of a registered one of its name. Pipelines that are loaded
   * keep the earlier one until they are reloaded or swapped. */
  uint64_t replaces;
} pipeline_step_t;

/* Makes the step known to configs that are loaded from now on, until the process ends. It copies
 * `step` and all its lists and names. A name that is taken is refused, but one that Tarn took
 * after 0.2 goes to the program's step. */
pipeline_status_t pipeline_register_step(const pipeline_step_t *step, pipeline_error_t *error);

/* Opens a plug-in, a shared library written with <tarn/plugin.h>, and registers all its steps or,
 * on failure, none. This runs the file's code, so it must be one that you trust. A relative path
 * starts from the working directory, and is never searched for. Loading a file again does nothing.
 * One that has changed since, or was built for a later version, fails with PIPELINE_UNSUPPORTED. */
pipeline_status_t pipeline_load_plugin(const char *path, pipeline_error_t *error);

/* Each pipeline_call_* function that fails gives NULL, NaN or false, and fails the request whatever
 * the step returns. An unknown name is such a failure, and so is a value of another kind. */

/* pipeline_call_number and pipeline_call_text read the input or the setting called `name`. */
double pipeline_call_number(pipeline_call_t *call, const char *name);
const char *pipeline_call_text(pipeline_call_t *call, const char *name);
/* Points, or a quad's four corners, as x and y by turns. */
const double *pipeline_call_points(pipeline_call_t *call, const char *input, size_t *count);
/* A tensor, or an image as height x width x 3 bytes of RGB. */
const pipeline_tensor_t *pipeline_call_tensor(pipeline_call_t *call, const char *input);
/* Moves `count` points into the request's image, from an input that is an image or was computed
 * from one. Before, (0, 0) is that input's top left corner and (1, 1) its bottom right. */
bool pipeline_call_locate(pipeline_call_t *call, const char *input, double *points, size_t count);

/* In a step that makes a set, starts the item whose outputs are set next. */
bool pipeline_call_add_item(pipeline_call_t *call);
/* The pipeline_call_set_* functions copy their arguments. An output that is not set is null. */
bool pipeline_call_set_number(pipeline_call_t *call, const char *output, double number);
bool pipeline_call_set_text(pipeline_call_t *call, const char *output, const char *text);
bool pipeline_call_set_points(pipeline_call_t *call, const char *output, const double *points,
                              size_t count);
/* Gives the memory of a tensor output, for the step to fill. */
void *pipeline_call_new_tensor(pipeline_call_t *call, const char *output, size_t rank,
                               const int64_t *shape);
/* Working memory, where the step's tensors are. On the pipeline's device, this and new tensors come
 * from the pool and are charged to the pipeline, and work that the step has queued may use them. */
void *pipeline_call_memory(pipeline_call_t *call, size_t bytes);
/* For `run_cuda`, the request's cudaStream_t; otherwise NULL. */
void *pipeline_call_stream(pipeline_call_t *call);
/* The calls of all the items that the function must serve, of which the one that it was given is
 * the first. A failure of one is a failure of all. Add items to them in this order. */
pipeline_call_t *const *pipeline_call_batch(pipeline_call_t *call, size_t *count);
/* Fails the request or the load with this status and message, and returns the status. */
pipeline_status_t pipeline_call_fail(pipeline_call_t *call, pipeline_status_t status,
                                     const char *message);

/* In `create`, sets the step's state. `destroy` gets it even if this or `create` fails. */
bool pipeline_call_set_state(pipeline_call_t *call, void *state);
/* The step's state, even after a failure, or NULL if it has none. Requests share it, and may run at
 * once. */
void *pipeline_call_state(pipeline_call_t *call);
/* A shape that a tensor input can have: the one with which the pipeline is checked and warmed. If
 * none is known, as for an image, it gives NULL, and that is no failure. */
const int64_t *pipeline_call_example_shape(pipeline_call_t *call, const char *input, size_t *rank);
/* In `declare_shapes`, gives the shape of an output when the inputs have their example shapes. In
 * requests its sizes may differ, but not its rank. */
bool pipeline_call_declare_shape(pipeline_call_t *call, const char *output, size_t rank,
                                 const int64_t *shape);

/* ---- Sessions: one model, no YAML ------------------------------------------------------------ */

typedef struct pipeline_session pipeline_session_t;

typedef struct pipeline_session_options {
  size_t size;
  const char *device;
  const char *name;      /* Of its account and its NVTX range. Default: the file's name. */
  const char *precision; /* "fp32" (the default), "tf32" or "fp16". The CPU always uses fp32. */
  const char *graphs;    /* "on" (the default) or "off". */

  /* As a model's `quota`, `pinned`, `lazy` and `batching` in a config. */
  uint64_t quota_bytes;
  uint32_t pinned;
  uint32_t lazy;
  uint32_t batching;
  uint32_t batch_max_rows;
  double batch_wait_seconds;

  /* As in pipeline_options_t. */
  size_t queue_size;
  size_t threads;
  pipeline_priority_t priority;
  uint32_t refuse_late;
} pipeline_session_options_t;

/* Shares the weights of any open model with the same content and options. */
pipeline_status_t pipeline_session_open(const char *onnx_path,
                                        const pipeline_session_options_t *options,
                                        pipeline_session_t **out, pipeline_error_t *error);

/* Takes tensor inputs. Read the outputs with pipeline_result_tensor. */
pipeline_status_t pipeline_session_run(pipeline_session_t *session,
                                       const pipeline_request_t *request, pipeline_result_t **out,
                                       pipeline_error_t *error);

/* These four are to a session what pipeline_submit, pipeline_cancel, pipeline_model_account and
 * pipeline_describe are to a pipeline. */
pipeline_status_t pipeline_session_submit(pipeline_session_t *session,
                                          const pipeline_request_t *request,
                                          pipeline_callback_t *callback, void *context,
                                          uint64_t *id, pipeline_error_t *error);
size_t pipeline_session_cancel(pipeline_session_t *session, uint64_t id);
pipeline_status_t pipeline_session_account(pipeline_session_t *session,
                                           pipeline_model_stats_t *stats, pipeline_error_t *error);
pipeline_status_t pipeline_session_describe(pipeline_session_t *session, pipeline_result_t **out,
                                            pipeline_error_t *error);

/* Reports a model's inputs, outputs, weights, unsupported operators and fused plan. It uses no
 * device, and succeeds on a model that has unsupported operators. */
pipeline_status_t pipeline_session_inspect(const char *onnx_path, pipeline_result_t **out,
                                           pipeline_error_t *error);

pipeline_session_t *pipeline_session_retain(pipeline_session_t *session);
/* The last release waits for submitted requests, as pipeline_release does. */
void pipeline_session_release(pipeline_session_t *session);

/* ---- The pool: one for each device, shared by the whole process ------------------------------ */

typedef struct pipeline_pool_options {
  size_t size;
  /* 0 leaves it as it is. At first it is $TARN_BUDGET, else 90% of the device's free memory. */
  uint64_t budget_bytes;
  /* For host copies of evicted weights. 0 leaves it as it is, which at first is an eighth of RAM.
   */
  uint64_t host_budget_bytes;
  /* Memory and unpinned weights that go unused this long are given back. 0 leaves it as it is, and
   * a negative time means never, as at first. */
  double idle_seconds;

  /* These two are for the whole process, whichever device is named, and 0 leaves each as it is. */
  /* The host memory that images may take while they are decoded and used; by default, half of what
   * the process may have. Decodes wait for room, and one that could never fit fails with
   * PIPELINE_OVER_BUDGET. */
  uint64_t decode_budget_bytes;
  /* A larger image is refused before it is decoded. It is 2^28 by default, and 2^29 at most. */
  uint64_t max_image_pixels;
} pipeline_pool_options_t;

typedef struct {
  size_t size;
  uint64_t budget_bytes;
  uint64_t held_bytes; /* weight + scratch + edge + slack + idle */
  uint64_t peak_held_bytes;
  uint64_t weight_bytes;
  uint64_t scratch_bytes;
  uint64_t edge_bytes;
  uint64_t slack_bytes;   /* Lost to rounding regions up to 2 MiB. */
  uint64_t idle_bytes;    /* Kept for the next request; a trim returns it. */
  uint64_t outside_bytes; /* GPU: all else that is in use on it. CPU: the rest of the process. */
  uint64_t pinned_bytes;  /* Of the budget: pinned weights, and results on the device. */
  uint64_t host_budget_bytes;
  uint64_t host_bytes;
  /* The part of `host_bytes` that is page-locked. Despite the name, it can be evicted. */
  uint64_t host_pinned_bytes;
  uint64_t driver_objects;      /* Streams, events, graphs and library handles. */
  uint64_t host_staging_bytes;  /* Page-locked for copies. It is no part of the host cache. */
  uint64_t host_plan_bytes;     /* Of the plans for recent input shapes. A trim returns it. */
  uint64_t device_bytes;        /* All the memory that the device has. */
  uint64_t decode_budget_bytes; /* For the whole process, as is `decode_bytes`. */
  uint64_t decode_bytes;
} pipeline_pool_stats_t;

/* A lower budget evicts what it must. It fails with PIPELINE_OVER_BUDGET, and changes nothing, if
 * more than that is pinned or running. */
pipeline_status_t pipeline_pool_configure(const char *device,
                                          const pipeline_pool_options_t *options,
                                          pipeline_error_t *error);
/* Set `stats->size` first. */
pipeline_status_t pipeline_pool_stats(const char *device, pipeline_pool_stats_t *stats,
                                      pipeline_error_t *error);
/* Gives idle memory back to the driver, and empties the host cache and the plans. */
pipeline_status_t pipeline_pool_trim(const char *device, pipeline_error_t *error);

typedef struct pipeline_shutdown_options {
  size_t size;
  /* If not 0, also destroys the primary context of each GPU that Tarn used, and with it whatever
   * else in the process lives there. Otherwise other CUDA users are left as they were. */
  uint64_t release_context;
} pipeline_shutdown_options_t;

/* Frees every pool, stream and thread, and forgets the pools' settings; the next call starts
 * afresh. It fails with PIPELINE_BUSY while a pipeline, a session or a device result exists. A
 * program need not call it before it exits. */
pipeline_status_t pipeline_shutdown(const pipeline_shutdown_options_t *options,
                                    pipeline_error_t *error);

/* Reads a size such as "512MiB", "0.5 GB" or "1048576". */
pipeline_status_t pipeline_parse_size(const char *text, uint64_t *bytes, pipeline_error_t *error);

/* The cores that the calling thread may run on, or its container's quota of processor time if that
 * is fewer. It is at least 1. Tarn sizes its own threads by this. */
size_t pipeline_core_count(void);

/* ---- Metrics, logs and traces ---------------------------------------------------------------- */

/* Reports these pipelines' requests, models and pools. The result's outputs are one text, in
 * Prometheus's exposition format. Counters carry on through swaps and reloads. */
pipeline_status_t pipeline_metrics(pipeline_t *const *pipelines, size_t count,
                                   pipeline_result_t **out, pipeline_error_t *error);

/* As pipeline_metrics, with sessions too. Each is reported as a pipeline of one model, both under
 * the session's name. */
pipeline_status_t pipeline_metrics_with_sessions(pipeline_t *const *pipelines, size_t count,
                                                 pipeline_session_t *const *sessions,
                                                 size_t session_count, pipeline_result_t **out,
                                                 pipeline_error_t *error);

typedef enum pipeline_log_level {
  PIPELINE_LOG_DEBUG = 0,
  PIPELINE_LOG_INFO = 1,
  PIPELINE_LOG_WARNING = 2,
  PIPELINE_LOG_ERROR = 3,
} pipeline_log_level_t;

/* It runs with no lock held, on threads that are about to return from a call or on Tarn's own, and
 * on several at once. It may call any function but pipeline_shutdown, and is not re-entered by
 * that. `message` is one line of UTF-8, which lasts until it returns. */
typedef void pipeline_log_function_t(pipeline_log_level_t level, const char *message,
                                     void *context);

/* Sends the process's messages of level `least` and above to `function`; with NULL, as at first,
 * they go nowhere. Once it returns, the function that it replaces is no longer running, unless
 * that is what called it. */
void pipeline_set_log(pipeline_log_level_t least, pipeline_log_function_t *function, void *context);

/* Records a timeline of the process's requests, steps and memory until it is stopped. Then
 * pipeline_result_json gives it in the Trace Event format, which Perfetto opens. The latest
 * 100,000 events are kept. Starting a second fails with PIPELINE_BUSY. */
pipeline_status_t pipeline_trace_start(pipeline_error_t *error);
pipeline_status_t pipeline_trace_stop(pipeline_result_t **out, pipeline_error_t *error);

/* Reports the driver, libraries and GPUs that were found, and what to do about any that is missing.
 * It succeeds on a machine that has none of them. */
pipeline_status_t pipeline_diagnose(pipeline_result_t **out, pipeline_error_t *error);

#ifdef __cplusplus
}
#endif

#endif
