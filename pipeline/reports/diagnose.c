/* pipeline_diagnose. Each check tries the real thing, so that it fails as a load would. */
#include <dlfcn.h>
#include <fnmatch.h>
#include <fts.h>
#include <libavformat/version.h>
#include <libswscale/version.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/process.h"
#include "base/shared_library.h"
#include "kernels/host/host_kernels.h"
#include "pipeline/api/arguments.h"
#include "pipeline/api/result.h"
#include "pipeline/config/loader.h"
#include "pipeline/image/device/jpeg_library.h"
#include "pipeline/image/format.h"
#include "pipeline/image/libvips.h"
#include "pipeline/steps/text/bidi.h"

#ifdef TARN_HAS_CUDA
#include <cublasLt.h>
#include <cudnn.h>

#include "device/cuda/cuda_device.h"
#endif

/* STATE_MISSING keeps some kinds of work from running. STATE_PROBLEM stops work that ought to run
 * on this host. */
typedef enum state { STATE_OK, STATE_MISSING, STATE_PROBLEM } state_t;

typedef struct diagnosis {
  arena_t arena;
  json_t *checks;
  bool has_problem;
} diagnosis_t;

/* `found` is NULL if memory ran out. `advice` is for a state that is not STATE_OK. */
static void add_check(diagnosis_t *diagnosis, const char *name, state_t state, const char *found,
                      const char *advice) {
  static const char *const states[] = {"ok", "missing", "problem"};
  diagnosis->has_problem |= state == STATE_PROBLEM;
  json_push(&diagnosis->checks,
            json_pack("{sssssoss?}", "name", name, "state", states[state], "found",
                      found ? json_text(found) : NULL, "advice", state ? advice : NULL));
}

#define SAY(diagnosis, ...) arena_format(&(diagnosis)->arena, __VA_ARGS__)

/* The real path of a loaded library, which usually shows its whole version; or `file` if that is
 * not known. */
static const char *path_of(const char *file, char path[PATH_MAX]) {
  void *handle = dlopen(file, RTLD_NOW | RTLD_NOLOAD);
  struct link_map *map = NULL;
  const bool known =
      handle && dlinfo(handle, RTLD_DI_LINKMAP, (void *)&map) == 0 && realpath(map->l_name, path);
  if (handle) dlclose(handle);
  return known ? path : file;
}

#ifdef TARN_HAS_CUDA

/* Checks the driver, and returns the number of GPUs. */
static int check_driver(diagnosis_t *diagnosis) {
  pipeline_error_t error;
  int count = 0;
  if (cuda_count_devices(&count, &error) != PIPELINE_OK) {
    add_check(diagnosis, "driver", STATE_PROBLEM, error.message,
              "See whether nvidia-smi works. After a driver's update, reboot; otherwise install "
              "a current driver. Until then, device 'cpu' works.");
    return 0;
  }
  void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  if (!driver) {
    add_check(diagnosis, "driver", STATE_MISSING, "there is no usable libcuda.so.1",
              "Tarn runs on the CPU. For a GPU, install NVIDIA's driver, or start the container "
              "with --gpus all.");
    return 0;
  }
  dlclose(driver);
  int version = 0;
  char path[PATH_MAX];
  if (cuda.cuDriverGetVersion) cuda.cuDriverGetVersion(&version);
  const bool too_old = count && version / 1000 < CUDA_VERSION / 1000;
  add_check(diagnosis, "driver", too_old ? STATE_PROBLEM : STATE_OK,
            SAY(diagnosis, "for CUDA %d.%d, in %s", version / 1000, version % 1000 / 10,
                path_of("libcuda.so.1", path)),
            "Update the driver, or build Tarn with a toolkit that is no newer than it, from CUDA "
            "12.4 on.");
  if (count) return count;
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  add_check(diagnosis, "GPU", STATE_MISSING,
            visible ? SAY(diagnosis, "none, with CUDA_VISIBLE_DEVICES='%s'", visible) : "none",
            visible ? "Tarn runs on the CPU. Unset CUDA_VISIBLE_DEVICES to see every GPU."
                    : "Tarn runs on the CPU. If there is a GPU, see whether nvidia-smi lists it.");
  return 0;
}

