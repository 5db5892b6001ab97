#include "engine/onnx/import_file.h"

#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "engine/graph/flow.h"
#include "engine/graph/writer.h"
#include "engine/onnx/onnx.pb-c.h"

enum { FIELD_LIMIT = 16000000 };

typedef struct counts {
  size_t nodes;
  size_t fields;
  bool too_deep;
  bool malformed;
} counts_t;

static uint64_t read_varint(const uint8_t **at, const uint8_t *end) {
  uint64_t value = 0;
  for (int shift = 0; *at < end && shift < 64; shift += 7) {
    value |= (uint64_t)(**at & 127) << shift;
    if (*(*at)++ < 128) break;
  }
  return value;
}

/* `depth` counts the graphs that the message is in. What cannot be followed here is malformed, so
 * that the unpacker never reaches a part whose depth is unchecked. */
static void count_fields(const ProtobufCMessageDescriptor *message, const uint8_t *at,
                         const uint8_t *end, int depth, counts_t *counts) {
  depth += message == &onnx__graph__descriptor;
  counts->too_deep |= depth > 1 + NESTING_LIMIT;
  counts->nodes += message == &onnx__node__descriptor;
  for (; at < end && counts->fields <= FIELD_LIMIT && !counts->too_deep; counts->fields++) {
    const uint64_t key = read_varint(&at, end);
    const ProtobufCWireType wire = key & 7;
    const bool sized = wire == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    uint64_t bytes = wire == PROTOBUF_C_WIRE_TYPE_64BIT ? 8 : 4;
    if (sized || wire == PROTOBUF_C_WIRE_TYPE_VARINT) {
      bytes = read_varint(&at, end) * sized;
    } else if (wire != PROTOBUF_C_WIRE_TYPE_64BIT && wire != PROTOBUF_C_WIRE_TYPE_32BIT) {
      counts->malformed = true;
    }
    counts->malformed |= key < 8 || bytes > (size_t)(end - at);
    if (counts->malformed) return;
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(message, (unsigned)(key >> 3));
    if (sized && field && field->type == PROTOBUF_C_TYPE_MESSAGE) {
      count_fields(field->descriptor, at, at + bytes, depth, counts);
    }
    at += bytes;
  }
}

pipeline_status_t import_check_counts(const file_content_t *file, pipeline_error_t *error) {
  const uint8_t *data = (const uint8_t *)file->data;
  counts_t counts = {0};
  count_fields(&onnx__model__descriptor, data, data + file->bytes, 0, &counts);
  if (counts.malformed) {
    return error_set(error, PIPELINE_BAD_MODEL, "%s", import_why_not_onnx(file));
  }
  if (counts.too_deep) {
    return error_set(error, PIPELINE_UNSUPPORTED, "its subgraphs nest past the limit of %d levels",
                     NESTING_LIMIT);
  }
  const pipeline_status_t status = check_node_count(counts.nodes, error);
  if (status || counts.fields <= FIELD_LIMIT) return status;
  return error_set(error, PIPELINE_UNSUPPORTED,
                   "it has more than the limit of %d names, attributes and other fields",
                   FIELD_LIMIT);
}

const char *import_why_not_onnx(const file_content_t *file) {
  static const struct {
    size_t offset;
    const char *mark;
    const char *reason;
  } others[] = {
      {0, "PK\3\4", "it is a zip file, as PyTorch and Keras save; unpack it, or export it to ONNX"},
      {0, "\x1f\x8b", "it is a gzip file; unpack it"},
      {0, "GGUF", "it is a GGUF file; export the model to ONNX"},
      {0, "\x89HDF", "it is a Keras file; export the model to ONNX"},
      {4, "TFL3", "it is a TensorFlow Lite file; export the model to ONNX"},
      {4, "ORTM", "it is in ONNX Runtime's own format; use the .onnx that it was made from"},
      {8, "{\"", "it is a safetensors file, which has no graph; export the model to ONNX"},
  };
  const char *text = text_after_mark(file->data);
  text += strspn(text, " \t\r\n");
  if (!file->bytes) return "the file is empty";
  if (*text == '<') return "it is a web page, not a model; download the raw file";
  if (*text == '{' && file->data + file->bytes == text + strlen(text)) {
    return "it is JSON, such as a server's error, not a model; download the model again";
  }
  for (size_t i = 0; i < COUNT_OF(others); i++) {
    const char *mark = others[i].mark;
    if (file->bytes > others[i].offset &&
        strncmp(file->data + others[i].offset, mark, strlen(mark)) == 0) {
      return others[i].reason;
    }
  }
  return "it is not an ONNX model, or it is cut short";
}
