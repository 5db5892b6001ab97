/* A fork copies the library's state, but neither its threads nor the GPU's, and its locks may be
 * held. So a child of a process that was using a device must leave all of that alone. */
#ifndef TARN_BASE_PROCESS_H
#define TARN_BASE_PROCESS_H

#include "base/error.h"

/* Records whether this process has devices open. Set it before opening the first. */
void process_set_in_use(bool in_use);

/* True in a child that was forked while its parent had devices open. */
bool process_is_inherited(void);
/* Fails with PIPELINE_UNSUPPORTED if process_is_inherited. Call it before taking any lock. */
pipeline_status_t process_check(pipeline_error_t *error);

#endif
