#include "pipeline/definition/text_lines.h"

const char *const direction_names[] = {"ltr", "rtl", NULL};

text_line_t text_line_of(const cell_t *outline, const cell_t *text, size_t item) {
  text_line_t line = {.item = item, .text = text && text->kind == KIND_TEXT ? text->text : NULL};
  if (outline && outline->kind == KIND_IMAGE) line.quad = image_view_corners(&outline->image);
  if (outline && outline->kind == KIND_QUAD) line.quad = outline->quad;
  return line;
}
