/* What `tarn init` knows of a model: its ports and metadata, and for a model of images what it gave
 * for a test picture. Files leave many sizes free, and several layouts differ only in their
 * numbers, so that answer often says more than the ports do. */
#ifndef TARN_CLI_INIT_MODEL_H
#define TARN_CLI_INIT_MODEL_H

#include "cli/cli.h"

enum { RANK_LIMIT = 8, FREE = -1 };

typedef struct port {
  const char *name;
  const char *type;
  int rank; /* -1 if it is not known. */
  int64_t dims[RANK_LIMIT];
  const pipeline_tensor_t *sample; /* An output for the test picture, or NULL. */
} port_t;

typedef struct image_port {
  const port_t *port; /* NULL if the model seems to take no image. */
  bool channels_last;
  bool is_gray;
  int64_t fixed_height; /* Each of these two may be FREE. */
  int64_t fixed_width;
  int64_t height; /* A size that the model runs at. */
  int64_t width;
  bool is_size_arbitrary; /* It was only the first to be tried. */
} image_port_t;

typedef struct model {
  const char *path; /* Absolute. */
  const pipeline_value_t *metadata;
  port_t *inputs;
  size_t input_count;
  port_t *outputs;
  size_t output_count;
  image_port_t image;
} model_t;

/* Fills the zeroed `model` from the report of pipeline_session_inspect, which it borrows. False
 * when out of memory. The caller clears `model` either way. */
bool model_read(model_t *model, const pipeline_value_t *report);
void model_clear(model_t *model);
/* Gives each output its sample and that one's shape. `result` is borrowed, and has the model's
 * outputs in order, by reference. */
void model_take_samples(model_t *model, const pipeline_result_t *result);

/* "" if there is no such entry. */
const char *model_metadata(const model_t *model, const char *key);
/* Reads an entry such as "[17, 3]". False unless it has two numbers from 1 to `most`. */
bool model_metadata_pair(const model_t *model, const char *key, long most, long *pair);
/* The `values` of a `make_tensor` step for an input that goes with an image, such as its size, or
 * NULL if the input's name is not a usual one. */
const char *companion_values(const port_t *input);

bool is_float(const port_t *port);
/* Whether the port's name holds `word`, in either case. */
bool is_named(const port_t *port, const char *word);
/* The size of an axis counted from the end, as 1 for the last; 0 if there is none. */
int64_t from_end(const port_t *port, int axis);
int64_t element_count(const port_t *port);

/* Of some of a sample's finite numbers. With none, `low` is above `high`. */
typedef struct spread {
  double low;
  double high;
  double sum;
  bool is_whole;
} spread_t;

/* Takes the positions from `first` up to `end` of an axis, which is counted as for from_end. */
spread_t spread_along(const port_t *port, int axis, int64_t first, int64_t end);
spread_t spread_of(const port_t *port);
/* Whether they run from 0 to 1. */
bool are_shares(spread_t spread);

#endif
