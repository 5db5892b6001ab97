/* A config.pbtxt, for a model of two inputs and two outputs. */
#include <stdlib.h>

#include "tests/fuzz/server/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
  if (memchr(data, '/', bytes)) return 0; /* Paths stay in the folder. */
  harness_start();
  failure_t failure = {0};
  char *text = text_of(data, bytes);
  json_t *tree = pbtxt_parse("config.pbtxt", text, &failure);
  folder_t *folder = repository_take("add", 0, &failure);
  model_config_t config;
  if (tree && model_config_read(tree, &config, &failure)) {
    model_config_serves(&config, 1, 0);
    for (int outputs = 0; outputs < 2; outputs++) {
      ports_t ports;
      const bool is_sound =
          ports_read(folder->versions->description, outputs, &config, "add", &ports, &failure);
      const port_t *port = ports.at;
      if (is_sound && port->model_shape.rank >= 0) {
        shape_reshaped(&port->shape, &port->shape, &port->model_shape);
      }
      ports_clear(&ports);
    }
  }
  check_failure(&failure);
  repository_give_back(folder);
  json_decref(tree);
  free(text);
  return 0;
}
