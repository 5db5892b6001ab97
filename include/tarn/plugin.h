/* Makes a shared library into a plug-in: a file of steps that any program can load by its path.
 *
 * Include this header, define pipeline_plugin_init, and link nothing of Tarn's:
 *
 *   cc -shared -fPIC $(pkg-config --cflags tarn) steps.c -o steps.so
 *
 * The header gives the library its own pipeline_register_step and pipeline_call_* functions, which
 * pass each call on to the Tarn that loaded it. So a step's code is the same in a plug-in as in a
 * program, and the plug-in's other files need only <tarn/pipeline.h>. The rest of that header's
 * functions are not for plug-ins. */
#ifndef TARN_PLUGIN_H
#define TARN_PLUGIN_H

#include <tarn/pipeline.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The plug-in defines this, to register its steps on the calling thread. It is called when the file
 * is first loaded, and until then no function of Tarn's may be called. If it fails, or any
 * registration does, none of the steps is kept. */
#ifndef PIPELINE_PLUGIN_TYPES_ONLY
__attribute__((visibility("hidden"))) pipeline_status_t pipeline_plugin_init(
    pipeline_error_t *error);
#endif

/* ---- How Tarn and a plug-in meet, which one in C or C++ need not know ------------------------ */

/* X(result, name after "pipeline_", parameters, arguments) for each function that a plug-in may
 * call. Later versions add only at the end. */
/* clang-format off */
#define PIPELINE_PLUGIN_FUNCTIONS(X) \
  X(pipeline_status_t, register_step, (const pipeline_step_t *step, pipeline_error_t *error), \
    (step, error)) \
  X(double, call_number, (pipeline_call_t *call, const char *name), (call, name)) \
  X(const char *, call_text, (pipeline_call_t *call, const char *name), (call, name)) \
  X(const double *, call_points, (pipeline_call_t *call, const char *input, size_t *count), \
    (call, input, count)) \
  X(const pipeline_tensor_t *, call_tensor, (pipeline_call_t *call, const char *input), \
    (call, input)) \
  X(bool, call_locate, (pipeline_call_t *call, const char *input, double *points, size_t count), \
    (call, input, points, count)) \
  X(bool, call_add_item, (pipeline_call_t *call), (call)) \
  X(bool, call_set_number, (pipeline_call_t *call, const char *output, double number), \
    (call, output, number)) \
  X(bool, call_set_text, (pipeline_call_t *call, const char *output, const char *text), \
    (call, output, text)) \
  X(bool, call_set_points, \
    (pipeline_call_t *call, const char *output, const double *points, size_t count), \
    (call, output, points, count)) \
  X(void *, call_new_tensor, \
    (pipeline_call_t *call, const char *output, size_t rank, const int64_t *shape), \
    (call, output, rank, shape)) \
  X(void *, call_memory, (pipeline_call_t *call, size_t bytes), (call, bytes)) \
  X(void *, call_stream, (pipeline_call_t *call), (call)) \
  X(pipeline_call_t *const *, call_batch, (pipeline_call_t *call, size_t *count), (call, count)) \
  X(pipeline_status_t, call_fail, \
    (pipeline_call_t *call, pipeline_status_t status, const char *message), \
    (call, status, message)) \
  X(bool, call_set_state, (pipeline_call_t *call, void *state), (call, state)) \
  X(void *, call_state, (pipeline_call_t *call), (call)) \
  X(const int64_t *, call_example_shape, (pipeline_call_t *call, const char *input, size_t *rank), \
    (call, input, rank)) \
  X(bool, call_declare_shape, \
    (pipeline_call_t *call, const char *output, size_t rank, const int64_t *shape), \
    (call, output, rank, shape))
/* clang-format on */

/* NOLINTBEGIN(bugprone-macro-parentheses, misc-definitions-in-headers) */

#define PIPELINE_PLUGIN_MEMBER(result, name, parameters, arguments) result(*name) parameters;
typedef struct pipeline_plugin_functions {
  size_t size;
  PIPELINE_PLUGIN_FUNCTIONS(PIPELINE_PLUGIN_MEMBER)
} pipeline_plugin_functions_t;
#undef PIPELINE_PLUGIN_MEMBER

typedef struct pipeline_plugin {
  size_t size;
  const char *version; /* The PIPELINE_VERSION that it was built with. */
  pipeline_status_t (*init)(pipeline_error_t *error);
} pipeline_plugin_t;

/* The type of a plug-in's one entry point, which is called `pipeline_plugin_entry`. It only keeps
 * `functions` and describes the plug-in, since Tarn has yet to check the version. Both structs last
 * until the process ends. */
typedef const pipeline_plugin_t *pipeline_plugin_entry_t(
    const pipeline_plugin_functions_t *functions);

/* The library itself defines PIPELINE_PLUGIN_TYPES_ONLY. These definitions are weak, so that any
 * number of a plug-in's files may include them. */
#ifndef PIPELINE_PLUGIN_TYPES_ONLY

#define PIPELINE_PLUGIN_LOCAL __attribute__((weak, visibility("hidden")))

PIPELINE_PLUGIN_LOCAL const pipeline_plugin_functions_t *pipeline_plugin_host;

#define PIPELINE_PLUGIN_FORWARD(result, name, parameters, arguments) \
  PIPELINE_PLUGIN_LOCAL result pipeline_##name parameters {          \
    return pipeline_plugin_host->name arguments;                     \
  }
PIPELINE_PLUGIN_FUNCTIONS(PIPELINE_PLUGIN_FORWARD)
#undef PIPELINE_PLUGIN_FORWARD
#undef PIPELINE_PLUGIN_LOCAL

__attribute__((weak, visibility("default"))) pipeline_plugin_entry_t pipeline_plugin_entry;

const pipeline_plugin_t *pipeline_plugin_entry(const pipeline_plugin_functions_t *functions) {
  static const pipeline_plugin_t plugin = {sizeof plugin, PIPELINE_VERSION, pipeline_plugin_init};
  pipeline_plugin_host = functions;
  return &plugin;
}

#endif

/* NOLINTEND(bugprone-macro-parentheses, misc-definitions-in-headers) */

#ifdef __cplusplus
}
#endif

#endif
