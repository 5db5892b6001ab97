/* Small text files that people write: configs, labels and the token. */
#ifndef TARN_SERVER_COMMON_TEXT_FILE_H
#define TARN_SERVER_COMMON_TEXT_FILE_H

#include "server/common/failure.h"

/* Reads a regular file of UTF-8, of at most 16 MiB, without its byte-order mark. The caller frees
 * the text. NULL on failure, whose message names the file. */
char *text_file_read(const char *path, failure_t *failure);

#endif
