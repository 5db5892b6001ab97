#include "kernels/cuda/functions.h"

#include "base/numbers.h"

#define DECLARE_IMAGE(name) extern const unsigned long long cuda_module_##name[];
#define IMAGE(name) cuda_module_##name,
#define TILE(name, pixels, outputs, depth, down, across, stages) \
  {#name,                                                        \
   pixels,                                                       \
   outputs,                                                      \
   depth,                                                        \
   (down) * (across)*WARP,                                       \
   stages,                                                       \
   ((pixels) + (outputs)) * ((depth) + CONV_ROW_PADDING) * 2},
#define TYPED_ENTRIES(module, name)                             \
  {MODULE_##module, #name "_f32", &functions->name[DTYPE_F32]}, \
      {MODULE_##module, #name "_f16", &functions->name[DTYPE_F16]},
#define PLAIN_ENTRY(module, name) {MODULE_##module, #name, &functions->name},

CUDA_MODULES(DECLARE_IMAGE)

const conv_tile_t conv_tiles[TILE_COUNT] = {CONV_TILES(TILE)};

static CUresult find_conv_tiles(cuda_functions_t *functions) {
  CUresult result = CUDA_SUCCESS;
  for (int i = 0; i < TILE_COUNT && !result; i++) {
    const conv_tile_t *tile = &conv_tiles[i];
    result =
        cuda.cuModuleGetFunction(&functions->conv[i], functions->modules[MODULE_conv], tile->name);
    if (result) break;
    result =
        cuda.cuFuncSetAttribute(functions->conv[i], CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                tile->stages * tile->stage_bytes);
  }
  return result;
}

pipeline_status_t cuda_functions_load(cuda_functions_t *functions, pipeline_error_t *error) {
  static const void *const images[] = {CUDA_MODULES(IMAGE)};
  const struct {
    int module;
    const char *name;
    CUfunction *function;
  } entries[] = {TYPED_FUNCTIONS(TYPED_ENTRIES) PLAIN_FUNCTIONS(PLAIN_ENTRY)};
  CUresult result = CUDA_SUCCESS;
  for (int i = 0; i < MODULE_COUNT && !result; i++) {
    result = cuda.cuModuleLoadData(&functions->modules[i], images[i]);
  }
  for (size_t i = 0; i < COUNT_OF(entries) && !result; i++) {
    result = cuda.cuModuleGetFunction(entries[i].function, functions->modules[entries[i].module],
                                      entries[i].name);
  }
  if (!result) result = find_conv_tiles(functions);
  return cuda_status(result, "load Tarn's kernels", error);
}

void cuda_functions_unload(cuda_functions_t *functions) {
  for (int i = 0; i < MODULE_COUNT; i++) {
    if (functions->modules[i]) cuda.cuModuleUnload(functions->modules[i]);
  }
}
