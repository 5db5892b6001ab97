/* Any matrix product, through cuBLASLt, whose handles own no workspace. It is column-major, so it
 * is asked for the transposed product, with the operands swapped. */
#include <cublasLt.h>

#include "kernels/cuda/cuda_backend.h"

#define CUBLAS_FUNCTIONS(X)                \
  X(cublasLtCreate)                        \
  X(cublasLtDestroy)                       \
  X(cublasLtGetStatusString)               \
  X(cublasLtMatmul)                        \
  X(cublasLtMatmulAlgoGetHeuristic)        \
  X(cublasLtMatmulDescInit_internal)       \
  X(cublasLtMatmulDescSetAttribute)        \
  X(cublasLtMatmulPreferenceInit_internal) \
  X(cublasLtMatmulPreferenceSetAttribute)  \
  X(cublasLtMatrixLayoutInit_internal)     \
  X(cublasLtMatrixLayoutSetAttribute)

enum { WORKSPACE_LIMIT = 4 << 20, BATCH_LIMIT = 65535 };

static struct { CUBLAS_FUNCTIONS(SYMBOL_POINTER) } blas;

typedef struct problem {
  cublasLtMatmulDescOpaque_t product;
  cublasLtMatrixLayoutOpaque_t layouts[3];
  cublasLtMatmulHeuristicResult_t choice;
} problem_t;

static pipeline_status_t blas_status(cublasStatus_t result, pipeline_error_t *error) {
  if (result == CUBLAS_STATUS_SUCCESS) return PIPELINE_OK;
  pipeline_status_t status = PIPELINE_UNSUPPORTED;
  if (result == CUBLAS_STATUS_ALLOC_FAILED) status = PIPELINE_OUT_OF_MEMORY;
  if (result == CUBLAS_STATUS_EXECUTION_FAILED) status = PIPELINE_DEVICE_LOST;
  return error_set(error, status, "cuBLASLt failed: %s", blas.cublasLtGetStatusString(result));
}

static pipeline_status_t open_cublas(launcher_t *launcher, pipeline_error_t *error) {
  static const char *const names[] = {CUBLAS_FUNCTIONS(SYMBOL_NAME) NULL};
  static shared_library_t library = {"libcublasLt.so." SYMBOL_TEXT(CUBLAS_VER_MAJOR), names, &blas,
                                     NULL};
  if (launcher->cublas) return PIPELINE_OK;
  pipeline_status_t status = shared_library_open(&library, error);
  if (status != PIPELINE_OK) return error_prefix(error, status, "this model needs cuBLASLt");
  cublasLtHandle_t handle = NULL;
  status = blas_status(blas.cublasLtCreate(&handle), error);
  if (status != PIPELINE_OK) return status;
  launcher->cublas = handle;
  device_count_objects(device_of(launcher->backend), 1);
  return PIPELINE_OK;
}

void close_cublas(launcher_t *launcher) {
  if (!launcher->cublas) return;
  blas.cublasLtDestroy(launcher->cublas);
  device_count_objects(device_of(launcher->backend), -1);
}

static cublasStatus_t describe_matrix(const view_t *view, cublasLtMatrixLayout_t layout,
                                      int32_t *operation) {
  bool transposed;
  int32_t leading = matrix_leading_dimension(view, &transposed);
  const int32_t *dims = view->shape.dims;
  const int64_t batch_stride = dims[0] > 1 ? view->strides[0] : 0;
  *operation = transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  cublasStatus_t result = blas.cublasLtMatrixLayoutInit_internal(
      layout, sizeof *layout, view->dtype == DTYPE_F16 ? CUDA_R_16F : CUDA_R_32F,
      dims[transposed ? 1 : 2], dims[transposed ? 2 : 1], leading);
  if (result) return result;
  result = blas.cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                                                 &dims[0], sizeof dims[0]);
  if (result) return result;
  return blas.cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                               &batch_stride, sizeof batch_stride);
}

/* The alignment that every matrix of the batch has. */
static uint32_t alignment_of(const view_t *view) {
  uintptr_t step = view->shape.dims[0] > 1 ? view->strides[0] * dtype_bytes(view->dtype) : 0;
  uintptr_t bits = (uintptr_t)view->data | step | 256;
  return (uint32_t)(bits & -bits);
}

