#include "pipeline/image/source.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

byte_source_t source_of_bytes(const void *data, size_t bytes) {
  return (byte_source_t){data, -1, bytes};
}

pipeline_status_t source_open(const char *path, byte_source_t *out, pipeline_error_t *error) {
  *out = source_of_bytes(NULL, 0);
  int descriptor = -1;
  pipeline_status_t status = file_open(path, PIPELINE_BAD_INPUT, &descriptor, &out->bytes, error);
  if (status != PIPELINE_OK) return error_prefix(error, status, "cannot read the file");
  out->descriptor = descriptor;
  return PIPELINE_OK;
}

void source_close(byte_source_t *source) {
  if (source->descriptor >= 0) close(source->descriptor);
  *source = source_of_bytes(NULL, 0);
}

pipeline_status_t source_read(const byte_source_t *source, uint64_t offset, size_t bytes, void *to,
                              pipeline_error_t *error) {
  if (offset > source->bytes || bytes > source->bytes - offset) {
    return error_set(error, PIPELINE_BAD_INPUT, "the file is cut short");
  }
  if (source->descriptor >= 0) {
    return file_read_range(source->descriptor, offset, bytes, to, PIPELINE_BAD_INPUT, error);
  }
  if (bytes) memcpy(to, source->data + offset, bytes);
  return PIPELINE_OK;
}

pipeline_status_t source_read_all(const byte_source_t *source, const uint8_t **data, void **copy,
                                  pipeline_error_t *error) {
  *data = source->data;
  *copy = NULL;
  if (source->descriptor < 0) return PIPELINE_OK;
  *data = *copy = memory_take(source->bytes);
  return *copy ? source_read(source, 0, source->bytes, *copy, error) : error_no_memory(error);
}