static const char *describe_gpu(diagnosis_t *diagnosis, const cuda_device_t *gpu,
                                const device_memory_t *memory) {
  return SAY(diagnosis, "%s, compute capability %d.%d, %s of %s free", gpu->base.product,
             gpu->generation, gpu->minor, size_text(memory->free_bytes).text,
             size_text(memory->free_bytes + memory->used_bytes).text);
}

static const char *advice_for_gpu(pipeline_status_t status) {
  if (status == PIPELINE_OUT_OF_MEMORY || status == PIPELINE_BUSY) {
    return "Another process has this GPU or its memory; nvidia-smi shows which.";
  }
  return "Until that is mended, name another device: --device cpu, or cuda:N.";
}

/* Checks a GPU by making a context and loading Tarn's kernels, and then releases both. */
static void check_gpu(diagnosis_t *diagnosis, int ordinal) {
  char name[24];
  snprintf(name, sizeof name, "cuda:%d", ordinal);
  pipeline_error_t error;
  device_t *device = NULL;
  backend_t *backend = NULL;
  device_memory_t memory = {0};
  pipeline_status_t status = device_open((device_id_t){DEVICE_CUDA, ordinal}, &device, &error);
  if (status == PIPELINE_OK) status = backend_open(device, &backend, &error);
  if (status == PIPELINE_OK) status = device->ops->memory(device, &memory, &error);
  add_check(diagnosis, name, status ? STATE_PROBLEM : STATE_OK,
            status ? error.message : describe_gpu(diagnosis, (cuda_device_t *)device, &memory),
            advice_for_gpu(status));
  if (backend) backend->ops->close(backend);
  if (device) device->ops->close(device, false);
}

typedef struct gpu_library {
  const char *name;
  /* What Tarn opens, and then the parts that it would load, and abort for the lack of. */
  const char *files[4];
  size_t versioned;         /* The index in `files` of the one that has the `functions`. */
  const char *functions[3]; /* They give its own version, and that of the CUDA that it is for. */
  const char *advice;
} gpu_library_t;

#define CUDA_TEXT SYMBOL_TEXT(CUBLAS_VER_MAJOR)
#define CUDNN_TEXT SYMBOL_TEXT(CUDNN_MAJOR)
#define CUDNN_FILE(part) "libcudnn" part ".so." CUDNN_TEXT

static const gpu_library_t gpu_libraries[] = {
    {"cuDNN",
     {CUDNN_FILE(""), CUDNN_FILE("_graph"), CUDNN_FILE("_ops"), CUDNN_FILE("_cnn")},
     1,
     {"cudnnGetVersion", "cudnnGetCudartVersion"},
     "On a GPU, many models with grouped convolutions need it. Install cuDNN " CUDNN_TEXT
     " for CUDA " CUDA_TEXT ", or add its folder to LD_LIBRARY_PATH."},
    {"cuBLASLt",
     {"libcublasLt.so." CUDA_TEXT},
     0,
     {"cublasLtGetVersion", "cublasLtGetCudartVersion"},
     "On a GPU, many models need it. Install the cuBLAS of CUDA " CUDA_TEXT
     ", or add its folder to LD_LIBRARY_PATH."},
};

/* A part is looked for beside the library first, as the library itself does. */
static pipeline_status_t open_part(const gpu_library_t *library, size_t index,
                                   size_t (**versions)(void), pipeline_error_t *error) {
  char path[PATH_MAX];
  char beside[2 * PATH_MAX];
  const char *whole = path_of(library->files[0], path);
  snprintf(beside, sizeof beside, "%.*s%s", (int)(basename(whole) - whole), whole,
           library->files[index]);
  const char *const *names = library->functions + (index == library->versioned ? 0 : 2);
  const char *file = *beside == '/' && access(beside, F_OK) == 0 ? beside : library->files[index];
  return shared_library_open(&(shared_library_t){file, names, (void *)versions}, error);
}

