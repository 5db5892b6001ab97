/* An NVTX tool, to name in NVTX_INJECTION64_PATH. It appends a line for each call to the file
 * $NVTX_RECORD: "CALL THREAD ID COLOUR PAYLOAD CATEGORY NAME", where a lacking payload is -1. */
#ifdef TARN_HAS_CUDA

#define NVTX_NO_IMPL
#include <cuda.h>
#include <fcntl.h>
#include <nvtx3/nvToolsExt.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#if CUDA_VERSION >= 13000
#include <nvtx3/nvToolsExtCounters.h>
#endif

static int record;
static atomic_ullong last_id;

static void write_line(const char *call, uint64_t id, uint32_t color, long long payload,
                       uint32_t category, const char *name) {
  dprintf(record, "%s %d %llu %u %lld %u %s\n", call, gettid(), (unsigned long long)id, color,
          payload, category, name);
}

static void write_event(const char *call, uint64_t id, const nvtxEventAttributes_t *event) {
  const bool has_payload = event->payloadType == NVTX_PAYLOAD_TYPE_UNSIGNED_INT64;
  write_line(call, id, event->colorType == NVTX_COLOR_ARGB ? event->color : 0,
             has_payload ? (long long)event->payload.ullValue : -1, event->category,
             event->message.ascii);
}

/* Only the domain "tarn" has a handle, and no other's calls are recorded. */
static nvtxDomainHandle_t create_domain(const char *name) {
  return strcmp(name, "tarn") == 0 ? (nvtxDomainHandle_t)&record : NULL;
}

static void name_category(nvtxDomainHandle_t domain, uint32_t category, const char *name) {
  if (domain) write_line("category", 0, 0, -1, category, name);
}

static int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event) {
  if (domain) write_event("push", 0, event);
  return 0;
}

static int pop(nvtxDomainHandle_t domain) {
  if (domain) write_line("pop", 0, 0, -1, 0, "");
  return 0;
}

static nvtxRangeId_t start(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event) {
  const nvtxRangeId_t id = ++last_id;
  if (domain) write_event("start", id, event);
  return id;
}

static void end(nvtxDomainHandle_t domain, nvtxRangeId_t id) {
  if (domain) write_line("end", id, 0, -1, 0, "");
}

static void mark(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event) {
  if (domain) write_event("mark", 0, event);
}

static void name_thread(uint32_t thread, const char *name) {
  write_line("thread", thread, 0, -1, 0, name);
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table);
int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
  const char *path = getenv("NVTX_RECORD");
  if (path && !record) record = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  NvtxFunctionTable table = NULL;
  unsigned size = 0;
  if (record <= 0 || !callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size)) {
    return 0;
  }
  *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create_domain;
  *table[NVTX_CBID_CORE2_DomainNameCategoryA] = (NvtxFunctionPointer)name_category;
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
  *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
  *table[NVTX_CBID_CORE2_DomainRangeStartEx] = (NvtxFunctionPointer)start;
  *table[NVTX_CBID_CORE2_DomainRangeEnd] = (NvtxFunctionPointer)end;
  *table[NVTX_CBID_CORE2_DomainMarkEx] = (NvtxFunctionPointer)mark;
  if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size)) return 0;
  *table[NVTX_CBID_CORE_NameOsThreadA] = (NvtxFunctionPointer)name_thread;
  return 1;
}

#ifdef NVTX_COUNTER_ID_NONE

/* It refuses the pool's edges, as a tool without counters would refuse them all. */
static uint64_t register_counter(nvtxDomainHandle_t domain, const nvtxCounterAttr_t *counter) {
  if (!domain || strstr(counter->name, "pool edges")) return NVTX_COUNTER_ID_NONE;
  const uint64_t id = NVTX_COUNTER_ID_DYNAMIC_START + ++last_id;
  write_line("counter", id, 0, -1, 0, counter->name);
  return id;
}

static void sample(nvtxDomainHandle_t domain, uint64_t id, int64_t value) {
  if (domain) write_line("sample", id, 0, value, 0, "");
}

int InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t *module);
int InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t *module) {
  if (module->moduleId != NVTX_EXT_COUNTERS_MODULEID) return 1;
  intptr_t *slots = module->segments->functionSlots;
  slots[NVTX3EXT_CBID_nvtxCounterRegister] = (intptr_t)register_counter;
  slots[NVTX3EXT_CBID_nvtxCounterSampleInt64] = (intptr_t)sample;
  return 1;
}

#endif
#endif
