/* The version, the names of statuses, sizes and the count of cores. */
#include "base/numbers.h"
#include "base/thread.h"
#include "pipeline/api/arguments.h"

const char *pipeline_version(void) {
  return PIPELINE_VERSION;
}

const char *pipeline_status_name(pipeline_status_t status) {
  static const char *const names[] = {"ok",          "bad input",  "bad config",  "bad model",
                                      "unsupported", "over quota", "over budget", "out of memory",
                                      "busy",        "timed out",  "device lost", "cancelled"};
  return (size_t)status < COUNT_OF(names) ? names[status] : "unknown";
}

pipeline_status_t pipeline_parse_size(const char *text, uint64_t *bytes, pipeline_error_t *error) {
  if (!text || !bytes) return error_null_argument(error);
  if (parse_size(text, bytes)) return PIPELINE_OK;
  return error_set(error, PIPELINE_BAD_CONFIG, "'%s' is not a size such as 512MiB or 0.5 GB", text);
}

size_t pipeline_core_count(void) {
  return (size_t)thread_core_count();
}
