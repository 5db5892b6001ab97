/* One HTTP request and its reply. The functions here know nothing of sockets, so the fuzzers call
 * them too. */
#ifndef TARN_SERVER_HTTP_EXCHANGE_H
#define TARN_SERVER_HTTP_EXCHANGE_H

#include "server/calls/operations.h"

#define JSON_LENGTH_HEADER "Inference-Header-Content-Length"

typedef struct route {
  const char *method;
  const char *pattern; /* Each '*' stands for a model's name, with perhaps a version after it. */
  const operation_t *operation;
  const dialect_t *dialect;
  bool needs_no_token;
  const char *content_type; /* Of a reply that is not JSON. */
  const char *file;         /* A part of the page, which needs no operation. */
} route_t;

/* A part of a multipart form. */
typedef struct form_field {
  struct form_field *next;
  const char *name;
  bool is_file;
  buffer_t content;
} form_field_t;

typedef struct exchange {
  call_t call; /* First, so that a dialect can cast its call to an exchange. */
  const route_t *route;
  const char *json_length; /* The request's JSON_LENGTH_HEADER, or NULL. */
  size_t reply_json_bytes; /* If not 0, binary tensors follow that much JSON in the reply. */
  bool is_form;
  form_field_t *fields; /* The query's parameters and the form's parts, last first. */
  size_t field_count;
} exchange_t;

/* Sets the route and the call's model. For a wrong method it fails, but sets the route. */
bool route_find(exchange_t *exchange, const char *method, const char *path);

/* Adds an empty field, or gives NULL. */
form_field_t *form_add_field(exchange_t *exchange, const char *name, bool is_file);

/* Reads the JSON that a request about the repository may have. */
bool read_repository_request(call_t *call);

/* KServe's JSON, with Triton's binary tensors. */
bool kserve_read(call_t *call);
void kserve_write(call_t *call, const pipeline_result_t *result);
/* POST /run/NAME, whose reply is the outputs as one JSON object. */
extern const dialect_t run_dialect;

#endif
