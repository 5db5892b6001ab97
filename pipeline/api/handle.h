#ifndef TARN_PIPELINE_API_HANDLE_H
#define TARN_PIPELINE_API_HANDLE_H

#include "pipeline/definition.h"

struct pipeline {
  atomic_size_t references;
  definition_t *definition;
};

#endif
