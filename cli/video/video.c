#include "cli/video/video.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "cli/video/decoder.h"

/* The default limit is twice 8K. It is lower than an image's, since a codec holds many frames. */
enum { FRAMES_AHEAD = 3, DEFAULT_MAX_PIXELS = 1 << 26 };

struct video {
  const char *path;
  container_t container;
  video_options_t options;
  pthread_t thread;
  atomic_bool is_closing;

  pthread_mutex_t lock; /* Guards what follows. */
  pthread_cond_t changed;
  frame_t *ring[FRAMES_AHEAD];
  size_t made;
  size_t taken;
  bool has_ended;
  pipeline_status_t status; /* This and `error` may be read once it has ended. */
  pipeline_error_t error;
};

/* Takes over `frame`. */
static void offer(video_t *video, frame_t *frame) {
  pthread_mutex_lock(&video->lock);
  while (video->made - video->taken == FRAMES_AHEAD && !video->is_closing) {
    pthread_cond_wait(&video->changed, &video->lock);
  }
  if (video->is_closing) {
    frame_free(frame);
  } else {
    video->ring[video->made++ % FRAMES_AHEAD] = frame;
  }
  pthread_cond_broadcast(&video->changed);
  pthread_mutex_unlock(&video->lock);
}

/* Decodes up to the next frame that `every` chooses. False if there is none. */
static bool decode_chosen(video_t *video, decoder_t *decoder, frame_t *frame) {
  const size_t every = video->options.every;
  while (!video->is_closing && decoder_next(decoder, frame->planes)) {
    frame->number = decoder->count - 1;
    frame->seconds = decoder->seconds;
    frame->expected_count = (decoder_expected_count(decoder) + every - 1) / every;
    if (frame->number % every == 0) return true;
  }
  return false;
}

static pipeline_status_t read_frames(video_t *video, decoder_t *decoder, converter_t *converter,
                                     pipeline_error_t *error) {
  for (;;) {
    frame_t *frame = calloc(1, sizeof *frame);
    if (frame) frame->planes = avutil.av_frame_alloc();
    pipeline_status_t status = frame && frame->planes ? PIPELINE_OK : error_no_memory(error);
    const bool has_frame = !status && decode_chosen(video, decoder, frame);
    if (has_frame) status = frame_convert(frame, converter, error);
    if (status || !has_frame) {
      frame_free(frame);
      return status ? status : decoder_verdict(decoder, error);
    }
    offer(video, frame);
  }
}

static void *read_video(void *context) {
  video_t *video = context;
  const video_options_t *options = &video->options;
  const int64_t max_pixels = options->max_pixels ? options->max_pixels : DEFAULT_MAX_PIXELS;
  pthread_setname_np(pthread_self(), "tarn video");
  decoder_t decoder;
  video->status = decoder_open(&decoder, video->path, video->container, max_pixels, &video->error);
  if (video->status == PIPELINE_OK) {
    converter_t converter = {decoder_display_matrix(&decoder), options->wants_rgb};
    video->status = read_frames(video, &decoder, &converter, &video->error);
    converter_clear(&converter);
  }
  decoder_close(&decoder);
  pthread_mutex_lock(&video->lock);
  video->has_ended = true;
  pthread_cond_broadcast(&video->changed);
  pthread_mutex_unlock(&video->lock);
  return NULL;
}

video_t *video_start(const char *path, container_t container, const video_options_t *options) {
  video_t *video = malloc(sizeof *video);
  if (!video) return NULL;
  *video = (video_t){path, container, *options, .lock = PTHREAD_MUTEX_INITIALIZER,
                     .changed = PTHREAD_COND_INITIALIZER};
  if (pthread_create(&video->thread, NULL, read_video, video) == 0) return video;
  free(video);
  return NULL;
}

pipeline_status_t video_take(video_t *video, frame_t **out, pipeline_error_t *error) {
  pthread_mutex_lock(&video->lock);
  while (video->taken == video->made && !video->has_ended) {
    pthread_cond_wait(&video->changed, &video->lock);
  }
  *out = video->taken < video->made ? video->ring[video->taken++ % FRAMES_AHEAD] : NULL;
  pthread_cond_broadcast(&video->changed);
  pthread_mutex_unlock(&video->lock);
  if (*out) return PIPELINE_OK;
  if (video->status != PIPELINE_OK) *error = video->error;
  return video->status;
}

void video_close(video_t *video) {
  if (!video) return;
  pthread_mutex_lock(&video->lock);
  video->is_closing = true;
  pthread_cond_broadcast(&video->changed);
  pthread_mutex_unlock(&video->lock);
  pthread_join(video->thread, NULL);
  while (video->taken < video->made) frame_free(video->ring[video->taken++ % FRAMES_AHEAD]);
  free(video);
}
