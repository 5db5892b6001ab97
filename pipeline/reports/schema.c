/* A JSON Schema of the YAML, from the tables that the loader checks it with. It takes whatever the
 * loader does, such as quoted numbers, and leaves to the loader what needs the rest of the graph.
 */
#include <ctype.h>

#include "pipeline/api/arguments.h"
#include "pipeline/api/result.h"
#include "pipeline/steps/model/model.h"
#include "pipeline/steps/table.h"

#define NUMBER_PATTERN " *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)? *"

/* ---- Values. An empty one stands for one that is left out. ----------------------------------- */

static json_t *shared(const char *name) {
  return json_pack("{ss+}", "$ref", "#/definitions/", name);
}

static json_t *either(json_t *first, json_t *second) {
  return json_pack("{s[oo]}", "anyOf", first, second);
}

static json_t *one_or_list_of(const char *name) {
  return either(shared(name), json_pack("{ssso}", "type", "array", "items", shared(name)));
}

/* Editors offer the `enum`. The pattern lets its words through in any case. */
static json_t *choice(const char *const *words) {
  json_t *listed = json_array();
  char pattern[1024] = "^(";
  char *end = pattern + strlen(pattern);
  for (; *words && end + 4 * strlen(*words) + 4 < pattern + sizeof pattern; words++) {
    json_push(&listed, json_string(*words));
    for (const char *at = *words; *at; at++) {
      end = mempcpy(end, (char[]){'[', *at, (char)toupper(*at), ']'}, 4);
    }
    end = stpcpy(end, words[1] ? "|" : ")$");
  }
  return either(json_pack("{so}", "enum", listed),
                json_pack("{s[ss]ss}", "type", "string", "null", "pattern", pattern));
}

static json_t *number(const param_t *param) {
  const bool whole = param->kind == PARAM_INTEGER;
  return json_pack("{s[sss]sssoso}", "type", whole ? "integer" : "number", "string", "null",
                   "pattern", "^" NUMBER_PATTERN "$", "minimum",
                   whole ? json_integer((json_int_t)param->low) : json_real(param->low), "maximum",
                   whole ? json_integer((json_int_t)param->high) : json_real(param->high));
}

static json_t *list_of(json_t *items, int least, int most) {
  return json_pack("{sssosisi}", "type", "array", "items", items, "minItems", least, "maxItems",
                   most);
}

/* The schema of a PARAM_TREE setting. A table does not give its form, but each key means the same
 * wherever it is. */
static json_t *tree(const char *key) {
  static const char *const forms[][2] = {
      {"across", "name"},       {"alphabet", "classes"},
      {"batching", "batching"}, {"classes", "names"},
      {"fields", "fields"},     {"file", "name"},
      {"gallery", "name"},      {"ids", "name"},
      {"labels", "classes"},    {"metadata", "name"},
      {"from", "name"},         {"keep_empty", "names"},
      {"path", "names"},        {"reading_order", "order"},
      {"regions", "name"},      {"text", "name"},
      {"shape", "shape"},       {"where", "condition"},
  };
  for (size_t i = 0; i < COUNT_OF(forms); i++) {
    if (strcmp(key, forms[i][0]) == 0) return shared(forms[i][1]);
  }
  return json_object();
}

static json_t *setting(const param_t *param) {
  switch (param->kind) {
    case PARAM_INTEGER:
    case PARAM_NUMBER:
      return number(param);
    case PARAM_TRIPLE:
      return either(number(param), list_of(number(param), 3, 3));
    case PARAM_NUMBERS:
      return either(number(param),
                    list_of(either(number(param), list_of(number(param), 1, NUMBERS_LIMIT)), 1,
                            NUMBERS_LIMIT));
    case PARAM_FLAG:
      return shared("flag");
    case PARAM_CHOICE:
      return choice(param->choices);
    case PARAM_SIZE:
      return json_pack("{s[sss]ss}", "type", "number", "string", "null", "pattern",
                       "^" NUMBER_PATTERN "([KkMmGgTt][Ii]?)?[Bb]?$");
    case PARAM_TEXT:
      return shared("name");
    default:
      return tree(param->name);
  }
}

/* ---- Maps ------------------------------------------------------------------------------------ */

static json_t *closed_map(json_t *properties, json_t *required) {
  return json_pack("{sssososb}", "type", "object", "properties", properties, "required", required,
                   "additionalProperties", false);
}

/* Takes over `others`, which are further properties, or stand in for the table's. */
static json_t *map_by(const param_t *table, json_t *others) {
  json_t *required = json_array();
  for (const param_t *param = table; param->name; param++) {
    if (!json_object_get(others, param->name)) json_put(&others, param->name, setting(param));
    if (param->required) json_push(&required, json_text(param->name));
  }
  return closed_map(others, required);
}

static json_t *map_of(json_t *values) {
  return json_pack("{s[ss]so}", "type", "object", "null", "additionalProperties", values);
}

static json_t *named_map_of(json_t *values) {
  json_t *map = map_of(values);
  json_put(&map, "propertyNames", json_pack("{ss}", "pattern", "^[^.]+$"));
  return map;
}

/* A schema for `map` or else `otherwise`. Unlike `either`, it lets an editor point at the fault
 * within the map. */
