/* The kinds of step that a config can name: those built in, and those that the program has
 * registered. There is one table for the process, and any thread may use it. */
#ifndef TARN_PIPELINE_STEPS_TABLE_H
#define TARN_PIPELINE_STEPS_TABLE_H

#include "pipeline/config/load.h"

extern const step_table_t all_steps;
extern const step_type_t match_step;

/* The step type at `index`, or NULL past the last. The built-in steps come first, and the rest as
 * they were registered. */
const step_type_t *step_type_at(size_t index);

typedef struct step_entry {
  const step_type_t *type; /* It must last until the process ends. */
  bool replaces;           /* Whether it may take the place of a registered step of its name. */
} step_entry_t;

/* Registers all these step types or, on failure, none. A name that is taken is refused, unless by
 * one of the built-in steps that give way to a program's own. */
pipeline_status_t step_types_add(const step_entry_t *entries, size_t count,
                                 pipeline_error_t *error);

#endif
