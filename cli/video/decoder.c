#include "cli/video/decoder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { IO_BUFFER_BYTES = 1 << 16, USUAL_RATE = 25 };

/* ---- The file -------------------------------------------------------------------------------- */

static int read_bytes(void *context, uint8_t *to, int bytes) {
  const decoder_t *decoder = context;
  const ssize_t count = read(decoder->file, to, bytes);
  return count > 0 ? (int)count : count ? AVERROR(errno) : AVERROR_EOF;
}

static int64_t seek(void *context, int64_t offset, int whence) {
  const decoder_t *decoder = context;
  struct stat facts;
  const int64_t answer = !(whence & AVSEEK_SIZE)
                             ? lseek(decoder->file, offset, whence & ~AVSEEK_FORCE)
                         : fstat(decoder->file, &facts) ? -1
                                                        : facts.st_size;
  return answer < 0 ? AVERROR(errno) : answer;
}

/* A container may name other files or URLs, as a QuickTime reference movie does. */
static int refuse_to_open(AVFormatContext *format, AVIOContext **io, const char *url, int flags,
                          AVDictionary **options) {
  (void)format, (void)io, (void)url, (void)flags, (void)options;
  return AVERROR(EPERM);
}

/* This and the other steps of opening return FFmpeg's codes, which are negative on failure. */
static int open_container(decoder_t *decoder) {
  const AVInputFormat *demuxer = avformat.av_find_input_format(decoder->container.demuxer);
  if (!demuxer) return AVERROR_DEMUXER_NOT_FOUND;
  uint8_t *buffer = avutil.av_malloc(IO_BUFFER_BYTES);
  if (!buffer) return AVERROR(ENOMEM);
  decoder->io =
      avformat.avio_alloc_context(buffer, IO_BUFFER_BYTES, false, decoder, read_bytes, NULL, seek);
  if (!decoder->io) avutil.av_free(buffer);
  decoder->format = decoder->io ? avformat.avformat_alloc_context() : NULL;
  if (!decoder->format) return AVERROR(ENOMEM);
  decoder->format->pb = decoder->io;
  decoder->format->io_open = refuse_to_open;
  /* The cast is for FFmpeg 4. */
  return avformat.avformat_open_input(&decoder->format, "", (AVInputFormat *)demuxer, NULL);
}

/* ---- Opening --------------------------------------------------------------------------------- */

/* FFmpeg counts a frame's padding against its limit, so it gets a looser one. */
static int64_t padded(int64_t max_pixels) {
  return 2 * max_pixels + (1 << 16);
}

/* This may decode the first frames of every stream. What it logs is dropped, since the same packets
 * are decoded again, and the sound's faults do not matter. */
static int study_streams(decoder_t *decoder, int64_t max_pixels) {
  const size_t count = decoder->format->nb_streams;
  AVDictionary **options = calloc(count + 1, sizeof(AVDictionary *));
  int code = options ? 0 : AVERROR(ENOMEM);
  for (size_t i = 0; i < count && code >= 0; i++) {
    code = avutil.av_dict_set_int(&options[i], "max_pixels", padded(max_pixels), 0);
  }
  ffmpeg_listen(NULL);
  if (code >= 0) code = avformat.avformat_find_stream_info(decoder->format, options);
  ffmpeg_listen(&decoder->damage);
  for (size_t i = 0; options && i < count; i++) avutil.av_dict_free(&options[i]);
  free(options);
  return code;
}

/* An album's cover is not a video. */
static AVStream *choose_stream(AVFormatContext *format) {
  const int best = avformat.av_find_best_stream(format, AVMEDIA_TYPE_VIDEO, -1, -1, NULL, 0);
  if (best < 0 || format->streams[best]->disposition & AV_DISPOSITION_ATTACHED_PIC) return NULL;
  for (int i = 0; i < (int)format->nb_streams; i++) {
    if (i != best) format->streams[i]->discard = AVDISCARD_ALL;
  }
  return format->streams[best];
}

