#include "kernels/cuda/functions.h"

#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "kernels/shared/reduce.h"

#define DECLARE_IMAGE(name) extern const unsigned long long cuda_module_##name[];
#define IMAGE(name) cuda_module_##name,
#define NAME(name) #name,
#define TILE(type, dtype, pixels, outputs, chunks, down, across, deep, stages) \
  {dtype,                                                                      \
   pixels,                                                                     \
   outputs,                                                                    \
   chunks,                                                                     \
   (down) * (across) * (deep)*WARP,                                            \
   deep,                                                                       \
   stages,                                                                     \
   ((pixels) + (outputs)) * (chunks)*CHUNK_BYTES},
#define PATCH_CONV_TILE(pixels, outputs, chunks, down, across, deep) \
  {DTYPE_F16,                                                        \
   pixels,                                                           \
   outputs,                                                          \
   chunks,                                                           \
   (down) * (across) * (deep)*WARP,                                  \
   deep,                                                             \
   PATCH_CONV_SIDE,                                                  \
   (outputs) * (PATCH_CONV_SIDE * (chunks) + 1) * CHUNK_BYTES,       \
   true},
#define HOPPER_TILE(groups, outputs, teams) {(groups)*HOPPER_GROUP_PIXELS, outputs, teams},
#define DIAGONAL(...) {DTYPE_F16, __VA_ARGS__, DIAGONAL_ROWS, DIAGONAL_COLUMNS},
#define HOPPER_DEPTHWISE(size, down, across, rows, blocks) \
  {DTYPE_F16, size, down, across, rows, DIAGONAL_COLUMNS, blocks},
#define PATCH(type, ...) {__VA_ARGS__},

CUDA_MODULES(DECLARE_IMAGE)

const conv_tile_t conv_tiles[TILE_COUNT] = {CONV_TILES(TILE) PATCH_CONV_TILES(PATCH_CONV_TILE)};
const conv_tile_t partial_argmax_tile[1] = {PARTIAL_ARGMAX_TILE(TILE)};
const hopper_tile_t hopper_tiles[HOPPER_TILE_COUNT] = {HOPPER_TILES(HOPPER_TILE)};
const patch_shape_t patch_shapes[PATCH_COUNT] = {DEPTHWISE_PATCHES(PATCH)};

const patch_shape_t diagonal_shapes[DIAGONAL_COUNT] = {DEPTHWISE_DIAGONALS(DIAGONAL)};
const patch_shape_t hopper_depthwise_shapes[HOPPER_DEPTHWISE_COUNT] = {
    HOPPER_DEPTHWISES(HOPPER_DEPTHWISE)};

typedef struct entry {
  int module;
  const char *name;
  CUfunction *function;
  bool ragged;
} entry_t;