static cublasStatus_t choose_algorithm(cublasLtHandle_t handle, const view_t *operands,
                                       uint64_t workspace_bytes, problem_t *problem) {
  static const struct {
    cublasLtMatmulPreferenceAttributes_t attribute;
    int operand;
  } alignments[] = {{CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 0},
                    {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 1},
                    {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 2},
                    {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 2}};
  /* The other ways to split a sum keep partial results in fp16, or add them in any order. */
  const uint32_t schemes = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
  cublasLtMatmulPreferenceOpaque_t wishes;
  cublasStatus_t result = blas.cublasLtMatmulPreferenceInit_internal(&wishes, sizeof wishes);
  if (result) return result;
  blas.cublasLtMatmulPreferenceSetAttribute(&wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                            &workspace_bytes, sizeof workspace_bytes);
  blas.cublasLtMatmulPreferenceSetAttribute(&wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                            &schemes, sizeof schemes);
  for (size_t i = 0; i < COUNT_OF(alignments); i++) {
    uint32_t bytes = alignment_of(&operands[alignments[i].operand]);
    blas.cublasLtMatmulPreferenceSetAttribute(&wishes, alignments[i].attribute, &bytes,
                                              sizeof bytes);
  }
  int found = 0;
  cublasLtMatrixLayout_t layouts = problem->layouts;
  result = blas.cublasLtMatmulAlgoGetHeuristic(handle, &problem->product, &layouts[0], &layouts[1],
                                               &layouts[2], &layouts[2], &wishes, 1,
                                               &problem->choice, &found);
  return result || found ? result : CUBLAS_STATUS_NOT_SUPPORTED;
}

/* Sets `operands` to the part of the batch that starts at `first`, in cuBLASLt's order. */
static cublasStatus_t describe_problem(cublasLtHandle_t handle, const kernel_t *kernel,
                                       int32_t first, uint64_t workspace_bytes, view_t *operands,
                                       problem_t *problem) {
  int32_t count = (int32_t)min_int(BATCH_LIMIT, kernel->out.shape.dims[0] - first);
  operands[0] = view_rows(&kernel->in[1], first, count);
  operands[1] = view_rows(&kernel->in[0], first, count);
  operands[2] = view_rows(&kernel->out, first, count);
  int32_t operations[3];
  cublasStatus_t result = blas.cublasLtMatmulDescInit_internal(
      &problem->product, sizeof problem->product,
      kernel->tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F);
  for (int i = 0; i < 3 && !result; i++) {
    result = describe_matrix(&operands[i], &problem->layouts[i], &operations[i]);
  }
  for (int i = 0; i < 2 && !result; i++) {
    result = blas.cublasLtMatmulDescSetAttribute(
        &problem->product, i ? CUBLASLT_MATMUL_DESC_TRANSB : CUBLASLT_MATMUL_DESC_TRANSA,
        &operations[i], sizeof operations[i]);
  }
  return result ? result : choose_algorithm(handle, operands, workspace_bytes, problem);
}

pipeline_status_t prepare_cublas_matmul(launcher_t *launcher, kernel_t *kernel,
                                        pipeline_error_t *error) {
  pipeline_status_t status = open_cublas(launcher, error);
  if (status != PIPELINE_OK) return status;
  view_t operands[3];
  problem_t problem;
  status = blas_status(
      describe_problem(launcher->cublas, kernel, 0, WORKSPACE_LIMIT, operands, &problem), error);
  if (status == PIPELINE_OK) kernel->workspace_bytes = problem.choice.workspaceSize;
  return status;
}

static pipeline_status_t multiply(launcher_t *launcher, const kernel_t *kernel, int32_t first,
                                  pipeline_error_t *error) {
  const float one = 1;
  const float zero = 0;
  view_t operands[3];
  problem_t problem;
  CUstream stream;
  pipeline_status_t status =
      blas_status(describe_problem(launcher->cublas, kernel, first, kernel->workspace_bytes,
                                   operands, &problem),
                  error);
  if (status == PIPELINE_OK) status = cuda_library_begin(launcher->stream, &stream, error);
  if (status != PIPELINE_OK) return status;
  cublasLtMatrixLayout_t layouts = problem.layouts;
  cublasStatus_t result = blas.cublasLtMatmul(
      launcher->cublas, &problem.product, &one, operands[0].data, &layouts[0], operands[1].data,
      &layouts[1], &zero, operands[2].data, &layouts[2], operands[2].data, &layouts[2],
      &problem.choice.algo, kernel->workspace, kernel->workspace_bytes, stream);
  cuda_library_end(launcher->stream);
  return blas_status(result, error);
}

pipeline_status_t launch_cublas_matmul(launcher_t *launcher, const kernel_t *kernel,
                                       pipeline_error_t *error) {
  pipeline_status_t status = open_cublas(launcher, error);
  for (int64_t first = 0; first < kernel->out.shape.dims[0] && !status; first += BATCH_LIMIT) {
    status = multiply(launcher, kernel, (int32_t)first, error);
  }
  return status;
}
