#include "engine/model/sources.h"

#include "base/memory.h"

pipeline_status_t sources_open(model_sources_t *sources, const char *path, model_source_t **out,
                               pipeline_error_t *error) {
  model_source_t *source = *out = memory_zeroed(1, sizeof *source);
  if (!source) return error_no_memory(error);
  source->users = 1;
  LIST_INSERT_HEAD(sources, source, link);
  return model_files_open(&source->files, path, error);
}

model_source_t *sources_adopt(model_sources_t *sources, model_source_t *source) {
  model_source_t *known;
  LIST_FOREACH(known, sources, link) {
    if (!model_files_are_same(&known->files, &source->files)) continue;
    known->users++;
    source_release(source);
    return known;
  }
  model_files_unmap(&source->files);
  LIST_REMOVE(source, link);
  LIST_INSERT_HEAD(sources, source, link);
  return source;
}

void source_release(model_source_t *source) {
  if (!source || --source->users) return;
  LIST_REMOVE(source, link);
  model_files_close(&source->files);
  memory_free(source);
}
