#include "tests/fuzz/server/harness.h"

#include "server/common/settings.h"

void harness_start(void) {
  if (settings.repository) return;
  settings.repository = ".";
  settings.device = "cpu";
  settings.max_body = 1 << 16;
  allowances_limit(4 << 20);
  require(repository_read(&(failure_t){0}));
  calls_start_threads();
}

void check_failure(const failure_t *failure) {
  json_t *utf8 = json_string(failure->message);
  require(failure->outcome != OUTCOME_INTERNAL && utf8 && !strpbrk(failure->message, "\r\n\x1b"));
  require(!failure->outcome || *failure->message);
  json_decref(utf8);
}
