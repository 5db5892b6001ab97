/* Labels and alphabets. */
#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/text.h"
#include "pipeline/config/loader.h"

typedef enum words_kind { WORDS_LABELS, WORDS_ALPHABET } words_kind_t;

typedef struct word_source {
  const tree_t *file;
  const tree_t *metadata;
} word_source_t;

/* Drops blanks around a word. A line of nothing else keeps one: an alphabet may list the space. */
static const char *trimmed(arena_t *arena, const char *line, size_t length) {
  size_t lead = strspn(line, " \t");
  if (lead >= length) return arena_text(arena, line, 1);
  while (line[length - 1] == ' ' || line[length - 1] == '\t') length--;
  return arena_text(arena, line + lead, length - lead);
}

static pipeline_status_t check_utf8(const char *text, size_t bytes, pipeline_error_t *error) {
  const size_t span = text_utf8_span(text);
  if (span == bytes) return PIPELINE_OK;
  size_t line = 1;
  for (size_t i = 0; i < span; i++) line += text[i] == '\n';
  return error_set(error, PIPELINE_BAD_CONFIG, "line %zu is not UTF-8; save the file as UTF-8",
                   line);
}

/* One word to a line. Its position is its class, so an empty line before the end is ambiguous,
 * except as an alphabet's first, where it is the blank. */
static pipeline_status_t split_lines(const char *text, size_t bytes, words_kind_t kind,
                                     arena_t *arena, words_t *out, pipeline_error_t *error) {
  pipeline_status_t status = check_utf8(text, bytes, error);
  if (status != PIPELINE_OK) return status;
  text = text_after_mark(text);
  size_t most = 2;
  for (const char *at = text; *at; at++) most += *at == '\n' || *at == '\r';
  *out = (words_t){arena_zeroed(arena, most, sizeof(char *)), 0};
  if (!out->at) return error_no_memory(error);
  while (text[strspn(text, "\r\n")]) {
    size_t length = strcspn(text, "\r\n");
    if (!length && (out->count || kind != WORDS_ALPHABET)) {
      return error_set(error, PIPELINE_BAD_CONFIG,
                       "line %zu is empty, but each line stands for one entry", out->count + 1);
    }
    out->at[out->count] = length ? trimmed(arena, text, length) : "";
    if (!out->at[out->count++]) return error_no_memory(error);
    text += length;
    text += *text == '\r';
    text += *text == '\n';
  }
  return PIPELINE_OK;
}

static pipeline_status_t locate(loader_t *loader, pipeline_status_t status, const tree_t *place,
                                const char *name) {
  if (status == PIPELINE_OK) return status;
  error_prepend(loader->error, status, "%s", name);
  tree_locate_error(place, status, loader->error);
  return status;
}

static pipeline_status_t read_lines(const char *path, words_kind_t kind, arena_t *arena,
                                    words_t *out, pipeline_error_t *error) {
  file_content_t file;
  pipeline_status_t status = file_read(path, 16 * MIB, PIPELINE_BAD_CONFIG, &file, error);
  if (status == PIPELINE_OK) status = split_lines(file.data, file.bytes, kind, arena, out, error);
  memory_free(file.data);
  return status;
}

/* `given` may be NULL; otherwise it stands in for the path in `tree`. */
static pipeline_status_t words_from_file(loader_t *loader, const tree_t *tree, const char *given,
                                         words_kind_t kind, words_t *out) {
  const char *path = NULL;
  pipeline_status_t status =
      given ? loader_find_given_file(loader, given, tree, PIPELINE_BAD_CONFIG, &path)
            : loader_find_file(loader, tree, PIPELINE_BAD_CONFIG, &path);
  return status ? status
                : locate(loader, read_lines(path, kind, loader->arena, out, loader->error), tree,
                         path);
}

static pipeline_status_t words_from_list(loader_t *loader, const tree_t *list, words_t *out) {
  *out = (words_t){arena_zeroed(loader->arena, list->count + 1, sizeof(char *)), list->count};
  if (!out->at) return error_no_memory(loader->error);
  for (size_t i = 0; i < list->count; i++) {
    if (list->items[i]->kind != TREE_SCALAR) {
      return tree_error(list->items[i], loader->error,
                        "each entry must be text; put this one in quotes");
    }
    out->at[i] = list->items[i]->text;
  }
  return PIPELINE_OK;
}