static int open_codec(decoder_t *decoder, const AVCodec *codec, int64_t max_pixels) {
  const AVRational rate = avformat.av_guess_frame_rate(decoder->format, decoder->stream, NULL);
  decoder->frame_seconds = 1 / (rate.num > 0 && rate.den > 0 ? av_q2d(rate) : USUAL_RATE);
  decoder->packet = avcodec.av_packet_alloc();
  decoder->codec = avcodec.avcodec_alloc_context3(codec);
  if (!decoder->packet || !decoder->codec) return AVERROR(ENOMEM);
  const int code = avcodec.avcodec_parameters_to_context(decoder->codec, decoder->stream->codecpar);
  decoder->codec->pkt_timebase = decoder->stream->time_base;
  decoder->codec->max_pixels = padded(max_pixels);
  decoder->codec->thread_count = 1;
  return code < 0 ? code : avcodec.avcodec_open2(decoder->codec, codec, NULL);
}

static pipeline_status_t cannot_open(decoder_t *decoder, int code, pipeline_error_t *error) {
  if (code == AVERROR(ENOMEM)) return error_no_memory(error);
  complaint_add_code(&decoder->damage, code);
  return error_set(error, PIPELINE_BAD_INPUT,
                   "the video is cut short or damaged, and no frame can be read: %s",
                   decoder->damage.text);
}

pipeline_status_t decoder_open(decoder_t *decoder, const char *path, container_t container,
                               int64_t max_pixels, pipeline_error_t *error) {
  *decoder = (decoder_t){open(path, O_RDONLY | O_CLOEXEC), container};
  if (decoder->file < 0) return error_set(error, PIPELINE_BAD_INPUT, "cannot read the file: %m");
  const pipeline_status_t status = ffmpeg_open(error);
  if (status != PIPELINE_OK) {
    return error_prefix(error, status, "to read video, install FFmpeg's " FFMPEG_PACKAGES);
  }
  ffmpeg_listen(&decoder->damage);
  int code = open_container(decoder);
  if (code >= 0) code = study_streams(decoder, max_pixels);
  if (code < 0) return cannot_open(decoder, code, error);
  decoder->stream = choose_stream(decoder->format);
  if (!decoder->stream) return error_set(error, PIPELINE_BAD_INPUT, "the file holds no video");
  const AVCodecParameters *stated = decoder->stream->codecpar;
  if ((int64_t)stated->width * stated->height > max_pixels) {
    return error_set(error, PIPELINE_BAD_INPUT,
                     "the video is %dx%d, which is over the limit of %lld pixels; see --max-pixels",
                     stated->width, stated->height, (long long)max_pixels);
  }
  const AVCodec *codec = avcodec.avcodec_find_decoder(stated->codec_id);
  if (!codec) {
    return error_set(error, PIPELINE_UNSUPPORTED,
                     "this FFmpeg cannot decode the video's codec (%s)",
                     avcodec.avcodec_get_name(stated->codec_id));
  }
  code = open_codec(decoder, codec, max_pixels);
  return code < 0 ? cannot_open(decoder, code, error) : PIPELINE_OK;
}

void decoder_close(decoder_t *decoder) {
  ffmpeg_listen(NULL);
  if (decoder->io) {
    avcodec.av_packet_free(&decoder->packet);
    avcodec.avcodec_free_context(&decoder->codec);
    avformat.avformat_close_input(&decoder->format);
    avutil.av_free(decoder->io->buffer);
    avformat.avio_context_free(&decoder->io);
  }
  if (decoder->file >= 0) close(decoder->file);
}

size_t decoder_expected_count(const decoder_t *decoder) {
  if (decoder->stream->nb_frames > 0) return decoder->stream->nb_frames;
  const double count = (double)decoder->format->duration / AV_TIME_BASE / decoder->frame_seconds;
  return count > 0 && count < INT32_MAX ? (size_t)count : 0;
}

const int32_t *decoder_display_matrix(const decoder_t *decoder) {
#if HAS_CODED_SIDE_DATA
  const AVCodecParameters *stated = decoder->stream->codecpar;
  const AVPacketSideData *found = avformat.av_packet_side_data_get(
      stated->coded_side_data, stated->nb_coded_side_data, AV_PKT_DATA_DISPLAYMATRIX);
  return found ? (const int32_t *)found->data : NULL;
#else
  return (const int32_t *)avformat.av_stream_get_side_data(decoder->stream,
                                                           AV_PKT_DATA_DISPLAYMATRIX, NULL);
#endif
}

