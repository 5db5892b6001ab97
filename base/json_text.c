#include "base/json_text.h"

#include <string.h>

#include "base/memory.h"

typedef struct growing_text {
  char *at;
  size_t length;
  size_t capacity;
  bool lacks_a_piece;
} growing_text_t;

static int add_piece(const char *piece, size_t bytes, void *context) {
  growing_text_t *text = context;
  if (!memory_reserve(&text->at, &text->capacity, text->length + bytes + 1, 1)) {
    text->lacks_a_piece = true;
    return -1;
  }
  memcpy(text->at + text->length, piece, bytes);
  text->length += bytes;
  text->at[text->length] = '\0';
  return 0;
}

char *json_text_of(const json_t *tree, size_t flags) {
  growing_text_t text = {0};
  if (json_dump_callback(tree, add_piece, &text, flags) == 0 && !text.lacks_a_piece) return text.at;
  memory_free(text.at);
  return NULL;
}
