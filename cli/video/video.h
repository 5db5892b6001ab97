/* A video file that is being read. A thread of its own decodes it, and keeps a few frames ahead of
 * the requests. */
#ifndef TARN_CLI_VIDEO_VIDEO_H
#define TARN_CLI_VIDEO_VIDEO_H

#include "cli/video/containers.h"
#include "cli/video/frame.h"

typedef struct video video_t;

typedef struct video_options {
  size_t every;       /* Gives the frames whose numbers are multiples of this. */
  int64_t max_pixels; /* Of a frame; 0 for the default. */
  bool wants_rgb;     /* Each frame gets its `rgb`. */
} video_options_t;

/* Starts to read the file, and borrows `path` until the caller closes the video. NULL if there is
 * no memory or thread for it. Any other failure is reported by video_take. */
video_t *video_start(const char *path, container_t container, const video_options_t *options);
/* Waits for the next frame, which the caller frees. After the last, `*out` is NULL, and the status
 * says whether the whole file could be read. */
pipeline_status_t video_take(video_t *video, frame_t **out, pipeline_error_t *error);
/* Frames that were taken stay valid. */
void video_close(video_t *video);

#endif
