/* Few changes to a protobuf's bytes leave a protobuf, so most mutations change its fields. */
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "engine/onnx/import.h"
#include "engine/onnx/onnx.pb-c.h"
#include "engine/operators/table.h"
#include "tests/fuzz/target.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t capacity, unsigned seed);

enum { MOST_PLACES = 4096, TYPE_CODES = 24 };

typedef struct place {
  ProtobufCMessage *message;
  const ProtobufCFieldDescriptor *field;
} place_t;

typedef struct mutator {
  arena_t arena;
  unsigned seed;
  place_t places[MOST_PLACES];
  size_t count;
} mutator_t;

static void *take(void *context, size_t bytes) {
  void *memory = arena_zeroed(&((mutator_t *)context)->arena, bytes, 1);
  require(memory);
  return memory;
}

static void leave(void *context, void *memory) {
  (void)context;
  (void)memory;
}

static size_t below(mutator_t *mutator, size_t end) {
  return (size_t)rand_r(&mutator->seed) % end;
}

static bool is_list(place_t place) {
  return place.field->label == PROTOBUF_C_LABEL_REPEATED;
}

static void *member(place_t place, size_t offset) {
  return (char *)place.message + offset;
}

static char *items_of(place_t place) {
  void *own = member(place, place.field->offset);
  return is_list(place) ? *(char **)own : own;
}

static size_t count_of(place_t place) {
  if (is_list(place)) return *(size_t *)member(place, place.field->quantifier_offset);
  return place.field->quantifier_offset
             ? *(protobuf_c_boolean *)member(place, place.field->quantifier_offset) != 0
             : *(void **)items_of(place) != NULL;
}

static size_t item_bytes(place_t place) {
  const ProtobufCType type = place.field->type;
  if (type == PROTOBUF_C_TYPE_BYTES) return sizeof(ProtobufCBinaryData);
  return type == PROTOBUF_C_TYPE_INT32 || type == PROTOBUF_C_TYPE_FLOAT ? 4 : 8;
}

static void list_places(mutator_t *mutator, ProtobufCMessage *message) {
  for (size_t i = 0; i < message->descriptor->n_fields; i++) {
    const place_t place = {message, &message->descriptor->fields[i]};
    if (count_of(place) && mutator->count < MOST_PLACES) mutator->places[mutator->count++] = place;
    for (size_t k = 0; place.field->type == PROTOBUF_C_TYPE_MESSAGE && k < count_of(place); k++) {
      list_places(mutator, ((ProtobufCMessage **)items_of(place))[k]);
    }
  }
}

static int64_t some_integer(mutator_t *mutator) {
  static const int bits[] = {8, 15, 16, 30, 31, 32, 62, 63};
  if (below(mutator, 3)) return (int64_t)below(mutator, 13) - 3;
  const uint64_t edge = ((uint64_t)1 << bits[below(mutator, COUNT_OF(bits))]) - below(mutator, 3);
  return (int64_t)(below(mutator, 4) ? edge : -edge);
}

static float some_float(mutator_t *mutator) {
  static const float odd[] = {NAN, INFINITY, -INFINITY, 0.5F, 1e-30F, 1e30F};
  return below(mutator, 2) ? odd[below(mutator, COUNT_OF(odd))] : (float)some_integer(mutator);
}

static const char *some_operator(mutator_t *mutator, const Onnx__Node *node) {
  const op_t *table = node->domain && *node->domain ? runtime_ops : standard_ops;
  size_t count = 1;
  while (table[count].type) count++;
  return table[below(mutator, count)].type;
}

/* Another text of the model's, which rewires it, or an operator. */
static const char *some_text(mutator_t *mutator, place_t place) {
  if (strcmp(place.field->name, "op_type") == 0) {
    return some_operator(mutator, (Onnx__Node *)place.message);
  }
  for (int turn = 0; turn < 8; turn++) {
    const place_t other = mutator->places[below(mutator, mutator->count)];
    if (other.field->type != PROTOBUF_C_TYPE_STRING || !count_of(other)) continue;
    return ((char **)items_of(other))[below(mutator, count_of(other))];
  }
  return "";
}

/* Raw data is a tensor's. One element changes, or the tensor gets another shape. */
static void change_tensor(mutator_t *mutator, Onnx__Tensor *tensor) {
  dtype_t dtype = DTYPE_I64;
  dtype_from_onnx(tensor->data_type, &dtype);
  const size_t width = dtype_bytes(dtype);
  ProtobufCBinaryData *raw = &tensor->raw_data;
  if (raw->len >= width && below(mutator, 3)) {
    const int64_t integer = some_integer(mutator);
    const float real = some_float(mutator);
    memcpy(raw->data + below(mutator, raw->len / width) * width,
           dtype == DTYPE_F32 ? (const void *)&real : &integer, width);
    return;
  }
  const ProtobufCBinaryData old = *raw;
  int64_t *dims = take(mutator, (tensor->n_dims + 1) * sizeof *dims);
  for (size_t i = 0; i < tensor->n_dims; i++) dims[i] = tensor->dims[i];
  const size_t axis = below(mutator, tensor->n_dims + 1);
  dims[axis] = (int64_t)below(mutator, below(mutator, 4) ? 6 : 80);
  tensor->n_dims += axis == tensor->n_dims;
  tensor->n_dims -= below(mutator, 8) == 0;
  tensor->dims = dims;
  raw->len = width;
  for (size_t i = 0; i < tensor->n_dims; i++) raw->len = raw->len * dims[i] % (8 * KIB);
  raw->data = take(mutator, raw->len);
  for (size_t i = 0; old.len && i < raw->len; i++) raw->data[i] = old.data[i % old.len];
}