static json_t *map_or(json_t *map, json_t *otherwise) {
  return json_pack("{s{ss}soso}", "if", "type", "object", "then", map, "else", otherwise);
}

/* The `type` says which keys an input has. */
static json_t *input_map(void) {
  json_t *is_image = json_pack("{s[s]s{s{ssss}}}", "required", "type", "properties", "type", "type",
                               "string", "pattern", "^[iI][mM][aA][gG][eE]$");
  return json_pack("{sososo}", "if", is_image, "then", map_by(image_input_params, json_object()),
                   "else", map_by(tensor_input_params, json_object()));
}

/* ---- Steps ----------------------------------------------------------------------------------- */

static json_t *from_of(const step_type_t *type) {
  if (type == &model_step) return map_or(map_of(shared("name")), shared("name"));
  if (type->reading == READS_HEADS) return shared("names");
  const size_t count = step_port_count(type->inputs);
  json_t *ports = json_object();
  json_t *required = json_array();
  for (size_t i = 0; i < count; i++) {
    json_put(&ports, type->inputs[i].name, shared("name"));
    if (type->reading == READS_PORTS && !type->inputs[i].optional) {
      json_push(&required, json_text(type->inputs[i].name));
    }
  }
  const bool needs_names = json_array_size(required) > 1;
  json_t *map = closed_map(ports, required);
  return needs_names ? map : map_or(map, shared("name"));
}

static json_t *step_of(const step_type_t *type) {
  const bool is_model = type == &model_step;
  json_t *test = is_model ? json_pack("{s[s]}", "required", "model")
                          : json_pack("{s[s]s{s{so}}}", "required", "op", "properties", "op",
                                      "const", json_text(type->name));
  json_t *common = json_pack("{sosososo}", is_model ? "model" : "op", shared("name"), "from",
                             from_of(type), "when", shared("condition"), "else", shared("name"));
  if (is_model) {
    json_put(&common, "outputs", map_of(shared("name")));
    json_put(&common, "feedback",
             map_of(map_or(map_by(feedback_params, json_object()), shared("name"))));
  }
  if (!step_has_setting(type, "per_track")) json_put(&common, "per_track", shared("per_track"));
  return json_pack("{soso}", "if", test, "then", map_by(type->params, common));
}

static json_t *any_step(void) {
  json_t *ops = json_array();
  json_t *rules = json_pack("[o]", step_of(&model_step));
  const step_type_t *type;
  for (size_t i = 0; (type = step_type_at(i)); i++) {
    json_push(&ops, json_text(type->name));
    json_push(&rules, step_of(type));
  }
  return json_pack("{sss{s{so}}s[s]s[{s[s]}{s[s]}]so}", "type", "object", "properties", "op",
                   "enum", ops, "required", "from", "oneOf", "required", "op", "required", "model",
                   "allOf", rules);
}

/* ---- The whole ------------------------------------------------------------------------------- */

static json_t *definitions(void) {
  json_t *all = json_object();
  json_put(&all, "name", json_pack("{s[ssss]}", "type", "string", "number", "boolean", "null"));
  json_put(&all, "names", one_or_list_of("name"));
  json_put(&all, "flag", either(json_pack("{ss}", "type", "boolean"), choice(flag_words)));
  json_put(&all, "batching", map_or(map_by(batching_params, json_object()), shared("flag")));
  json_put(&all, "per_track",
           map_or(map_by(per_track_params, json_object()), choice((const char *[]){"once", NULL})));
  json_put(&all, "shape", list_of(shared("name"), 0, MAX_RANK));
  json_put(&all, "classes", map_or(map_by(word_source_params, json_object()), shared("names")));
  json_put(&all, "condition",
           map_of(map_or(map_by(bounds_params, json_object()), shared("names"))));
  json_put(&all, "order", map_or(map_by(reading_order_params, json_object()), shared("name")));
  json_put(&all, "fields", map_of(map_or(map_by(record_params, json_object()), shared("name"))));
  return all;
}

static json_t *whole_config(void) {
  json_t *sections = json_pack("{s{s[io]}}", "version", "enum", FORMAT_VERSION,
                               json_sprintf("%d", FORMAT_VERSION));
  json_put(&sections, "inputs",
           named_map_of(map_or(input_map(), choice((const char *[]){"image", "boxes", NULL}))));
  json_put(&sections, "models",
           named_map_of(map_or(map_by(model_params, json_object()), shared("names"))));
  json_put(&sections, "steps", named_map_of(any_step()));
  json_put(&sections, "sequences",
           map_or(map_by(sequence_params, json_object()), json_pack("{ss}", "type", "null")));
  json_put(&sections, "outputs", shared("fields"));
  json_t *schema = map_by(section_params, sections);
  json_put(&schema, "patternProperties", json_pack("{s{}}", "^" ANCHOR_SECTION));
  json_put(&schema, "$schema", json_string("http://json-schema.org/draft-07/schema#"));
  json_put(&schema, "title", json_string("A Tarn pipeline"));
  json_put(&schema, "definitions", definitions());
  return schema;
}

pipeline_status_t pipeline_config_schema(pipeline_result_t **out, pipeline_error_t *error) {
  if (!out) return error_null_argument(error);
  return result_create(whole_config(), out, error);
}
