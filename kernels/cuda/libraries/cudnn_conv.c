/* Any convolution, through cuDNN. The algorithm is fixed, so that results never depend on timing
 * or on free memory; this is also the interface that compiles nothing at run time. */
#include <cudnn.h>

#include "kernels/cuda/cuda_backend.h"

#define CUDNN_FUNCTIONS(X)                   \
  X(cudnnConvolutionForward)                 \
  X(cudnnCreate)                             \
  X(cudnnCreateConvolutionDescriptor)        \
  X(cudnnCreateFilterDescriptor)             \
  X(cudnnCreateTensorDescriptor)             \
  X(cudnnDestroy)                            \
  X(cudnnDestroyConvolutionDescriptor)       \
  X(cudnnDestroyFilterDescriptor)            \
  X(cudnnDestroyTensorDescriptor)            \
  X(cudnnGetConvolutionForwardWorkspaceSize) \
  X(cudnnGetErrorString)                     \
  X(cudnnSetConvolution2dDescriptor)         \
  X(cudnnSetConvolutionGroupCount)           \
  X(cudnnSetConvolutionMathType)             \
  X(cudnnSetFilter4dDescriptor)              \
  X(cudnnSetStream)                          \
  X(cudnnSetTensor4dDescriptor)

static struct { CUDNN_FUNCTIONS(SYMBOL_POINTER) } dnn;

typedef struct problem {
  cudnnTensorDescriptor_t in;
  cudnnTensorDescriptor_t out;
  cudnnFilterDescriptor_t filter;
  cudnnConvolutionDescriptor_t conv;
  cudnnConvolutionFwdAlgo_t algorithm;
  size_t workspace_bytes;
} problem_t;

static pipeline_status_t dnn_status(cudnnStatus_t result, pipeline_error_t *error) {
  if (result == CUDNN_STATUS_SUCCESS) return PIPELINE_OK;
  pipeline_status_t status = PIPELINE_UNSUPPORTED;
  if (CUDNN_STATUS_CATEGORY(result) == CUDNN_STATUS_EXECUTION_FAILED) status = PIPELINE_DEVICE_LOST;
  if (result == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
      result == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
    status = PIPELINE_OUT_OF_MEMORY;
  }
  return error_set(error, status, "cuDNN failed: %s", dnn.cudnnGetErrorString(result));
}

static pipeline_status_t open_cudnn(launcher_t *launcher, pipeline_error_t *error) {
  static const char *const names[] = {CUDNN_FUNCTIONS(SYMBOL_NAME) NULL};
  static shared_library_t library = {"libcudnn.so." SYMBOL_TEXT(CUDNN_MAJOR), names, &dnn, NULL};
  if (launcher->cudnn) return PIPELINE_OK;
  pipeline_status_t status = shared_library_open(&library, error);
  if (status != PIPELINE_OK) return error_prefix(error, status, "this model needs cuDNN");
  cudnnHandle_t handle = NULL;
  status = dnn_status(dnn.cudnnCreate(&handle), error);
  if (status != PIPELINE_OK) return status;
  launcher->cudnn = handle;
  device_count_objects(device_of(launcher->backend), 1);
  return PIPELINE_OK;
}

void close_cudnn(launcher_t *launcher) {
  if (!launcher->cudnn) return;
  dnn.cudnnDestroy(launcher->cudnn);
  device_count_objects(device_of(launcher->backend), -1);
}

static cudnnDataType_t data_type(const view_t *view) {
  return view->dtype == DTYPE_F16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
}

static cudnnStatus_t describe_image(const view_t *image, cudnnTensorDescriptor_t *out) {
  const int32_t *dims = image->shape.dims;
  cudnnStatus_t result = dnn.cudnnCreateTensorDescriptor(out);
  if (result) return result;
  return dnn.cudnnSetTensor4dDescriptor(*out, CUDNN_TENSOR_NHWC, data_type(image), dims[0], dims[3],
                                        dims[1], dims[2]);
}

static cudnnStatus_t describe_filter(const kernel_t *kernel, cudnnFilterDescriptor_t *out) {
  const int32_t *size = kernel->conv.window.size;
  cudnnStatus_t result = dnn.cudnnCreateFilterDescriptor(out);
  if (result) return result;
  return dnn.cudnnSetFilter4dDescriptor(
      *out, data_type(&kernel->out), CUDNN_TENSOR_NHWC, kernel->out.shape.dims[3],
      kernel->in[0].shape.dims[3] / kernel->conv.groups, size[0], size[1]);
}