static void check_gpu_library(diagnosis_t *diagnosis, const gpu_library_t *library, bool has_gpu) {
  const state_t lacking = has_gpu ? STATE_PROBLEM : STATE_MISSING;
  pipeline_error_t error;
  size_t (*versions[2])(void) = {0};
  for (size_t i = 0; i < COUNT_OF(library->files) && library->files[i]; i++) {
    if (open_part(library, i, versions, &error) == PIPELINE_OK) continue;
    add_check(diagnosis, library->name, lacking, error.message, library->advice);
    return;
  }
  const size_t version = versions[0] ? versions[0]() : 0;
  const size_t its_cuda = versions[1] ? versions[1]() / 1000 : 0;
  const bool fits = its_cuda == CUDA_VERSION / 1000;
  char path[PATH_MAX];
  add_check(diagnosis, library->name, fits ? STATE_OK : lacking,
            SAY(diagnosis, "%zu.%zu.%zu%s, in %s", version / 10000, version / 100 % 100,
                version % 100, fits ? "" : " for another CUDA", path_of(library->files[0], path)),
            library->advice);
}

static void check_nvjpeg(diagnosis_t *diagnosis) {
  pipeline_error_t error;
  int version[3] = {0};
  char path[PATH_MAX];
  const bool found = nvjpeg_version(version, &error) == PIPELINE_OK;
  add_check(diagnosis, "nvJPEG", found ? STATE_OK : STATE_MISSING,
            found ? SAY(diagnosis, "%d.%d.%d, in %s", version[0], version[1], version[2],
                        path_of(nvjpeg_file, path))
                  : error.message,
            "The host decodes JPEGs without it. To decode them on a GPU, " NVJPEG_ADVICE ".");
}

static void check_cuda(diagnosis_t *diagnosis) {
  add_check(diagnosis, "build", STATE_OK,
            SAY(diagnosis, "with CUDA %d.%d and cuDNN %d.%d", CUDA_VERSION / 1000,
                CUDA_VERSION % 1000 / 10, CUDNN_MAJOR, CUDNN_MINOR),
            NULL);
  const int count = check_driver(diagnosis);
  for (int ordinal = 0; ordinal < count; ordinal++) check_gpu(diagnosis, ordinal);
  for (size_t i = 0; i < COUNT_OF(gpu_libraries); i++) {
    check_gpu_library(diagnosis, &gpu_libraries[i], count > 0);
  }
  check_nvjpeg(diagnosis);
}

#else

static void check_cuda(diagnosis_t *diagnosis) {
  add_check(diagnosis, "build", STATE_MISSING, "without CUDA",
            "Tarn runs on the CPU. For a GPU, build it where the CUDA toolkit and cuDNN are "
            "installed, with CUDA_HOME naming the toolkit.");
}

#endif

static void check_openblas(diagnosis_t *diagnosis, bool is_needed) {
  pipeline_error_t error;
  char path[PATH_MAX];
  const state_t lacking = is_needed ? STATE_PROBLEM : STATE_MISSING;
  const bool found = host_blas_open(&error) == PIPELINE_OK;
  add_check(diagnosis, "OpenBLAS", found ? STATE_OK : lacking,
            found ? SAY(diagnosis, "in %s", path_of("libopenblas.so.0", path)) : error.message,
            "Install it: libopenblas0 on Debian and Ubuntu.");
}

static void check_libvips(diagnosis_t *diagnosis) {
  static const char advice[] = "To read TIFF, WebP, GIF, HEIC, AVIF and PDF, " LIBVIPS_ADVICE ".";
  pipeline_error_t error;
  if (libvips_open(&error) != PIPELINE_OK) {
    add_check(diagnosis, "libvips", STATE_MISSING, error.message, advice);
    return;
  }
  char path[PATH_MAX];
  const char *found =
      SAY(diagnosis, "%s, in %s", libvips.vips_version_string(), path_of(LIBVIPS_FILE, path));
  state_t state = STATE_OK;
  for (size_t i = 0; found && optional_format(i); i++) {
    if (format_open_libraries(optional_format(i), NULL) == PIPELINE_OK) continue;
    found = SAY(diagnosis, "%s, %s %s", found, state ? "or" : "without", optional_format(i)->name);
    state = STATE_MISSING;
  }
  add_check(diagnosis, "libvips", state, found, advice);
}

static void check_fribidi(diagnosis_t *diagnosis) {
  pipeline_error_t error;
  char path[PATH_MAX];
  const bool found = bidi_open(&error) == PIPELINE_OK;
  add_check(diagnosis, "FriBidi", found ? STATE_OK : STATE_MISSING,
            found ? SAY(diagnosis, "in %s", path_of("libfribidi.so.0", path)) : error.message,
            "Only right-to-left text needs it: libfribidi0 on Debian and Ubuntu.");
}

