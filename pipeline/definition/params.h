/* Reads a YAML map into a struct, by a table of its keys. The one table checks a config, checks a
 * request's overrides and gives the JSON Schema, so the three agree. */
#ifndef TARN_PIPELINE_DEFINITION_PARAMS_H
#define TARN_PIPELINE_DEFINITION_PARAMS_H

#include "pipeline/definition/tree.h"

typedef enum param_kind {
  PARAM_INTEGER, /* int, from `low` to `high` */
  PARAM_NUMBER,  /* double, from `low` to `high` */
  PARAM_TRIPLE,  /* double[3]: one number for all channels, or one for each */
  PARAM_NUMBERS, /* numbers_t: one number, a list, or a list of lists */
  PARAM_FLAG,    /* bool */
  PARAM_CHOICE,  /* int: a position in `choices` */
  PARAM_SIZE,    /* uint64_t bytes */
  PARAM_TEXT,    /* const char * */
  PARAM_TREE,    /* const tree_t *, for the caller to read */
} param_kind_t;

typedef struct param {
  const char *name; /* NULL ends a table. */
  param_kind_t kind;
  size_t offset;
  double low;
  double high;
  const char *const *choices;
  bool required;
  bool fixed; /* Whether requests are forbidden to override it. */
} param_t;

enum { NUMBERS_LIMIT = 256 };

typedef struct numbers {
  size_t count;
  double at[NUMBERS_LIMIT];
  uint8_t entry[NUMBERS_LIMIT]; /* The position in the outer list of each number. */
} numbers_t;

/* Starts a table's row, for the member of `type` that has the parameter's name. */
#define PARAM(type, member, param_kind) .name = #member, param_kind, offsetof(type, member)

/* Checks the map's keys, and reads its values into the struct `out`, whose other members are left
 * as they were. A key that is neither in the table nor among `other_keys`, which ends with NULL and
 * may be NULL, is an error. `subject` names the map in messages. */
pipeline_status_t params_read(const tree_t *map, const char *subject, const param_t *table,
                              const char *const *other_keys, void *out, pipeline_error_t *error);
/* Fails, suggesting a near name, unless `key` is in the table or among `other_keys`. */
pipeline_status_t params_check_key(const tree_t *key, const char *subject, const param_t *table,
                                   const char *const *other_keys, pipeline_error_t *error);
/* The first half of params_read: fails unless `map` is a map whose keys are all known. */
pipeline_status_t params_check_keys(const tree_t *map, const char *subject, const param_t *table,
                                    const char *const *other_keys, pipeline_error_t *error);
/* The second half of params_read: reads the table's values, and ignores other keys. */
pipeline_status_t params_read_values(const tree_t *map, const char *subject, const param_t *table,
                                     void *out, pipeline_error_t *error);

/* The words that a flag accepts, for false and true alternately, ending with NULL. */
extern const char *const flag_words[];

pipeline_status_t expect_map(const tree_t *tree, const char *subject, pipeline_error_t *error);

/* Builds the advice for a mistaken name. Set `wrong` and zero the rest, pass every valid name to
 * suggestion_offer, and then call suggestion_append. */
typedef struct suggestion {
  const char *wrong;
  const char *nearest;
  size_t distance;
  char all[400];
  bool cut_short;
} suggestion_t;

void suggestion_offer(suggestion_t *suggestion, const char *name);
/* Appends the nearest name to the error's message, or the list of names if none is close. Returns
 * PIPELINE_BAD_CONFIG, and leaves the error's own status alone. */
pipeline_status_t suggestion_append(const suggestion_t *suggestion, pipeline_error_t *error);

#endif
