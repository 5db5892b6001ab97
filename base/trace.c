#include "base/trace.h"

#include <pthread.h>

#ifdef TARN_HAS_CUDA

#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

static const struct {
  const char *name;
  uint32_t color;
} categories[] = {
    [TRACE_LOAD] = {"load", 0xff8d8d8d},
    [TRACE_REQUEST] = {"request", 0xff1f6f8b},
    [TRACE_STEP] = {"step", 0xff5fa8a0},
    [TRACE_MODEL] = {"model", 0xffe0a030},
};

static nvtxDomainHandle_t domain;
static pthread_once_t domain_once = PTHREAD_ONCE_INIT;

static void create_domain(void) {
  domain = nvtxDomainCreateA("tarn");
  for (uint32_t category = TRACE_LOAD; category <= TRACE_MODEL; category++) {
    nvtxDomainNameCategoryA(domain, category, categories[category].name);
  }
}

void trace_begin(trace_category_t category, const char *name) {
  pthread_once(&domain_once, create_domain);
  nvtxEventAttributes_t range = {
      .version = NVTX_VERSION,
      .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
      .category = category,
      .colorType = NVTX_COLOR_ARGB,
      .color = categories[category].color,
      .messageType = NVTX_MESSAGE_TYPE_ASCII,
      .message.ascii = name,
  };
  nvtxDomainRangePushEx(domain, &range);
}

void trace_end(void) {
  nvtxDomainRangePop(domain);
}

#else

void trace_begin(trace_category_t category, const char *name) {
  (void)category;
  (void)name;
}

void trace_end(void) {}

#endif

void trace_name_thread(const char *name) {
  pthread_setname_np(pthread_self(), name);
#ifdef TARN_HAS_CUDA
  pthread_once(&domain_once, create_domain);
  nvtxNameOsThreadA((uint32_t)gettid(), name);
#endif
}
