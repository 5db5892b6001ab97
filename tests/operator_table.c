/* Prints docs/operators.md from the engine's table. */
#include <stdio.h>

#include "engine/operators/table.h"

static const char introduction[] =
    "# Operators\n\n"
    "<!-- Made by: bazel run //tests:operator_table > docs/operators.md -->\n\n"
    "Each runs on both devices, in opsets 6 and later. A model with anything else is refused at "
    "load,\n"
    "with all of it in one message. See [models](models.md) for precision, shapes and sizes.\n\n"
    "Floats are float32, float16 and float64. Bytes are int8 and uint8, and integers are those, "
    "int16,\n"
    "uint16, int32 and int64. The types are those of the first input. Parameters are inputs, "
    "counted\n"
    "from 1, whose values decide the plan.\n";

static const char *types_text(unsigned types) {
  if (types == TYPES_ANY) return "any";
  if (types == TYPES_NUMBER) return "floats, integers";
  if (types == TYPES_INTEGER) return "integers";
  if (types == TYPES_BYTE) return "bytes";
  if (types == TYPES_BOOL) return "bool";
  return types == TYPES_FLOAT ? "floats" : "floats, bytes";
}

static void print_table(const char *heading, const op_t *ops, const char *prefix) {
  printf("\n## %s\n\n| operator | types | parameters | limits |\n|---|---|---|---|\n", heading);
  for (const op_t *op = ops; op->type; op++) {
    printf("| %s | %s |", op->type + strlen(prefix), types_text(op->types));
    for (size_t input = 0, listed = 0; input < OP_INPUT_SLOTS; input++) {
      if (op_marks(op->known_inputs, input)) printf("%s %zu", listed++ ? "," : "", input + 1);
    }
    printf(" |%s%s |\n", op->limits ? " " : "", op->limits ? op->limits : "");
  }
}

int main(void) {
  fputs(introduction, stdout);
  print_table("The standard domain", standard_ops, "");
  print_table("ONNX Runtime's domain, com.microsoft", runtime_ops, RUNTIME);
  return 0;
}