/* Ultralytics writes {0: 'person', 1: 'bicycle'}, which is YAML too. */
static pipeline_status_t words_from_numbered(loader_t *loader, const char *text, words_t *out) {
  const tree_t *map = NULL;
  pipeline_status_t status =
      tree_read("its text", text, strlen(text), loader->arena, &map, loader->error);
  for (size_t i = 0; !status && i < map->count; i++) {
    double number = 0;
    if (parse_number(map->keys[i]->text, &number) && number == (double)i) continue;
    status = tree_error(map->keys[i], loader->error, "class %zu should come here", i);
  }
  return status ? status : words_from_list(loader, map, out);
}

static pipeline_status_t words_from_metadata(loader_t *loader, const tree_t *key,
                                             const slot_t *source, words_kind_t kind,
                                             words_t *out) {
  const model_t *model = slot_model(source);
  if (!model) {
    return tree_error(key, loader->error, "'%s' is not a model's output, so it has no metadata",
                      source->owner);
  }
  const char *text = graph_metadata(model->graph, key->text);
  if (!text) {
    return tree_error(key, loader->error,
                      "model '%s' has no metadata '%s'; give the list as {file: PATH}", model->name,
                      key->text);
  }
  pipeline_status_t status =
      strncmp(text, "{0: ", 4) == 0
          ? words_from_numbered(loader, text, out)
          : split_lines(text, strlen(text), kind, loader->arena, out, loader->error);
  return locate(loader, status, key, "the model's metadata");
}

static pipeline_status_t copy_words(loader_t *loader, const words_t *from, words_t *out) {
  *out = (words_t){arena_zeroed(loader->arena, from->count + 1, sizeof(char *)), from->count};
  for (size_t i = 0; out->at && i < from->count; i++) {
    out->at[i] = arena_text(loader->arena, from->at[i], strlen(from->at[i]));
    if (!out->at[i]) out->at = NULL;
  }
  return out->at ? PIPELINE_OK : error_no_memory(loader->error);
}

const param_t word_source_params[] = {
    {PARAM(word_source_t, file, PARAM_TREE)},
    {PARAM(word_source_t, metadata, PARAM_TREE)},
    {0},
};

static pipeline_status_t words_from_config(loader_t *loader, const tree_t *tree,
                                           const slot_t *source, words_kind_t kind, words_t *out) {
  if (tree->kind == TREE_LIST) return words_from_list(loader, tree, out);
  if (tree->kind == TREE_SCALAR) return words_from_file(loader, tree, NULL, kind, out);
  word_source_t given = {0};
  pipeline_status_t status =
      params_read(tree, "a list of classes", word_source_params, NULL, &given, loader->error);
  if (status != PIPELINE_OK) return status;
  if (!given.file == !given.metadata) {
    return tree_error(tree, loader->error, "give either 'file' or 'metadata'");
  }
  return given.file ? words_from_file(loader, given.file, NULL, kind, out)
                    : words_from_metadata(loader, given.metadata, source, kind, out);
}

static pipeline_status_t load_list(loader_t *loader, step_t *step, const tree_t *tree,
                                   words_kind_t kind) {
  const definition_source_t *source = loader->source;
  if (source_is_swap(source) && !loader_swaps_model(loader, slot_model(step->inputs[0]))) {
    return copy_words(loader, &definition_step(source->previous, step->name)->words, &step->words);
  }
  if (source->swap.classes_path) {
    return words_from_file(loader, tree, source->swap.classes_path, kind, &step->words);
  }
  return words_from_config(loader, tree, step->inputs[0], kind, &step->words);
}

pipeline_status_t load_words(loader_t *loader, step_t *step, const tree_t *tree) {
  return load_list(loader, step, tree, WORDS_ALPHABET);
}

/* A line of blanks is an entry only in an alphabet. */
static void drop_last_blanks(words_t *words) {
  for (; words->count; words->at[--words->count] = NULL) {
    const char *last = words->at[words->count - 1];
    if (!*last || last[strspn(last, " \t")]) break;
  }
}

pipeline_status_t load_labels(loader_t *loader, step_t *step, const tree_t *tree) {
  pipeline_status_t status = load_list(loader, step, tree, WORDS_LABELS);
  if (status == PIPELINE_OK) drop_last_blanks(&step->words);
  return status;
}

pipeline_status_t labels_from_file(const char *path, arena_t *arena, words_t *out,
                                   pipeline_error_t *error) {
  pipeline_status_t status = read_lines(path, WORDS_LABELS, arena, out, error);
  if (status == PIPELINE_OK) drop_last_blanks(out);
  return status;
}
