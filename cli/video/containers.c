#include "cli/video/containers.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { HEAD_BYTES = 1024, TS_PACKET = 188, TS_SYNC = 0x47, TS_TIMECODE = 4 };

typedef struct head {
  uint8_t bytes[HEAD_BYTES]; /* Zeros past the file's end. */
  uint64_t file_bytes;
} head_t;

/* Whether one of `codes`, which have four bytes each and bars between them, lies at `offset`. */
static bool has_code(const head_t *head, size_t offset, const char *codes) {
  while (*codes && memcmp(head->bytes + offset, codes, 4) != 0) codes += codes[4] ? 5 : 4;
  return *codes;
}

/* HEIC and AVIF are images in the same kind of file. */
static bool is_mp4(const head_t *head) {
  return has_code(head, 4, "ftyp|moov|mdat|free|skip|wide") &&
         !has_code(head, 8, "heic|heix|heim|heis|hevc|hevx|mif1|msf1|avif|avis");
}

/* A transport stream is packets that each start with the same byte, and a recording may begin in
 * the middle of one. Camcorders put `gap` bytes of time before each. */
static container_t transport_stream(const head_t *head, size_t gap) {
  const size_t packet = TS_PACKET + gap;
  for (size_t first = 0; first < packet; first++) {
    size_t at = first;
    while (at < HEAD_BYTES && head->bytes[at] == TS_SYNC) at += packet;
    if (at < HEAD_BYTES) continue;
    return (container_t){"mpegts", (head->file_bytes + gap - first) % packet != 0, first != gap};
  }
  return (container_t){0};
}

/* A bare stream opens with a start code, and then a delimiter, a note or a set of parameters. */
static const char *bare_stream(const head_t *head) {
  const uint8_t *code = head->bytes + (head->bytes[0] == 0 && head->bytes[2] == 0);
  if (memcmp(code, "\0\0\1", 3) != 0) return NULL;
  if ((code[3] == 0x40 || code[3] == 0x46 || code[3] == 0x4e) && code[4] == 1) return "hevc";
  const int type = code[3] & 0x9f;
  return type == 6 || type == 7 || type == 9 ? "h264" : NULL;
}

static container_t recognise(const head_t *head) {
  const uint8_t *bytes = head->bytes;
  if (is_mp4(head)) return (container_t){"mov"};
  if (has_code(head, 0, "\x1a\x45\xdf\xa3")) return (container_t){"matroska"};
  if (has_code(head, 0, "FLV\1")) return (container_t){"flv"};
  if (memcmp(bytes, "\0\0\1\xba", 4) == 0) return (container_t){"mpeg"};
  if (has_code(head, 0, "RIFF") && has_code(head, 8, "AVI ")) {
    const uint32_t length = bytes[4] | bytes[5] << 8 | bytes[6] << 16 | (uint32_t)bytes[7] << 24;
    /* An AVI that was written to a pipe states no length. */
    return (container_t){"avi", length != UINT32_MAX && length > head->file_bytes};
  }
  for (size_t gap = 0; gap <= TS_TIMECODE; gap += TS_TIMECODE) {
    const container_t stream = transport_stream(head, gap);
    if (stream.demuxer) return stream;
  }
  return (container_t){bare_stream(head)};
}

container_t container_of_bytes(const void *data, size_t bytes) {
  head_t head = {.file_bytes = bytes};
  if (bytes) memcpy(head.bytes, data, bytes < HEAD_BYTES ? bytes : HEAD_BYTES);
  return recognise(&head);
}

container_t container_of_file(const char *path) {
  struct stat facts;
  FILE *file = stat(path, &facts) == 0 && S_ISREG(facts.st_mode) ? fopen(path, "rb") : NULL;
  if (!file) return (container_t){0};
  head_t head = {.file_bytes = facts.st_size};
  const bool has_bytes = fread(head.bytes, 1, HEAD_BYTES, file) > 0;
  fclose(file);
  return has_bytes ? recognise(&head) : (container_t){0};
}
