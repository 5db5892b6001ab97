/* libyaml's own loader keeps duplicate keys, accepts cycles and has no limits, so this reads its
 * events instead. */
#include "pipeline/definition/tree.h"

#include <string.h>
#include <yaml.h>

#include "base/numbers.h"

enum { DEPTH_LIMIT = 32, KEY_LIMIT = 1024, ANCHOR_LIMIT = 1024, SIZE_LIMIT = 500000 };

typedef struct anchor {
  const char *name;
  const tree_t *tree;
} anchor_t;

typedef struct reader {
  const char *path;
  const char *text;
  arena_t *arena;
  yaml_parser_t parser;
  yaml_event_t event;
  anchor_t anchors[ANCHOR_LIMIT];
  size_t anchor_count;
  pipeline_error_t *error;
} reader_t;

void tree_locate_error(const tree_t *tree, pipeline_status_t status, pipeline_error_t *error) {
  error_prepend(error, status, "%s:%zu:%zu", tree->file, tree->line, tree->column);
}

pipeline_status_t tree_locate(const tree_t *tree, pipeline_status_t status,
                              pipeline_error_t *error) {
  if (status != PIPELINE_OK) tree_locate_error(tree, status, error);
  return status;
}

static size_t key_position(const tree_t *map, const char *key) {
  size_t i = 0;
  while (i < map->count && strcmp(map->keys[i]->text, key) != 0) i++;
  return i;
}

const tree_t *tree_get(const tree_t *map, const char *key) {
  if (map->kind != TREE_MAP) return NULL;
  size_t i = key_position(map, key);
  return i < map->count && map->items[i]->kind != TREE_EMPTY ? map->items[i] : NULL;
}

const tree_t *tree_with(arena_t *arena, const tree_t *map, const char *key, const tree_t *value) {
  tree_t *copy = arena_copy(arena, map, sizeof *map);
  tree_t *name = arena_copy(arena, value, sizeof *value);
  const tree_t **entries = arena_zeroed(arena, 2 * (map->count + 1), sizeof(tree_t *));
  if (!copy || !name || !entries) return NULL;
  const size_t position = key_position(map, key);
  name->text = key;
  copy->keys = memcpy(entries, map->keys, map->count * sizeof(tree_t *));
  copy->items = memcpy(entries + map->count + 1, map->items, map->count * sizeof(tree_t *));
  copy->keys[position] = name;
  copy->items[position] = value;
  copy->count += position == map->count;
  return copy;
}

static tree_t tree_at(const reader_t *reader, yaml_mark_t mark) {
  return (tree_t){.file = reader->path,
                  .line = mark.line + 1,
                  .column = mark.column + 1,
                  .text = "",
                  .expanded_size = 1};
}

/* For a fault in the encoding, libyaml gives only an offset. */
static pipeline_status_t report_encoding(const reader_t *reader) {
  const yaml_parser_t *parser = &reader->parser;
  yaml_mark_t mark = {0};
  for (const char *at = reader->text; at < reader->text + parser->problem_offset; at++) {
    mark.line += *at == '\n';
    mark.column = *at == '\n' ? 0 : mark.column + ((*at & 0xc0) != 0x80);
  }
  const tree_t place = tree_at(reader, mark);
  return tree_error(&place, reader->error, "this is not text: %s; save it as UTF-8",
                    parser->problem);
}

static const char *advice_on(const char *problem) {
  static const char *const advice[][2] = {
      {"escape", "; write a path with / and not \\"},
      {"hexdecimal", "; write a path with / and not \\"}, /* So libyaml spells it. */
      {"mapping values", "; check the indentation, and put text that holds ': ' in quotes"},
      {"expected key", "; check the indentation"},
      {"expected ':'", "; put a colon and a space after each key"},
      {"expected ','", "; check the commas and the closing bracket"},
      {"end of stream", "; close the quotes"},
      {"cannot start any token", "; put this text in quotes"},
  };
  for (size_t i = 0; i < COUNT_OF(advice); i++) {
    if (strstr(problem, advice[i][0])) return advice[i][1];
  }
  return "";
}

static pipeline_status_t report_syntax(const reader_t *reader) {
  const yaml_parser_t *parser = &reader->parser;
  const tree_t place = tree_at(reader, parser->problem_mark);
  const int next = parser->buffer.pointer ? *parser->buffer.pointer : 0;
  const char *plain = next == '\t'  ? "it is indented with a tab; use spaces"
                      : next == '`' ? "it has Markdown's backquotes; remove them"
                                    : NULL;
  (void)tree_error(&place, reader->error, "this is not valid YAML: %s",
                   plain ? plain : parser->problem);
  if (plain) return PIPELINE_BAD_CONFIG;
  if (parser->context && parser->context_mark.line != parser->problem_mark.line) {
    error_append(reader->error, " in what starts on line %zu", parser->context_mark.line + 1);
  }
  error_append(reader->error, "%s", advice_on(parser->problem));
  return PIPELINE_BAD_CONFIG;
}

