#include "cli/video/ffmpeg.h"

#include <pthread.h>
#include <string.h>

struct avutil avutil;
struct avcodec avcodec;
struct avformat avformat;
struct swscale swscale;

static _Thread_local complaint_t *listener;

/* Many cameras write notes beside their pictures that FFmpeg calls errors, though no pixel is
 * lost. */
static bool is_harmless(const char *format) {
  static const char *const signs[] = {"SEI", "VUI", "APP fields", "mmco:", "EOI missing", NULL};
  const char *const *sign = signs;
  while (*sign && !strstr(format, *sign)) sign++;
  return *sign != NULL;
}

__attribute__((format(printf, 3, 0))) static void on_log(void *source, int level,
                                                         const char *format, va_list arguments) {
  (void)source;
  if (level > AV_LOG_ERROR || !listener || *listener->text || is_harmless(format)) return;
  char *text = listener->text;
  vsnprintf(text, sizeof listener->text, format, arguments);
  size_t length = strcspn(text, "\n");
  while (length && strchr(". ", text[length - 1])) length--;
  text[length] = '\0';
}

#define LIBRARY(table, NAME)                                                \
  {                                                                         \
    "lib" #table ".so." SYMBOL_TEXT(LIB##NAME##_VERSION_MAJOR),             \
        (const char *const[]){NAME##_FUNCTIONS(SYMBOL_NAME) NULL}, &(table) \
  }

static shared_library_t libraries[] = {LIBRARY(avformat, AVFORMAT), LIBRARY(avcodec, AVCODEC),
                                       LIBRARY(swscale, SWSCALE), LIBRARY(avutil, AVUTIL)};

static void take_log(void) {
  avutil.av_log_set_callback(on_log);
}

pipeline_status_t ffmpeg_open(pipeline_error_t *error) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < sizeof libraries / sizeof *libraries && !status; i++) {
    status = shared_library_open(&libraries[i], error);
  }
  if (status == PIPELINE_OK) pthread_once(&once, take_log);
  return status;
}

void ffmpeg_listen(complaint_t *complaint) {
  listener = complaint;
}

void complaint_add_code(complaint_t *complaint, int code) {
  if (!*complaint->text) avutil.av_strerror(code, complaint->text, sizeof complaint->text);
}