/* ---- Frames ---------------------------------------------------------------------------------- */

static void note_damage(decoder_t *decoder, const char *what) {
  complaint_t *damage = &decoder->damage;
  if (!*damage->text) snprintf(damage->text, sizeof damage->text, "%s", what);
}

/* Gives the codec one packet, or else tells it that there are no more. */
static void feed_codec(decoder_t *decoder) {
  AVPacket *packet = decoder->packet;
  int code = avformat.av_read_frame(decoder->format, packet);
  if (code == AVERROR(EAGAIN)) return; /* The demuxer has passed over bytes that made no sense. */
  if (code < 0) {
    if (code != AVERROR_EOF) complaint_add_code(&decoder->damage, code);
    if (decoder->io->error) complaint_add_code(&decoder->damage, decoder->io->error);
    if (decoder->container.lacks_end) note_damage(decoder, "the file ends early");
    decoder->is_draining = true;
    avcodec.avcodec_send_packet(decoder->codec, NULL);
    return;
  }
  if (packet->stream_index == decoder->stream->index && packet->size) {
    const bool is_partial = packet->flags & AV_PKT_FLAG_CORRUPT;
    if (is_partial) note_damage(decoder, "part of a frame is missing");
    /* Not every codec notices that its last frame has been cut. */
    const bool is_cut = is_partial && decoder->io->eof_reached;
    code = is_cut ? 0 : avcodec.avcodec_send_packet(decoder->codec, packet);
    if (code < 0) complaint_add_code(&decoder->damage, code);
  }
  avcodec.av_packet_unref(packet);
}

static void count_frame(decoder_t *decoder, const AVFrame *frame) {
  const int64_t stamp = frame->best_effort_timestamp;
  const double expected = decoder->count ? decoder->seconds + decoder->frame_seconds : 0;
  const double stated = (double)stamp * av_q2d(decoder->stream->time_base);
  /* Time goes back where recordings have been joined. The later one then follows the earlier. */
  if (stamp != AV_NOPTS_VALUE &&
      (!decoder->has_origin || stated - decoder->origin < decoder->seconds)) {
    decoder->origin = stated - expected;
    decoder->has_origin = true;
  }
  decoder->seconds = stamp == AV_NOPTS_VALUE ? expected : stated - decoder->origin;
  decoder->count++;
}

bool decoder_next(decoder_t *decoder, AVFrame *frame) {
  enum { MOST_HELD_FRAMES = 64 };
  if (decoder->container.lacks_start) note_damage(decoder, "the file's start is missing");
  /* A codec that is draining may fail once for each frame that it holds, but not for ever. */
  for (int failures = 0; failures < MOST_HELD_FRAMES;) {
    if (!*decoder->damage.text) decoder->count_before_damage = decoder->count;
    const int code = avcodec.avcodec_receive_frame(decoder->codec, frame);
    if (code == AVERROR_EOF) break;
    if (code >= 0) {
      count_frame(decoder, frame);
      if (!frame->decode_error_flags && !(frame->flags & AV_FRAME_FLAG_CORRUPT)) return true;
      note_damage(decoder, "part of a frame is missing");
      continue;
    }
    if (code != AVERROR(EAGAIN)) complaint_add_code(&decoder->damage, code);
    if (decoder->is_draining) {
      failures++;
    } else {
      feed_codec(decoder);
    }
  }
  return false;
}

pipeline_status_t decoder_verdict(const decoder_t *decoder, pipeline_error_t *error) {
  const char *damage = decoder->damage.text;
  if (!decoder->count) {
    return error_set(error, PIPELINE_BAD_INPUT, "the video has no frame that can be read%s%s",
                     *damage ? ": " : "", damage);
  }
  if (!*damage) return PIPELINE_OK;
  return error_set(error, PIPELINE_BAD_INPUT,
                   "the video is cut short or damaged, at frame %zu or later: %s",
                   decoder->count_before_damage, damage);
}