static pipeline_status_t advance(reader_t *reader) {
  yaml_parser_t *parser = &reader->parser;
  yaml_event_delete(&reader->event);
  if (yaml_parser_parse(parser, &reader->event)) return PIPELINE_OK;
  if (parser->error == YAML_MEMORY_ERROR) return error_no_memory(reader->error);
  return parser->error == YAML_READER_ERROR ? report_encoding(reader) : report_syntax(reader);
}

static pipeline_status_t append(reader_t *reader, tree_t *parent, const tree_t *key,
                                const tree_t *item) {
  size_t count = parent->count;
  if (key && count == KEY_LIMIT) {
    return tree_error(key, reader->error, "a map may have at most %d keys", KEY_LIMIT);
  }
  /* The arrays double whenever the count reaches a power of two. */
  if ((count & (count - 1)) == 0) {
    size_t capacity = max_int(2 * count, 1);
    const tree_t **grown = arena_zeroed(reader->arena, 2 * capacity, sizeof(tree_t *));
    if (!grown) return error_no_memory(reader->error);
    for (size_t i = 0; i < count; i++) {
      grown[i] = parent->items[i];
      grown[capacity + i] = parent->keys[i];
    }
    parent->items = grown;
    parent->keys = grown + capacity;
  }
  parent->keys[count] = key;
  parent->items[parent->count++] = item;
  parent->expanded_size += item->expanded_size;
  parent->height = (int)max_int(parent->height, item->height + 1);
  if (parent->expanded_size <= SIZE_LIMIT && parent->height <= DEPTH_LIMIT) return PIPELINE_OK;
  return tree_error(parent, reader->error, "with its aliases, this passes %d values or %d levels",
                    SIZE_LIMIT, DEPTH_LIMIT);
}

/* Keys that the map has already, its own or from an earlier merge, win. */
static pipeline_status_t merge(reader_t *reader, tree_t *map, const tree_t *source) {
  const bool several = source->kind == TREE_LIST;
  for (size_t i = 0; i < (several ? source->count : 1); i++) {
    const tree_t *other = several ? source->items[i] : source;
    if (other->kind != TREE_MAP) {
      return tree_error(other, reader->error, "'<<' can only merge maps");
    }
    map->expanded_size += other->count;
    for (size_t k = 0; k < other->count && map->expanded_size <= SIZE_LIMIT; k++) {
      if (key_position(map, other->keys[k]->text) < map->count) continue;
      pipeline_status_t status = append(reader, map, other->keys[k], other->items[k]);
      if (status != PIPELINE_OK) return status;
    }
  }
  if (map->expanded_size <= SIZE_LIMIT) return PIPELINE_OK;
  return tree_error(map, reader->error, "with its merges, this passes %d values", SIZE_LIMIT);
}

static pipeline_status_t read_tree(reader_t *reader, int depth, const tree_t **out);

static pipeline_status_t read_list(reader_t *reader, int depth, tree_t *list) {
  pipeline_status_t status = advance(reader);
  while (!status && reader->event.type != YAML_SEQUENCE_END_EVENT) {
    const tree_t *item = NULL;
    status = read_tree(reader, depth + 1, &item);
    if (!status) status = append(reader, list, NULL, item);
  }
  return status;
}

static pipeline_status_t read_map(reader_t *reader, int depth, tree_t *map) {
  const tree_t *merged = NULL;
  pipeline_status_t status = advance(reader);
  while (!status && reader->event.type != YAML_MAPPING_END_EVENT) {
    const tree_t *key = NULL;
    const tree_t *item = NULL;
    status = read_tree(reader, depth + 1, &key);
    if (!status) status = read_tree(reader, depth + 1, &item);
    if (status) return status;
    if (key->kind != TREE_SCALAR) return tree_error(key, reader->error, "a key must be a name");
    bool merges = strcmp(key->text, "<<") == 0;
    const size_t earlier = key_position(map, key->text);
    if (merges && merged) {
      return tree_error(key, reader->error, "the key '<<' is given twice; write <<: [*a, *b]");
    }
    if (earlier < map->count) {
      return tree_error(key, reader->error,
                        "the key '%s' is given twice, first on line %zu; remove or rename one",
                        key->text, map->keys[earlier]->line);
    }
    if (merges) merged = item;
    if (!merges) status = append(reader, map, key, item);
  }
  return !status && merged ? merge(reader, map, merged) : status;
}

