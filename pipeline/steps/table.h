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
/* Registers a step type, which must last until the process ends. Fails if its name is taken, except
 * by one of the built-in steps that give way to a program's own. */
pipeline_status_t step_type_add(const step_type_t *type, pipeline_error_t *error);

#endif
