/* The recipes in which a model's ports become the config's own inputs or outputs. */
#include <ctype.h>
#include <string.h>

#include "cli/init/draft.h"

static bool is_plain_name(const char *name) {
  /* The config's own names, and what YAML takes for nothing. */
  static const char *const taken[] = {"heads", "pooled", "embedding", "null", NULL};
  const char *at = name;
  while (isalnum((unsigned char)*at) || *at == '_') at++;
  const char *const *other = taken;
  while (*other && strcasecmp(*other, name) != 0) other++;
  return !*at && !*other && isalpha((unsigned char)*name) && at - name < 64;
}

static bool is_reserved_output(const char *name) {
  return strcmp(name, "error") == 0 || strncmp(name, "input", strlen("input")) == 0;
}

/* The config's name for a port: its own if that will do, and otherwise its position, in a form that
 * no plain name has. */
static short_text_t name_for(const model_t *model, const port_t *ports, size_t index) {
  const bool is_output = ports == model->outputs;
  const char *name = ports[index].name;
  bool will_do = is_plain_name(name) && !(is_output && is_reserved_output(name));
  for (size_t i = 0; i < index && will_do; i++) will_do = strcmp(ports[i].name, name) != 0;
  short_text_t chosen;
  if (will_do) {
    snprintf(chosen.text, sizeof chosen.text, "%s", name);
  } else {
    snprintf(chosen.text, sizeof chosen.text, "%s-%zu", is_output ? "output" : "input", index + 1);
  }
  return chosen;
}

static void say_input(const draft_t *draft, size_t index) {
  const model_t *model = draft->model;
  port_t port = model->inputs[index];
  if (port.rank < 0) {
    guess(draft, "the model does not say how many axes this has.");
    port = (port_t){port.name,
                    port.type,
                    is_float(&port) || is_named(&port, "ids") || is_named(&port, "mask") ? 2 : 0,
                    {FREE, FREE}};
  }
  if (port.rank && port.dims[0] == FREE && draft->first_axis != FREE) {
    guess(draft, "the first size, which is free, though the model does not run with 1.");
    port.dims[0] = draft->first_axis;
  }
  say(draft, "  %s: {type: %s, shape: [", name_for(model, model->inputs, index).text, port.type);
  for (int axis = 0; axis < port.rank; axis++) {
    if (axis) say(draft, ", ");
    if (port.dims[axis] == FREE) say(draft, "any");
    if (port.dims[axis] != FREE) say(draft, "%ld", port.dims[axis]);
  }
  say(draft, "]}\n");
}

/* Writes all of a config up to the step `heads`. */
static void say_tensor_model(const draft_t *draft, const char *kind) {
  const model_t *model = draft->model;
  say_heading(draft, kind);
  for (size_t i = 0; i < model->input_count; i++) say_input(draft, i);
  say_models(draft);
  if (model->input_count == 1) {
    say(draft, "  heads: {model: network, from: %s}\n", name_for(model, model->inputs, 0).text);
    return;
  }
  say(draft, "  heads: {model: network, from: {");
  for (size_t i = 0; i < model->input_count; i++) {
    say(draft, "%s\n    ", i ? "," : "");
    say_key(draft, model->inputs[i].name);
    say(draft, "%s", name_for(model, model->inputs, i).text);
  }
  say(draft, "}}\n");
}

static void say_all_outputs(const draft_t *draft) {
  const model_t *model = draft->model;
  say(draft, "\noutputs:\n");
  for (size_t i = 0; i < model->output_count; i++) {
    say(draft, "  %s: ", name_for(model, model->outputs, i).text);
    say_output(draft, &model->outputs[i]);
    say(draft, "\n");
  }
}

bool write_tensors(const draft_t *draft) {
  say_tensor_model(draft, "a function of tensors");
  say_all_outputs(draft);
  return true;
}

bool write_image_tensors(const draft_t *draft) {
  say_image_model(draft, "a function of an image", &(preparation_t){"PyTorch's models"});
  say_all_outputs(draft);
  return true;
}

bool write_sentence_embedding(const draft_t *draft) {
  const model_t *model = draft->model;
  const port_t *tokens = model->outputs;
  size_t mask = model->input_count;
  for (size_t i = 0; i < model->input_count; i++) {
    if (model->inputs[i].rank != 2) return false;
    if (is_named(&model->inputs[i], "mask")) mask = i;
  }
  for (size_t i = 0; i < model->output_count; i++) {
    if (is_named(&model->outputs[i], "logit") || is_named(&model->outputs[i], "sentence")) {
      return false;
    }
  }
  if (mask == model->input_count || is_float(model->inputs) || tokens->rank != 3 ||
      !is_float(tokens)) {
    return false;
  }
  say_tensor_model(draft, "an embedder of sentences");
  guess(
      draft,
      "a sentence is the mean of its tokens. Some models, such as BGE, use the first token alone.");
  say(draft, "  pooled: {op: masked_mean, from: {tensor: ");
  say_output(draft, tokens);
  say(draft, ", mask: %s}}\n", name_for(model, model->inputs, mask).text);
  say(draft, "  embedding: {op: l2_normalize, from: pooled}\n\noutputs:\n  embedding: embedding\n");
  return true;
}
