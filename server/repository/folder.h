/* One folder of the repository, as it was when it was read: the versions that it serves, or why it
 * serves none. */
#ifndef TARN_SERVER_REPOSITORY_FOLDER_H
#define TARN_SERVER_REPOSITORY_FOLDER_H

#include "server/repository/served.h"

typedef struct folder {
  char name[NAME_MAX + 1];
  failure_t failure; /* If it has one, there are no versions. */
  bool is_unloaded;  /* By a client's request, so that only another loads it again. */
  model_config_t config;
  served_t *versions; /* The highest first. */
  size_t version_count;
  size_t users; /* Guarded by the repository's lock. */
} folder_t;

/* Opens the repository's folder called `name`. `previous` is what it replaces, or NULL. It gives
 * NULL only when out of memory. */
folder_t *folder_open(const char *name, const folder_t *previous);
/* A folder that a client has unloaded, or NULL when out of memory. */
folder_t *folder_unloaded(const char *name);
/* Accepts NULL. */
void folder_close(folder_t *folder);

/* That version, or for 0 the highest. NULL if there is none, or if `folder` is NULL. */
const served_t *folder_version(const folder_t *folder, int64_t version);

#endif
