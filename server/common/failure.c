#include "server/common/failure.h"

static const struct {
  unsigned http;
  unsigned grpc;
} codes[] = {
    [OUTCOME_OK] = {200, 0},           [OUTCOME_INVALID] = {400, 3},
    [OUTCOME_NO_TOKEN] = {401, 16},    [OUTCOME_FORBIDDEN] = {403, 7},
    [OUTCOME_NOT_FOUND] = {404, 5},    [OUTCOME_WRONG_METHOD] = {405, 12},
    [OUTCOME_TOO_LARGE] = {413, 8},    [OUTCOME_UNSUPPORTED] = {501, 12},
    [OUTCOME_UNAVAILABLE] = {503, 14}, [OUTCOME_CANCELLED] = {503, 1},
    [OUTCOME_INTERNAL] = {500, 13},
};

unsigned outcome_http_code(outcome_t outcome) {
  return codes[outcome].http;
}

unsigned outcome_grpc_code(outcome_t outcome) {
  return codes[outcome].grpc;
}

void failure_note(failure_t *failure, outcome_t outcome, const char *format, ...) {
  if (failure->outcome) return;
  va_list arguments;
  va_start(arguments, format);
  format_line(failure->message, sizeof failure->message, format, arguments);
  va_end(arguments);
  failure->outcome = outcome;
}

static outcome_t outcome_of(pipeline_status_t status) {
  switch (status) {
    case PIPELINE_BAD_INPUT:
      return OUTCOME_INVALID;
    case PIPELINE_UNSUPPORTED:
      return OUTCOME_UNSUPPORTED;
    case PIPELINE_OVER_QUOTA:
    case PIPELINE_OVER_BUDGET:
      return OUTCOME_TOO_LARGE;
    case PIPELINE_OUT_OF_MEMORY:
    case PIPELINE_BUSY:
    case PIPELINE_TIMED_OUT:
    case PIPELINE_DEVICE_LOST:
      return OUTCOME_UNAVAILABLE;
    case PIPELINE_CANCELLED:
      return OUTCOME_CANCELLED;
    default:
      return OUTCOME_INTERNAL;
  }
}

void failure_note_library(failure_t *failure, const pipeline_error_t *error) {
  failure_note(failure, outcome_of(error->status), "%s", error->message);
}
