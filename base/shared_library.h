/* Libraries that are opened at first use, so that one binary starts on any machine. */
#ifndef TARN_BASE_SHARED_LIBRARY_H
#define TARN_BASE_SHARED_LIBRARY_H

#include "base/error.h"

#define SYMBOL_TEXT_(name) #name
/* A function's name as a string. `name` is expanded first, because a library's header may define it
 * as a versioned name, such as cuMemGetInfo_v2. */
#define SYMBOL_TEXT(name) SYMBOL_TEXT_(name)

/* Apply both macros to one list of functions: SYMBOL_POINTER declares the members of a
 * shared_library_t's `table`, and SYMBOL_NAME gives the matching `names`. */
#define SYMBOL_POINTER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
#define SYMBOL_NAME(name) SYMBOL_TEXT(name),

typedef struct shared_library {
  const char *file;
  const char *const *names; /* Ends with NULL. */
  void *table;              /* One function pointer for each name. */
  void *handle;             /* Set once the table is filled. The library is never closed. */
} shared_library_t;

/* Fills the table unless that has been done. Fails with PIPELINE_UNSUPPORTED, or with
 * PIPELINE_OUT_OF_MEMORY if the process can open no more files. */
pipeline_status_t shared_library_open(shared_library_t *library, pipeline_error_t *error);

#endif
