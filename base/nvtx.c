#include "base/nvtx.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/timeline.h"

/* ---- Names that have been seen --------------------------------------------------------------- */

enum { NAME_LIMIT = 512 };

typedef struct names {
  pthread_mutex_t lock;
  size_t count;
  struct {
    char text[TIMELINE_NAME_BYTES];
    uint64_t value;
  } at[NAME_LIMIT];
} names_t;

/* What `assign` gave when the name was first seen, or 0 for a name past the limit. */
static uint64_t value_of(names_t *names, const char *name,
                         uint64_t (*assign)(const char *name, size_t position)) {
  pthread_mutex_lock(&names->lock);
  size_t i = 0;
  while (i < names->count && strncmp(names->at[i].text, name, TIMELINE_NAME_BYTES - 1) != 0) i++;
  if (i == names->count && i < NAME_LIMIT) {
    snprintf(names->at[i].text, TIMELINE_NAME_BYTES, "%s", name);
    names->at[names->count++].value = assign(name, i);
  }
  const uint64_t value = i < NAME_LIMIT ? names->at[i].value : 0;
  pthread_mutex_unlock(&names->lock);
  return value;
}

/* ---- Colours --------------------------------------------------------------------------------- */

uint32_t nvtx_category_color(trace_category_t category) {
  static const uint32_t colors[TRACE_CATEGORY_END] = {
      [TRACE_LOAD] = 0xff8d8d8d, [TRACE_REQUEST] = 0xff1f6f8b, [TRACE_STEP] = 0xff5fa8a0,
      [TRACE_WAIT] = 0xffd9d9d9, [TRACE_DEVICE] = 0xff3d5a45,
  };
  return colors[category];
}

static uint64_t next_color(const char *model, size_t position) {
  static const uint32_t palette[] = {0xffe0a030, 0xff9b6bd6, 0xff6db33f, 0xffe0605a,
                                     0xff4c8fe8, 0xffe07ab8, 0xffa8763e, 0xffd6d040,
                                     0xff45c8e0, 0xff2e8b57, 0xffb03060, 0xffffb59a};
  (void)model;
  return palette[position % COUNT_OF(palette)];
}

uint32_t nvtx_model_color(const char *model) {
  static names_t models = {PTHREAD_MUTEX_INITIALIZER};
  return (uint32_t)value_of(&models, model, next_color);
}

#ifdef TARN_HAS_CUDA

#include <cuda.h>
#include <nvtx3/nvToolsExt.h>
/* By version, since on a machine with two toolkits __has_include could find the newer one's. */
#if CUDA_VERSION >= 13000
#include <nvtx3/nvToolsExtCounters.h>
#endif

static nvtxDomainHandle_t domain;

bool nvtx_attach(void) {
  domain = nvtxDomainCreateA("tarn");
  for (uint32_t category = TRACE_LOAD; category < TRACE_CATEGORY_END; category++) {
    nvtxDomainNameCategoryA(domain, category, trace_category_names[category]);
  }
  return domain != NULL;
}

static nvtxEventAttributes_t attributes_of(const nvtx_range_t *range) {
  return (nvtxEventAttributes_t){
      .version = NVTX_VERSION,
      .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
      .category = range->category,
      .colorType = range->color ? NVTX_COLOR_ARGB : NVTX_COLOR_UNKNOWN,
      .color = range->color,
      .payloadType = range->request ? NVTX_PAYLOAD_TYPE_UNSIGNED_INT64 : NVTX_PAYLOAD_UNKNOWN,
      .payload.ullValue = range->request,
      .messageType = NVTX_MESSAGE_TYPE_ASCII,
      .message.ascii = range->name,
  };
}

void nvtx_push(const nvtx_range_t *range) {
  const nvtxEventAttributes_t attributes = attributes_of(range);
  nvtxDomainRangePushEx(domain, &attributes);
}

void nvtx_pop(void) {
  nvtxDomainRangePop(domain);
}

uint64_t nvtx_start(const nvtx_range_t *range) {
  const nvtxEventAttributes_t attributes = attributes_of(range);
  return nvtxDomainRangeStartEx(domain, &attributes);
}

void nvtx_end(uint64_t range) {
  nvtxDomainRangeEnd(domain, range);
}

#ifdef NVTX_COUNTER_ID_NONE
static uint64_t register_counter(const char *name, size_t position) {
  const nvtxCounterAttr_t counter = {.structSize = sizeof counter,
                                     .schemaId = NVTX_PAYLOAD_ENTRY_TYPE_INT64,
                                     .name = name,
                                     .description = "Bytes"};
  (void)position;
  return nvtxCounterRegister(domain, &counter);
}
#endif

void nvtx_sample_bytes(const char *counter, uint64_t bytes) {
#ifdef NVTX_COUNTER_ID_NONE
  static names_t counters = {PTHREAD_MUTEX_INITIALIZER};
  const uint64_t id = value_of(&counters, counter, register_counter);
  if (id != NVTX_COUNTER_ID_NONE) {
    nvtxCounterSampleInt64(domain, id, (int64_t)bytes);
    return;
  }
#endif
  nvtxEventAttributes_t mark = attributes_of(&(nvtx_range_t){.name = counter});
  mark.payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64;
  mark.payload.ullValue = bytes;
  nvtxDomainMarkEx(domain, &mark);
}

void nvtx_name_thread(const char *name) {
  nvtxNameOsThreadA((uint32_t)gettid(), name);
}

#else

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */
bool nvtx_attach(void) {
  return false;
}

void nvtx_push(const nvtx_range_t *range) {}
void nvtx_pop(void) {}

uint64_t nvtx_start(const nvtx_range_t *range) {
  return 0;
}

void nvtx_end(uint64_t range) {}
void nvtx_sample_bytes(const char *counter, uint64_t bytes) {}
void nvtx_name_thread(const char *name) {}
/* NOLINTEND(misc-unused-parameters) */

#endif
