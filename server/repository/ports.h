/* A model's inputs and outputs as clients see them: what the library describes, as far as a
 * config.pbtxt does not narrow or reshape it. */
#ifndef TARN_SERVER_REPOSITORY_PORTS_H
#define TARN_SERVER_REPOSITORY_PORTS_H

#include "server/common/tensor.h"
#include "server/repository/model_config.h"

typedef enum port_kind {
  PORT_TENSOR,
  PORT_IMAGE, /* An input: a file as one BYTES element, or UINT8 pixels. */
  PORT_BOXES, /* An input: a tensor of any type. */
  PORT_JSON,  /* An output that is not one tensor: one BYTES element. */
} port_kind_t;

typedef struct port {
  const char *name;
  port_kind_t kind;
  const datatype_t *type;
  shape_t shape;       /* With the batch's axis, if there is one. */
  shape_t model_shape; /* The config's `reshape`, likewise; of rank -1 if there is none. */
  const char *format;
  const char *label_file;
  json_t *labels; /* A list of strings, or NULL. */
} port_t;

typedef struct ports {
  port_t *at;
  size_t count;
} ports_t;

/* Lists the "inputs" or the "outputs" of a description. `config` is NULL for a pipeline, and its
 * files lie in `folder`. The ports borrow from both trees. The caller clears them, even on
 * failure. */
bool ports_read(json_t *description, bool outputs, const model_config_t *config, const char *folder,
                ports_t *out, failure_t *failure);
void ports_clear(ports_t *ports);

/* Fails, listing the names, if there is no such port. `role` is "input" or "output". */
const port_t *ports_find(const ports_t *ports, const char *role, const char *name,
                         failure_t *failure);

/* Turns a shape that fits `from` into the one that `to` describes. Free sizes pair up in order. */
shape_t shape_reshaped(const shape_t *shape, const shape_t *from, const shape_t *to);

#endif
