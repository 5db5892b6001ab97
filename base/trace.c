#include "base/trace.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/nvtx.h"
#include "base/text.h"
#include "base/timeline.h"

const char *const trace_category_names[] = {
    [TRACE_LOAD] = "load",           [TRACE_REQUEST] = "request", [TRACE_STEP] = "step",
    [TRACE_MODEL] = "model",         [TRACE_WAIT] = "wait",       [TRACE_BATCH] = "batch",
    [TRACE_RESIDENCY] = "residency", [TRACE_CAPTURE] = "capture", [TRACE_OPERATOR] = "operator",
    [TRACE_DEVICE] = "device",
};

/* Ranges that lie deeper are left out of the timeline. */
enum { DEPTH_LIMIT = 16 };

typedef struct open_range {
  timeline_event_t event;
  uint32_t color;
} open_range_t;

static _Thread_local struct {
  uint64_t request;
  size_t depth;
  open_range_t ranges[DEPTH_LIMIT];
} here;

/* ---- Who listens ----------------------------------------------------------------------------- */

enum { SETTINGS_READ = 1, PROFILER = 2, OPERATORS = 4 };

static atomic_uint settings;

static void read_settings(void) {
  const char *operators = getenv("TARN_TRACE_OPERATORS");
  settings = SETTINGS_READ | (nvtx_attach() ? PROFILER : 0) |
             (operators && *operators && strcmp(operators, "0") != 0 ? OPERATORS : 0);
}

static bool is_set(unsigned flag) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (!settings) pthread_once(&once, read_settings);
  return settings & flag;
}

bool trace_is_on(void) {
  return is_set(PROFILER) || timeline_is_recording();
}

bool trace_wants_operators(void) {
  return is_set(OPERATORS) && trace_is_on();
}

/* ---- Ranges ---------------------------------------------------------------------------------- */

uint64_t trace_serve(uint64_t request) {
  const uint64_t before = here.request;
  here.request = request;
  return before;
}

uint64_t trace_served(void) {
  return here.request;
}

/* While a noted range is open, every range inside it is noted too, so that each trace_end finds its
 * own beginning even if the timeline has stopped and started since. */
static bool notes_ranges(void) {
  return trace_is_on() || here.depth;
}

static timeline_event_t event_now(timeline_kind_t kind, trace_category_t category, const char *name,
                                  uint64_t value) {
  timeline_event_t event = {kind, category, .value = value, .start = monotonic_seconds()};
  text_append_line(event.name, sizeof event.name, name);
  return event;
}

static uint32_t color_of(trace_category_t category, const char *model) {
  if (model) return nvtx_model_color(model);
  const uint32_t own = nvtx_category_color(category);
  const bool inherits = !own && here.depth && here.depth <= DEPTH_LIMIT;
  return inherits ? here.ranges[here.depth - 1].color : own;
}

static void begin(trace_category_t category, const char *name, const char *model) {
  open_range_t range = {event_now(TIMELINE_RANGE, category, name, here.request)};
  if (is_set(PROFILER)) {
    range.color = color_of(category, model);
    nvtx_push(&(nvtx_range_t){category, range.event.name, range.color, here.request});
  }
  if (here.depth < DEPTH_LIMIT) here.ranges[here.depth] = range;
  here.depth++;
}

void trace_begin(trace_category_t category, const char *name) {
  if (notes_ranges()) begin(category, name, category == TRACE_MODEL ? name : NULL);
}

static void begin_formatted(trace_category_t category, const char *model, const char *format,
                            va_list arguments) {
  char name[TIMELINE_NAME_BYTES] = "";
  text_append_formatted(name, sizeof name, format, arguments);
  begin(category, name, model);
}

void trace_begin_format(trace_category_t category, const char *format, ...) {
  if (!notes_ranges()) return;
  va_list arguments;
  va_start(arguments, format);
  begin_formatted(category, NULL, format, arguments);
  va_end(arguments);
}

static void begin_for_model(trace_category_t category, const char *model, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  begin_formatted(category, model, format, arguments);
  va_end(arguments);
}

void trace_begin_for_model(trace_category_t category, const char *action, const char *model) {
  if (notes_ranges()) begin_for_model(category, model, "%s %s", action, model);
}

void trace_end(void) {
  if (!here.depth) return;
  if (is_set(PROFILER)) nvtx_pop();
  if (--here.depth < DEPTH_LIMIT) timeline_add(&here.ranges[here.depth].event);
}

trace_span_t trace_span_start(trace_category_t category, const char *name, uint64_t request) {
  if (!trace_is_on()) return (trace_span_t){0};
  const timeline_event_t event = event_now(TIMELINE_SPAN, category, name, request);
  const nvtx_range_t range = {category, event.name, nvtx_category_color(category), request};
  return (trace_span_t){category, name, request, is_set(PROFILER) ? nvtx_start(&range) : 0,
                        event.start};
}

void trace_span_end(trace_span_t *span) {
  if (!span->category) return;
  if (is_set(PROFILER)) nvtx_end(span->range);
  timeline_event_t event = event_now(TIMELINE_SPAN, span->category, span->name, span->request);
  event.start = span->start;
  timeline_add(&event);
  span->category = 0;
}

/* ---- Counters and threads -------------------------------------------------------------------- */

void trace_bytes(const char *device, const char *name, uint64_t bytes) {
  if (!trace_is_on()) return;
  char whole[TIMELINE_NAME_BYTES];
  snprintf(whole, sizeof whole, "%s %s", device, name);
  const timeline_event_t event = event_now(TIMELINE_BYTES, 0, whole, bytes);
  if (is_set(PROFILER)) nvtx_sample_bytes(event.name, bytes);
  timeline_add(&event);
}

uint64_t trace_era(void) {
  return 1 + timeline_era();
}

void trace_name_thread(const char *name) {
  pthread_setname_np(pthread_self(), name);
  if (is_set(PROFILER)) nvtx_name_thread(name);
}