#define TYPED_ENTRIES(module, name, ragged)                             \
  {MODULE_##module, #name "_f32", &functions->name[DTYPE_F32], ragged}, \
      {MODULE_##module, #name "_f16", &functions->name[DTYPE_F16], ragged},
#define PLAIN_ENTRY(module, name, ragged) {MODULE_##module, #name, &functions->name, ragged},
#define TILE_ENTRY(type, dtype, pixels, outputs, chunks, down, across, deep, stages) \
  {MODULE_conv, SYMBOL_TEXT(CONV_NAME(type, pixels, outputs, deep)),                 \
   &functions->conv[CONV_NAME(type, pixels, outputs, deep)], true},
#define PATCH_CONV_ENTRY(pixels, outputs, chunks, down, across, deep)      \
  {MODULE_patch_conv, SYMBOL_TEXT(PATCH_CONV_NAME(pixels, outputs, deep)), \
   &functions->conv[PATCH_CONV_NAME(pixels, outputs, deep)]},
#define HOPPER_ENTRY(groups, outputs, teams)                \
  {MODULE_hopper_conv, "hopper_conv_" #groups "x" #outputs, \
   &functions->hopper_conv[DTYPE_F16][HOPPER_TILE_##groups##x##outputs], true},
#define HOPPER_TF32_ENTRY(groups, outputs, teams)                        \
  {MODULE_hopper_conv_tf32, "hopper_conv_" #groups "x" #outputs "_tf32", \
   &functions->hopper_conv[DTYPE_F32][HOPPER_TILE_##groups##x##outputs], true},
#define SPLIT_ENTRIES(groups, outputs)                                              \
  {MODULE_hopper_split_conv, "hopper_split_conv_" #groups "x" #outputs,             \
   &functions->hopper_split_conv[DTYPE_F16][HOPPER_TILE_##groups##x##outputs]},     \
      {MODULE_hopper_split_conv, "hopper_split_conv_" #groups "x" #outputs "_tf32", \
       &functions->hopper_split_conv[DTYPE_F32][HOPPER_TILE_##groups##x##outputs]},
#define HOPPER_DEPTHWISE_ENTRY(...)                                          \
  {MODULE_hopper_depthwise, SYMBOL_TEXT(HOPPER_DEPTHWISE_NAME(__VA_ARGS__)), \
   &functions->hopper_depthwise[HOPPER_DEPTHWISE_NAME(__VA_ARGS__)], true},
#define FEED_FORWARD_ENTRY(outputs, groups)                     \
  {MODULE_hopper_feed_forward, "hopper_feed_forward_" #outputs, \
   &functions->feed_forward[FEED_FORWARD_##outputs]},
#define DIAGONAL_ENTRY(...)                                        \
  {MODULE_depthwise_tile, SYMBOL_TEXT(DIAGONAL_NAME(__VA_ARGS__)), \
   &functions->diagonals[DIAGONAL_NAME(__VA_ARGS__)], true},
#define PATCH_ENTRY(type, dtype, ...)                                  \
  {MODULE_depthwise_patch, SYMBOL_TEXT(PATCH_NAME(type, __VA_ARGS__)), \
   &functions->patches[PATCH_NAME(type, __VA_ARGS__)], true},

/* Finds a kernel, and allows it as dynamic shared memory all that it does not declare
 * statically. */
static CUresult find_function(const cuda_device_t *device, CUmodule module, const entry_t *entry) {
  int declared = 0;
  CUresult result = cuda.cuModuleGetFunction(entry->function, module, entry->name);
  if (!result) {
    result =
        cuda.cuFuncGetAttribute(&declared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, *entry->function);
  }
  if (result) return result;
  return cuda.cuFuncSetAttribute(*entry->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                 device->shared_bytes - declared);
}

static CUresult add_twin(const cuda_device_t *device, cuda_functions_t *functions,
                         const entry_t *entry) {
  char name[64];
  if (functions->twin_count == MOST_TWINS) return CUDA_ERROR_INVALID_VALUE;
  CUfunction *pair = functions->twins[functions->twin_count++];
  pair[0] = *entry->function;
  snprintf(name, sizeof name, "%s_parts", entry->name);
  return find_function(device, functions->modules[entry->module],
                       &(entry_t){entry->module, name, &pair[1]});
}

CUfunction ragged_twin(const cuda_functions_t *functions, CUfunction function) {
  for (size_t i = 0; i < functions->twin_count; i++) {
    if (functions->twins[i][0] == function) return functions->twins[i][1];
  }
  return NULL;
}

/* The driver will compile an older card's PTX for a newer one, but that lacks instructions which
 * the launch code counts on. Only a build for chosen cards can come to this. */
static pipeline_status_t check_code(const cuda_device_t *device, CUfunction function,
                                    pipeline_error_t *error) {
  int version = CUDA_HOPPER * 10;
  cuda.cuFuncGetAttribute(&version, CU_FUNC_ATTRIBUTE_PTX_VERSION, function);
  if (version / 10 >= min_int(device->generation, CUDA_HOPPER)) return PIPELINE_OK;
  return error_set(error, PIPELINE_UNSUPPORTED, "this Tarn was built only for GPUs older than %s",
                   device->base.product);
}

pipeline_status_t cuda_functions_load(const cuda_device_t *device, cuda_functions_t *functions,
                                      pipeline_error_t *error) {
  static const void *const images[] = {CUDA_MODULES(IMAGE)};
  static const char *const names[] = {CUDA_MODULES(NAME)};
  const entry_t entries[] = {
      TYPED_FUNCTIONS(TYPED_ENTRIES) PLAIN_FUNCTIONS(PLAIN_ENTRY) CONV_TILES(TILE_ENTRY)
          HOPPER_TILES(HOPPER_ENTRY) HOPPER_TF32_TILES(HOPPER_TF32_ENTRY)
              DEPTHWISE_PATCHES(PATCH_ENTRY) DEPTHWISE_DIAGONALS(DIAGONAL_ENTRY)
                  HOPPER_DEPTHWISES(HOPPER_DEPTHWISE_ENTRY) HOPPER_SPLIT_TILES(SPLIT_ENTRIES)
                      FEED_FORWARD_TILES(FEED_FORWARD_ENTRY) PATCH_CONV_TILES(PATCH_CONV_ENTRY)};
  CUresult result = CUDA_SUCCESS;
  for (int i = 0; i < MODULE_COUNT && !result; i++) {
    const bool for_hopper = strncmp(names[i], "hopper", strlen("hopper")) == 0;
    if (for_hopper && device->generation != CUDA_HOPPER) continue;
    result = cuda.cuModuleLoadData(&functions->modules[i], images[i]);
  }
  for (size_t i = 0; i < COUNT_OF(entries) && !result; i++) {
    CUmodule module = functions->modules[entries[i].module];
    if (module) result = find_function(device, module, &entries[i]);
    if (module && !result && entries[i].ragged) result = add_twin(device, functions, &entries[i]);
  }
  if (result) return cuda_status(result, "load Tarn's kernels", error);
  return check_code(device, functions->map_groups, error);
}

void cuda_functions_unload(cuda_functions_t *functions) {
  for (int i = 0; i < MODULE_COUNT; i++) {
    if (functions->modules[i]) cuda.cuModuleUnload(functions->modules[i]);
  }
}
