/* How an expansion ends. */
#include "engine/operators/expansions/expansions.h"

void write_output(writer_t *writer, const node_t *node, size_t index, value_t *value) {
  if (index >= node->output_count || !node->outputs[index]) return;
  write_ports(writer, "Identity", &value, 1, &node->outputs[index], 1);
}

value_t *write_refusal(writer_t *writer, const node_t *node, const char *feature) {
  if (writer->status) return NULL;
  writer->status = graph_refuse(writer->graph, writer->error, "%s with %s", node->type, feature);
  return NULL;
}
