/* Prints docs/operators.md from the engine's table. */
#include <stdio.h>

#include "engine/operators/table.h"

static const char introduction[] =
    "# Operators\n\n"
    "<!-- Made by: bazel run //tests:operator_table > docs/operators.md -->\n\n"
    "Each runs on both devices, in opsets 7 and later. A model with anything else is refused at "
    "load,\n"
    "with all of it in one message. See [models](models.md) for precision, shapes and sizes.\n\n"
    "Floats are float32 and float16; integers are int64, int32 and uint8. The types are those of "
    "the\n"
    "first input. Parameters are inputs, counted from 1, whose values decide the plan.\n\n"
    "| operator | types | parameters | limits |\n|---|---|---|---|\n";

static const char *types_text(unsigned types) {
  if (types == TYPES_ANY) return "any";
  if (types == TYPES_NUMBER) return "floats, integers";
  if (types == TYPES_BOOL) return "bool";
  return types == TYPES_FLOAT ? "floats" : "floats, uint8";
}

int main(void) {
  fputs(introduction, stdout);
  for (const op_t *op = standard_ops; op->type; op++) {
    printf("| %s | %s |", op->type, types_text(op->types));
    for (size_t input = 0, listed = 0; input < OP_INPUT_SLOTS; input++) {
      if (op_marks(op->known_inputs, input)) printf("%s %zu", listed++ ? "," : "", input + 1);
    }
    printf(" |%s%s |\n", op->limits ? " " : "", op->limits ? op->limits : "");
  }
  return 0;
}
