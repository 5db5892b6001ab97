/* Fills a reply from an operation's JSON, by the message's descriptor. It handles the types of
 * field that inference.proto's replies have. */
#include "server/grpc/messages.h"

static size_t value_bytes(const ProtobufCFieldDescriptor *field) {
  switch (field->type) {
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_ENUM:
      return sizeof(int32_t);
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_UINT64:
      return sizeof(int64_t);
    default:
      return sizeof(void *);
  }
}

static void store(allowance_t *memory, const ProtobufCFieldDescriptor *field, const json_t *value,
                  void *to) {
  if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
    *(ProtobufCMessage **)to = message_from_json(memory, field->descriptor, value);
  } else if (field->type == PROTOBUF_C_TYPE_STRING) {
    *(const char **)to = json_string_value(value);
  } else if (field->type == PROTOBUF_C_TYPE_ENUM) {
    const ProtobufCEnumValue *named =
        protobuf_c_enum_descriptor_get_value_by_name(field->descriptor, json_string_value(value));
    *(int32_t *)to = named ? named->value : 0;
  } else if (field->type == PROTOBUF_C_TYPE_INT32) {
    *(int32_t *)to = (int32_t)json_integer_value(value);
  } else {
    *(int64_t *)to = json_integer_value(value);
  }
}

ProtobufCMessage *message_from_json(allowance_t *memory, const ProtobufCMessageDescriptor *type,
                                    const json_t *object) {
  char *message = allowance_take(memory, type->sizeof_message);
  if (!message) return NULL;
  protobuf_c_message_init(type, message);
  for (unsigned k = 0; k < type->n_fields; k++) {
    const ProtobufCFieldDescriptor *field = &type->fields[k];
    const json_t *value = json_object_get(object, field->name);
    if (!value) continue;
    if (field->label != PROTOBUF_C_LABEL_REPEATED) {
      store(memory, field, value, message + field->offset);
      continue;
    }
    const size_t count = json_array_size(value);
    char *items = allowance_zeroed(memory, count, value_bytes(field));
    for (size_t i = 0; items && i < count; i++) {
      store(memory, field, json_array_get(value, i), items + i * value_bytes(field));
    }
    *(void **)(message + field->offset) = items;
    *(size_t *)(message + field->quantifier_offset) = count;
  }
  return memory->failure->outcome ? NULL : (ProtobufCMessage *)message;
}
