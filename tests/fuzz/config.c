/* A config is loaded, and answers two requests of one sequence. */
#include <string.h>

#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
  if (memchr(data, '/', bytes)) return 0; /* Paths stay in this folder. */
  write_file("case.yaml", data, bytes);
  pipeline_t *pipeline = load_config("case.yaml");
  for (int i = 0; pipeline && i < 2; i++) {
    run_request(pipeline, (pipeline_request_t){.sequence = "a", .starts_sequence = !i}, NULL);
  }
  pipeline_release(pipeline);
  pipeline_pool_stats_t pool = {sizeof pool};
  require(pipeline_pool_stats("cpu", &pool, NULL) == PIPELINE_OK);
  require(pool.weight_bytes + pool.scratch_bytes + pool.edge_bytes == 0);
  return 0;
}
