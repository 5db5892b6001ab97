/* The public functions of the log and the timeline. */
#include <errno.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/timeline.h"
#include "pipeline/api/arguments.h"
#include "pipeline/api/result.h"

void pipeline_set_log(pipeline_log_level_t least, pipeline_log_function_t *function,
                      void *context) {
  log_set(least, function, context);
}

pipeline_status_t pipeline_trace_start(pipeline_error_t *error) {
  const pipeline_status_t status = process_check(error);
  return status ? status : timeline_start(error);
}

/* ---- The Trace Event format ------------------------------------------------------------------ */

typedef struct trace_writer {
  json_t *events;
  json_t *named_threads; /* A set, by id. */
  json_int_t process;
  double start;
} trace_writer_t;

static json_int_t microseconds(const trace_writer_t *writer, double seconds) {
  return (json_int_t)((seconds - writer->start) * 1e6);
}

static json_t *event_json(const trace_writer_t *writer, const timeline_event_t *event,
                          const char *phase, double time) {
  json_t *json = json_pack("{sssssIsI}", "name", event->name, "ph", phase, "ts",
                           microseconds(writer, time), "pid", writer->process);
  if (event->kind == TIMELINE_BYTES) {
    json_put(&json, "args", json_pack("{sI}", "bytes", (json_int_t)event->value));
    return json;
  }
  json_put(&json, "tid", json_integer(event->thread));
  json_put(&json, "cat", json_string(trace_category_names[event->category]));
  if (event->value) json_put(&json, "args", json_pack("{sI}", "request", (json_int_t)event->value));
  return json;
}

static void write_name(trace_writer_t *writer, const char *of, pid_t thread, const char *name) {
  json_push(&writer->events,
            json_pack("{sssssIsis{so}}", "name", of, "ph", "M", "pid", writer->process, "tid",
                      thread, "args", "name", json_text(name)));
}

static void write_range(trace_writer_t *writer, const timeline_event_t *event) {
  char thread[16];
  snprintf(thread, sizeof thread, "%d", event->thread);
  if (!json_object_get(writer->named_threads, thread)) {
    json_put(&writer->named_threads, thread, json_true());
    write_name(writer, "thread_name", event->thread, event->thread_name);
  }
  json_t *json = event_json(writer, event, "X", event->start);
  json_put(&json, "dur",
           json_integer(microseconds(writer, event->end) - microseconds(writer, event->start)));
  json_push(&writer->events, json);
}

static void write_span_edge(trace_writer_t *writer, const timeline_event_t *event,
                            const char *phase, double time) {
  json_t *json = event_json(writer, event, phase, time);
  json_put(&json, "id", json_integer((json_int_t)event->value));
  json_push(&writer->events, json);
}

static json_t *timeline_json(const timeline_t *timeline) {
  trace_writer_t writer = {json_array(), json_object(), getpid(), timeline->start};
  write_name(&writer, "process_name", getpid(), program_invocation_short_name);
  for (size_t i = 0; i < timeline->count && writer.events && writer.named_threads; i++) {
    const timeline_event_t *event = &timeline->events[i];
    if (event->kind == TIMELINE_RANGE) {
      write_range(&writer, event);
    } else if (event->kind == TIMELINE_SPAN) {
      write_span_edge(&writer, event, "b", event->start);
      write_span_edge(&writer, event, "e", event->end);
    } else {
      json_push(&writer.events, event_json(&writer, event, "C", event->start));
    }
  }
  if (!writer.named_threads) json_push(&writer.events, NULL);
  json_decref(writer.named_threads);
  return json_pack("{sos{sssI}}", "traceEvents", writer.events, "metadata", "tarn_version",
                   PIPELINE_VERSION, "dropped_events", (json_int_t)timeline->dropped);
}

pipeline_status_t pipeline_trace_stop(pipeline_result_t **out, pipeline_error_t *error) {
  if (!out) return error_null_argument(error);
  *out = NULL;
  timeline_t timeline;
  pipeline_status_t status = process_check(error);
  if (status == PIPELINE_OK) status = timeline_stop(&timeline, error);
  if (status != PIPELINE_OK) return status;
  json_t *trace = timeline_json(&timeline);
  memory_free(timeline.events);
  return result_create(trace, out, error);
}
