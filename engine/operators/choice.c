/* Attributes that name one of several choices. */
#include "engine/operators/operators.h"

int node_choice(const node_t *node, const char *name, const char *const *choices) {
  int choice = 0;
  while (choices[choice] && !node_text_is(node, name, choices[0], choices[choice])) choice++;
  return choice;
}

pipeline_status_t check_choice(graph_t *graph, node_t *node, const char *name,
                               const char *const *choices, pipeline_error_t *error) {
  if (choices[node_choice(node, name, choices)]) return PIPELINE_OK;
  const char *type = node->type;
  /* Without an operator the node is not folded, so nothing goes on to use the unknown choice. */
  node->op = NULL;
  return graph_refuse(graph, error, "%s with %s '%s'", type, name, node_text(node, name, ""));
}
