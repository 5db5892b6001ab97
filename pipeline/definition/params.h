/* Reading a YAML map into a struct, by a table. */
#ifndef TARN_PIPELINE_DEFINITION_PARAMS_H
#define TARN_PIPELINE_DEFINITION_PARAMS_H

#include "pipeline/definition/tree.h"

typedef enum param_kind {
  PARAM_INTEGER, /* int, from `low` to `high` */
  PARAM_NUMBER,  /* double, likewise */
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
  bool fixed; /* A request may not override it. */
} param_t;

enum { NUMBERS_LIMIT = 256 };

typedef struct numbers {
  size_t count;
  double at[NUMBERS_LIMIT];
  uint8_t entry[NUMBERS_LIMIT]; /* The position in the outer list of each number. */
} numbers_t;

/* Starts a table's row, for the member of `type` that has the parameter's name. */
#define PARAM(type, member, param_kind) .name = #member, param_kind, offsetof(type, member)

/* What the map omits keeps its value in `out`. A key that is neither in the table nor among
 * `other_keys`, which ends with NULL and may be NULL, is an error. `subject` names the map in
 * messages. */
pipeline_status_t params_read(const tree_t *map, const char *subject, const param_t *table,
                              const char *const *other_keys, void *out, pipeline_error_t *error);
/* Its parts. */
pipeline_status_t params_check_key(const tree_t *key, const char *subject, const param_t *table,
                                   const char *const *other_keys, pipeline_error_t *error);
pipeline_status_t params_check_keys(const tree_t *map, const char *subject, const param_t *table,
                                    const char *const *other_keys, pipeline_error_t *error);
pipeline_status_t params_read_values(const tree_t *map, const char *subject, const param_t *table,
                                     void *out, pipeline_error_t *error);

/* False and true in turn, ending with NULL. */
extern const char *const flag_words[];

pipeline_status_t expect_map(const tree_t *tree, const char *subject, pipeline_error_t *error);

/* Finds the way out of a wrong name: offer it every right one, then append it to the error. */
typedef struct suggestion {
  const char *wrong;
  const char *nearest;
  size_t distance;
  char all[400];
  bool cut_short;
} suggestion_t;

void suggestion_offer(suggestion_t *suggestion, const char *name);
/* Returns PIPELINE_BAD_CONFIG. */
pipeline_status_t suggestion_append(const suggestion_t *suggestion, pipeline_error_t *error);

#endif