/* Only the command reads video. It opens the major versions that the build had headers for. */
static void check_ffmpeg(diagnosis_t *diagnosis) {
#define AVFORMAT_TEXT SYMBOL_TEXT(LIBAVFORMAT_VERSION_MAJOR)
#define SWSCALE_TEXT SYMBOL_TEXT(LIBSWSCALE_VERSION_MAJOR)
  static const char *const names[] = {"av_version_info", NULL};
  const char *(*version)(void) = NULL;
  shared_library_t avformat = {"libavformat.so." AVFORMAT_TEXT, names, (void *)&version};
  shared_library_t swscale = {"libswscale.so." SWSCALE_TEXT, names, (void *)&version};
  pipeline_error_t error;
  char path[PATH_MAX];
  const bool found =
      !shared_library_open(&avformat, &error) && !shared_library_open(&swscale, &error);
  add_check(diagnosis, "FFmpeg", found ? STATE_OK : STATE_MISSING,
            found && version ? SAY(diagnosis, "%s, in %s", version(), path_of(avformat.file, path))
                             : error.message,
            "Only video files need it: libavformat" AVFORMAT_TEXT " and libswscale" SWSCALE_TEXT
            " on Debian and Ubuntu.");
}

/* Counts the ONNX files in a folder and in its immediate subfolders. */
static size_t count_models(const char *folder) {
  size_t count = 0;
  FTS *walk = fts_open((char *[]){(char *)folder, NULL}, FTS_LOGICAL, NULL);
  for (FTSENT *entry; walk && (entry = fts_read(walk));) {
    if (entry->fts_level == 2) fts_set(walk, entry, FTS_SKIP);
    count += entry->fts_info == FTS_F && fnmatch("*.onnx", entry->fts_name, 0) == 0;
  }
  if (walk) fts_close(walk);
  return count;
}

static void check_models(diagnosis_t *diagnosis) {
  static const char advice[] =
      "Run tarn-fetch-models for those of Tarn's own configs, or name another folder with "
      "--models or TARN_MODELS. Models that lie beside their config need no folder.";
  const char *folder = loader_model_folder(&diagnosis->arena, NULL);
  if (!folder || access(folder, R_OK | X_OK) != 0) {
    add_check(diagnosis, "models", STATE_MISSING, folder ? SAY(diagnosis, "%s: %m", folder) : NULL,
              advice);
    return;
  }
  const size_t count = count_models(folder);
  add_check(diagnosis, "models", count ? STATE_OK : STATE_MISSING,
            SAY(diagnosis, "%zu in %s", count, folder), advice);
}

static void check_budget(diagnosis_t *diagnosis) {
  const char *setting = getenv("TARN_BUDGET");
  if (!setting || !*setting) return;
  pipeline_error_t error;
  uint64_t bytes = 0;
  const bool valid = pipeline_parse_size(setting, &bytes, &error) == PIPELINE_OK;
  add_check(diagnosis, "TARN_BUDGET", valid ? STATE_OK : STATE_PROBLEM,
            valid ? size_text(bytes).text : error.message, "Mend it, or unset it.");
}

pipeline_status_t pipeline_diagnose(pipeline_result_t **out, pipeline_error_t *error) {
  if (!out) return error_null_argument(error);
  *out = NULL;
  const pipeline_status_t status = process_check(error);
  if (status != PIPELINE_OK) return status;
  diagnosis_t diagnosis = {.checks = json_array()};
  device_id_t chosen;
  const bool can_choose = device_choose(NULL, &chosen, NULL) == PIPELINE_OK;
  const bool on_host = chosen.kind == DEVICE_HOST;
  check_cuda(&diagnosis);
  check_openblas(&diagnosis, on_host);
  check_libvips(&diagnosis);
  check_fribidi(&diagnosis);
  check_ffmpeg(&diagnosis);
  check_models(&diagnosis);
  check_budget(&diagnosis);
  arena_clear(&diagnosis.arena);
  const char *device = on_host ? "cpu" : "cuda:0";
  return result_create(
      json_pack("{ssss?sbso}", "version", PIPELINE_VERSION, "device", can_choose ? device : NULL,
                "healthy", !diagnosis.has_problem, "checks", diagnosis.checks),
      out, error);
}
