/* The kinds of video file that are read. Tarn tells them by their first bytes, and FFmpeg is never
 * asked to guess, so it cannot take a file for a playlist or for a list of other files. */
#ifndef TARN_CLI_VIDEO_CONTAINERS_H
#define TARN_CLI_VIDEO_CONTAINERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VIDEO_EXTENSIONS "mp4|m4v|mov|3gp|mkv|webm|avi|ts|mts|m2ts|mpg|mpeg|flv|h264|h265|hevc"
#define VIDEO_CONTAINERS "MP4, MOV, Matroska, WebM, AVI, MPEG-TS, MPEG-PS, FLV, H.264 or H.265"

typedef struct container {
  const char *demuxer; /* FFmpeg's name for it; NULL if the file is none of these. */
  /* These are for the containers in which FFmpeg may not notice a cut. */
  bool lacks_end;
  bool lacks_start;
} container_t;

/* Tells the container of a file that is wholly in memory. */
container_t container_of_bytes(const void *data, size_t bytes);
/* Tells the container of a regular file. One that cannot be read has none. */
container_t container_of_file(const char *path);

#endif