static pipeline_status_t read_scalar(reader_t *reader, tree_t *scalar) {
  const char *text = (const char *)reader->event.data.scalar.value;
  size_t length = reader->event.data.scalar.length;
  if (strlen(text) != length) return tree_error(scalar, reader->error, "text may not hold a NUL");
  bool plain = reader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
  if (plain && (!length || strcmp(text, "~") == 0 || strcmp(text, "null") == 0)) return PIPELINE_OK;
  scalar->kind = TREE_SCALAR;
  scalar->text = arena_text(reader->arena, text, length);
  return scalar->text ? PIPELINE_OK : error_no_memory(reader->error);
}

/* An anchor is known only once its value has ended, so no alias can make a cycle. */
static pipeline_status_t follow_alias(reader_t *reader, const tree_t *place, const tree_t **out) {
  const char *name = (const char *)reader->event.data.alias.anchor;
  for (size_t i = reader->anchor_count; i > 0; i--) {
    if (strcmp(reader->anchors[i - 1].name, name) != 0) continue;
    *out = reader->anchors[i - 1].tree;
    return advance(reader);
  }
  return tree_error(place, reader->error, "no value before this has the anchor '%s'", name);
}

static const char *anchor_of(const yaml_event_t *event) {
  if (event->type == YAML_SCALAR_EVENT) return (const char *)event->data.scalar.anchor;
  if (event->type == YAML_MAPPING_START_EVENT) {
    return (const char *)event->data.mapping_start.anchor;
  }
  return (const char *)event->data.sequence_start.anchor;
}

/* Reads the value that starts at the current event, and moves past it. */
static pipeline_status_t read_tree(reader_t *reader, int depth, const tree_t **out) {
  const tree_t place = tree_at(reader, reader->event.start_mark);
  const yaml_event_type_t type = reader->event.type;
  if (type == YAML_ALIAS_EVENT) return follow_alias(reader, &place, out);
  if (depth > DEPTH_LIMIT) {
    return tree_error(&place, reader->error, "values may nest %d deep at most", DEPTH_LIMIT);
  }
  const char *given = anchor_of(&reader->event);
  const char *anchor = given ? arena_text(reader->arena, given, strlen(given)) : NULL;
  tree_t *tree = arena_copy(reader->arena, &place, sizeof place);
  if (!tree || (given && !anchor)) return error_no_memory(reader->error);
  tree->has_anchor = anchor != NULL;
  *out = tree;
  pipeline_status_t status;
  if (type == YAML_SCALAR_EVENT) {
    status = read_scalar(reader, tree);
  } else {
    tree->kind = type == YAML_MAPPING_START_EVENT ? TREE_MAP : TREE_LIST;
    status = (tree->kind == TREE_MAP ? read_map : read_list)(reader, depth, tree);
  }
  if (status != PIPELINE_OK) return status;
  if (anchor && reader->anchor_count == ANCHOR_LIMIT) {
    return tree_error(tree, reader->error, "a file may have at most %d anchors", ANCHOR_LIMIT);
  }
  if (anchor) reader->anchors[reader->anchor_count++] = (anchor_t){anchor, tree};
  return advance(reader);
}

/* Empty documents, as a stray "---" makes, do not count. */
static pipeline_status_t read_document(reader_t *reader, const tree_t **out) {
  pipeline_status_t status = advance(reader);
  if (!status) status = advance(reader);
  while (!status && reader->event.type == YAML_DOCUMENT_START_EVENT) {
    const tree_t *document = NULL;
    status = advance(reader);
    if (!status) status = read_tree(reader, 0, &document);
    if (status) return status;
    if (document->kind != TREE_EMPTY && *out) {
      return tree_error(document, reader->error,
                        "a second document starts here, but a file holds one pipeline");
    }
    if (document->kind != TREE_EMPTY) *out = document;
    status = advance(reader);
  }
  if (status || *out) return status;
  return error_set(reader->error, PIPELINE_BAD_CONFIG, "%s: the file is empty", reader->path);
}

pipeline_status_t tree_read(const char *path, const char *text, size_t bytes, arena_t *arena,
                            const tree_t **out, pipeline_error_t *error) {
  *out = NULL;
  reader_t reader = {.path = path, .text = text, .arena = arena, .error = error};
  if (!yaml_parser_initialize(&reader.parser)) return error_no_memory(error);
  yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, bytes);
  pipeline_status_t status = read_document(&reader, out);
  yaml_event_delete(&reader.event);
  yaml_parser_delete(&reader.parser);
  return status;
}
