/* What the command line says. It is set before any thread starts, and then only read. */
#ifndef TARN_SERVER_COMMON_SETTINGS_H
#define TARN_SERVER_COMMON_SETTINGS_H

#include "server/common/basics.h"

enum { MOST_REPEATS = 32 };

/* The values of an option that may be given several times, ending with NULL. */
typedef struct repeated {
  const char *at[MOST_REPEATS + 1];
} repeated_t;

typedef struct settings {
  const char *repository;
  const char *address;
  uint64_t port;
  uint64_t grpc_port;
  const char *device;
  uint64_t budget; /* 0 for the library's default, as is `host_budget`. */
  uint64_t host_budget;
  const char *model_folder;
  const char *precision;
  repeated_t plugins;
  bool allow_control;
  bool allow_pdf;
  const char *token_file;
  repeated_t origins;
  uint64_t max_body;
  uint64_t max_memory;
  uint64_t connections;
  uint64_t streams;
  uint64_t queue;
  uint64_t timeout; /* In seconds. */
  uint64_t poll;    /* In microseconds. */
  bool verbose;
} settings_t;

extern settings_t settings;

/* Fills `settings`. Exits after --help, and after saying what is wrong. */
void settings_read(int count, char **arguments);

#endif
