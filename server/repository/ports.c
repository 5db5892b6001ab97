#include "server/repository/ports.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/common/json.h"
#include "server/common/text_file.h"

static port_t described_port(const char *name, const json_t *about) {
  const char *type = json_string_value(json_object_get(about, "type"));
  const json_t *dims = json_object_get(about, "shape");
  port_t port = {name, PORT_TENSOR, datatype_in_library(type), .model_shape = {-1}};
  if (text_is(type, "boxes")) {
    port.kind = PORT_BOXES;
    port.type = datatype_of(PIPELINE_FLOAT32);
    port.shape = (shape_t){2, {-1, 4}};
  } else if (!port.type) {
    port.kind = type ? PORT_IMAGE : PORT_JSON;
    port.type = bytes_type;
    port.shape = (shape_t){1, {1}};
  } else {
    port.shape.rank = json_is_array(dims) ? (int)json_array_size(dims) : -1;
    for (int axis = 0; axis < port.shape.rank; axis++) {
      const json_t *size = json_array_get(dims, axis);
      port.shape.dims[axis] = json_is_integer(size) ? json_integer_value(size) : -1;
    }
  }
  return port;
}

static bool read_dims(const port_t *port, const json_t *dims, bool batched, shape_t *out,
                      failure_t *failure) {
  *out = (shape_t){batched, {-1}};
  for (size_t i = 0; i < json_array_size(dims); i++) {
    const char *text = json_string_value(json_array_get(dims, i));
    int64_t size = -1;
    if (out->rank == RANK_LIMIT || !(text_is(text, "-1") || parse_count(text, &size)) ||
        size > INT32_MAX) {
      return fail_invalid(failure, "config.pbtxt: '%s' needs at most %d sizes, each whole or -1",
                          port->name, RANK_LIMIT);
    }
    out->dims[out->rank++] = size;
  }
  return true;
}

/* Whether every tensor of one shape can take the other. */
static bool can_reshape(const shape_t *from, const shape_t *to) {
  const shape_t *shapes[] = {from, to};
  double fixed[] = {1, 1};
  int free_sizes[] = {0, 0};
  for (int i = 0; i < 2; i++) {
    for (int axis = 0; axis < shapes[i]->rank; axis++) {
      const int64_t size = shapes[i]->dims[axis];
      free_sizes[i] += size < 0;
      fixed[i] *= size < 0 ? 1 : (double)size;
    }
  }
  return fixed[0] == fixed[1] && free_sizes[0] == free_sizes[1];
}

shape_t shape_reshaped(const shape_t *shape, const shape_t *from, const shape_t *to) {
  shape_t out = *to;
  for (int axis = 0, source = 0; axis < out.rank; axis++) {
    if (out.dims[axis] >= 0) continue;
    while (from->dims[source] >= 0) source++;
    out.dims[axis] = shape->dims[source++];
  }
  return out;
}

static bool read_labels(port_t *port, const char *folder, failure_t *failure) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", folder, port->label_file);
  char *text = text_file_read(path, failure);
  if (!text) return false;
  port->labels = json_array();
  for (const char *line = text; *line;) {
    const size_t length = strcspn(line, "\r\n");
    size_t kept = length;
    while (kept && isblank((unsigned char)line[kept - 1])) kept--;
    json_append(&port->labels, json_stringn(line, kept));
    line += length;
    line += *line == '\r';
    line += *line == '\n';
  }
  free(text);
  return port->labels || fail_no_memory(failure);
}

static bool apply_declared(port_t *port, const json_t *declared, bool batched, const char *folder,
                           failure_t *failure) {
  const char *type = pbtxt_text(declared, "data_type");
  const json_t *dims = json_object_get(declared, "dims");
  const json_t *reshape = pbtxt_value(declared, "reshape");
  if (type && (strncmp(type, "TYPE_", 5) != 0 || !text_is(type + 5, port->type->name))) {
    return fail_invalid(failure, "config.pbtxt gives '%s' as %s, but the model has it as TYPE_%s",
                        port->name, type, port->type->name);
  }
  if (json_array_size(dims) && !read_dims(port, dims, batched, &port->shape, failure)) return false;
  if (reshape &&
      !read_dims(port, json_object_get(reshape, "shape"), batched, &port->model_shape, failure)) {
    return false;
  }
  if (reshape && (port->shape.rank < 0 || !can_reshape(&port->shape, &port->model_shape))) {
    return fail_invalid(
        failure, "config.pbtxt: the 'dims' and the 'reshape' of '%s' differ in size", port->name);
  }
  port->format = pbtxt_text(declared, "format");
  port->label_file = pbtxt_text(declared, "label_filename");
  return !port->label_file || !*port->label_file || port->labels ||
         read_labels(port, folder, failure);
}

bool ports_read(json_t *description, bool outputs, const model_config_t *config, const char *folder,
                ports_t *out, failure_t *failure) {
  const char *role = outputs ? "output" : "input";
  json_t *described = json_object_get(description, outputs ? "outputs" : "inputs");
  *out = (ports_t){calloc(json_object_size(described) + 1, sizeof(port_t))};
  if (!out->at) return fail_no_memory(failure);
  const char *name;
  json_t *about;
  json_object_foreach(described, name, about) out->at[out->count++] = described_port(name, about);
  if (!config) return true;
  const json_t *declared = json_object_get(config->tree, role);
  for (size_t i = 0; i < json_array_size(declared); i++) {
    const json_t *entry = json_array_get(declared, i);
    failure_t missing = {0};
    port_t *port = (port_t *)ports_find(out, role, pbtxt_text(entry, "name"), &missing);
    if (!port) return fail_invalid(failure, "config.pbtxt: %s", missing.message);
    if (!apply_declared(port, entry, config->max_batch_size > 0, folder, failure)) return false;
  }
  return true;
}

void ports_clear(ports_t *ports) {
  for (size_t i = 0; i < ports->count; i++) json_decref(ports->at[i].labels);
  free(ports->at);
}

const port_t *ports_find(const ports_t *ports, const char *role, const char *name,
                         failure_t *failure) {
  for (size_t i = 0; i < ports->count; i++) {
    if (text_is(name, ports->at[i].name)) return &ports->at[i];
  }
  char names[600] = "";
  for (size_t i = 0; i < ports->count; i++) {
    const size_t used = strlen(names);
    snprintf(names + used, sizeof names - used, "%s'%s'", i ? ", " : "", ports->at[i].name);
  }
  failure_note(failure, OUTCOME_INVALID, "the model has no %s named '%.200s'; its %ss are %s", role,
               name ? name : "", role, names);
  return NULL;
}