/* An attribute that is added holds every kind of number, and comes before one of the same name. */
static void add_attribute(mutator_t *mutator, Onnx__Node *node) {
  static const char *const names[] = {"allowzero",
                                      "alpha",
                                      "antialias",
                                      "axes",
                                      "axis",
                                      "batch_dims",
                                      "beta",
                                      "ceil_mode",
                                      "count_include_pad",
                                      "dilations",
                                      "exclude_outside",
                                      "group",
                                      "keepdims",
                                      "kernel_shape",
                                      "layout",
                                      "num_groups",
                                      "output_padding",
                                      "output_shape",
                                      "pads",
                                      "perm",
                                      "reverse",
                                      "split",
                                      "storage_order",
                                      "strides",
                                      "transA",
                                      "transB"};
  Onnx__Attribute *added = take(mutator, sizeof *added);
  onnx__attribute__init(added);
  added->name = (char *)names[below(mutator, COUNT_OF(names))];
  added->has_i = added->has_f = true;
  added->i = some_integer(mutator);
  added->f = some_float(mutator);
  added->n_ints = 1 + below(mutator, 4);
  added->ints = take(mutator, added->n_ints * sizeof(int64_t));
  for (size_t i = 0; i < added->n_ints; i++) added->ints[i] = 1 + (int64_t)below(mutator, 3);
  Onnx__Attribute **all = take(mutator, (node->n_attribute + 1) * sizeof(Onnx__Attribute *));
  all[0] = added;
  for (size_t i = 0; i < node->n_attribute; i++) all[i + 1] = node->attribute[i];
  node->attribute = all;
  node->n_attribute++;
}

static void change_length(mutator_t *mutator, place_t place) {
  const size_t count = count_of(place);
  const size_t width = item_bytes(place);
  const size_t chosen = below(mutator, count);
  const bool repeats = below(mutator, 2);
  char *items = take(mutator, (count + 1) * width);
  memcpy(mempcpy(items, items_of(place), (chosen + repeats) * width),
         items_of(place) + (chosen + !repeats) * width, (count - chosen - !repeats) * width);
  *(char **)member(place, place.field->offset) = items;
  *(size_t *)member(place, place.field->quantifier_offset) = repeats ? count + 1 : count - 1;
}

static void change(mutator_t *mutator, place_t place) {
  const ProtobufCType type = place.field->type;
  if (!count_of(place)) return;
  void *item = items_of(place) + below(mutator, count_of(place)) * item_bytes(place);
  if (is_list(place) && below(mutator, 4) == 0) {
    change_length(mutator, place);
  } else if (strcmp(place.field->name, "op_type") == 0 && below(mutator, 3) == 0) {
    add_attribute(mutator, (Onnx__Node *)place.message);
  } else if (type == PROTOBUF_C_TYPE_INT64) {
    *(int64_t *)item = some_integer(mutator);
  } else if (type == PROTOBUF_C_TYPE_INT32) {
    *(int32_t *)item = (int32_t)below(mutator, TYPE_CODES);
  } else if (type == PROTOBUF_C_TYPE_FLOAT) {
    *(float *)item = some_float(mutator);
  } else if (type == PROTOBUF_C_TYPE_STRING) {
    *(const char **)item = some_text(mutator, place);
  } else if (strcmp(place.field->name, "raw_data") == 0) {
    change_tensor(mutator, (Onnx__Tensor *)place.message);
  }
}

/* Most other changes only make a file that the importer refuses. */
static place_t some_place(mutator_t *mutator) {
  static const char fruitful[] = " op_type input f i floats ints raw_data data_type dim dim_value ";
  for (;;) {
    const place_t place = mutator->places[below(mutator, mutator->count)];
    const char *found = strstr(fruitful, arena_format(&mutator->arena, " %s ", place.field->name));
    if (found || below(mutator, 16) == 0) return place;
  }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t capacity, unsigned seed) {
  static mutator_t mutator;
  mutator.seed = seed;
  mutator.count = 0;
  ProtobufCAllocator allocator = {take, leave, &mutator};
  Onnx__Model *model = below(&mutator, 24) ? onnx__model__unpack(&allocator, bytes, data) : NULL;
  if (model) list_places(&mutator, &model->base);
  if (mutator.count) change(&mutator, some_place(&mutator));
  const bool packs = mutator.count && onnx__model__get_packed_size(model) <= capacity;
  bytes = packs ? onnx__model__pack(model, data) : LLVMFuzzerMutate(data, bytes, capacity);
  arena_clear(&mutator.arena);
  return bytes;
}
