#include "base/process.h"

#include <stdatomic.h>
#include <unistd.h>

static _Atomic pid_t user;

void process_set_in_use(bool in_use) {
  user = in_use ? getpid() : 0;
}

bool process_is_inherited(void) {
  const pid_t known = user;
  return known && known != getpid();
}

pipeline_status_t process_check(pipeline_error_t *error) {
  if (!process_is_inherited()) return PIPELINE_OK;
  return error_set(error, PIPELINE_UNSUPPORTED,
                   "this process was forked from one that had used Tarn; fork before the first "
                   "use, or spawn a new program");
}