static cudnnStatus_t describe_conv(const kernel_t *kernel, cudnnConvolutionDescriptor_t *out) {
  const window_t *window = &kernel->conv.window;
  /* cuDNN's default would round fp32 to TF32. */
  cudnnMathType_t math = kernel->tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
  if (kernel->out.dtype == DTYPE_F16) math = CUDNN_TENSOR_OP_MATH;
  cudnnStatus_t result = dnn.cudnnCreateConvolutionDescriptor(out);
  if (result) return result;
  result = dnn.cudnnSetConvolution2dDescriptor(
      *out, window->pad_before[0], window->pad_before[1], window->stride[0], window->stride[1],
      window->dilation[0], window->dilation[1], CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
  if (!result) result = dnn.cudnnSetConvolutionGroupCount(*out, kernel->conv.groups);
  return result ? result : dnn.cudnnSetConvolutionMathType(*out, math);
}

/* Follow with forget_problem, whatever the result. */
static cudnnStatus_t describe_problem(cudnnHandle_t handle, const kernel_t *kernel,
                                      problem_t *problem) {
  static const cudnnConvolutionFwdAlgo_t by_preference[] = {
      CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM};
  *problem = (problem_t){0};
  cudnnStatus_t result = describe_image(&kernel->in[0], &problem->in);
  if (!result) result = describe_image(&kernel->out, &problem->out);
  if (!result) result = describe_filter(kernel, &problem->filter);
  if (!result) result = describe_conv(kernel, &problem->conv);
  if (result) return result;
  for (size_t i = 0; i < COUNT_OF(by_preference); i++) {
    problem->algorithm = by_preference[i];
    result = dnn.cudnnGetConvolutionForwardWorkspaceSize(
        handle, problem->in, problem->filter, problem->conv, problem->out, problem->algorithm,
        &problem->workspace_bytes);
    if (!result) break;
  }
  return result;
}

static void forget_problem(const problem_t *problem) {
  if (problem->in) dnn.cudnnDestroyTensorDescriptor(problem->in);
  if (problem->out) dnn.cudnnDestroyTensorDescriptor(problem->out);
  if (problem->filter) dnn.cudnnDestroyFilterDescriptor(problem->filter);
  if (problem->conv) dnn.cudnnDestroyConvolutionDescriptor(problem->conv);
}

pipeline_status_t prepare_cudnn_conv(launcher_t *launcher, kernel_t *kernel,
                                     pipeline_error_t *error) {
  pipeline_status_t status = open_cudnn(launcher, error);
  if (status != PIPELINE_OK) return status;
  problem_t problem;
  status = dnn_status(describe_problem(launcher->cudnn, kernel, &problem), error);
  kernel->workspace_bytes = problem.workspace_bytes;
  forget_problem(&problem);
  return status;
}

static pipeline_status_t convolve(launcher_t *launcher, const kernel_t *kernel,
                                  const problem_t *problem, pipeline_error_t *error) {
  const float one = 1;
  const float zero = 0;
  CUstream stream;
  pipeline_status_t status = cuda_library_begin(launcher->stream, &stream, error);
  if (status != PIPELINE_OK) return status;
  cudnnStatus_t result = dnn.cudnnSetStream(launcher->cudnn, stream);
  if (!result) {
    result = dnn.cudnnConvolutionForward(
        launcher->cudnn, &one, problem->in, kernel->in[0].data, problem->filter, kernel->in[1].data,
        problem->conv, problem->algorithm, kernel->workspace, kernel->workspace_bytes, &zero,
        problem->out, kernel->out.data);
  }
  cuda_library_end(launcher->stream);
  return dnn_status(result, error);
}

pipeline_status_t launch_cudnn_conv(launcher_t *launcher, const kernel_t *kernel,
                                    pipeline_error_t *error) {
  pipeline_status_t status = open_cudnn(launcher, error);
  if (status != PIPELINE_OK) return status;
  problem_t problem;
  status = dnn_status(describe_problem(launcher->cudnn, kernel, &problem), error);
  if (status == PIPELINE_OK) status = convolve(launcher, kernel, &problem, error);
  forget_problem(&problem);
  return status;
}
