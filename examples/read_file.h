#ifndef TARN_EXAMPLES_READ_FILE_H
#define TARN_EXAMPLES_READ_FILE_H

#include <stdio.h>
#include <stdlib.h>

/* The caller frees it. On failure it prints why, and returns NULL. */
static inline void *read_file(const char *path, size_t *bytes) {
  FILE *file = fopen(path, "rb");
  long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
  void *data = size >= 0 && fseek(file, 0, SEEK_SET) == 0 ? malloc((size_t)size + 1) : NULL;
  if (data) *bytes = fread(data, 1, (size_t)size, file);
  if (!data) perror(path);
  if (file) fclose(file);
  return data;
}

#endif
