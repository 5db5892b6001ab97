/* An HTTP request, as libmicrohttpd hands it over. The input's lines are the path, the length of
 * the JSON, the Origin, and settings as NAME=VALUE. After an empty line comes the body, which is
 * compressed if the path starts with 'z'. */
#include <semaphore.h>
#include <stdlib.h>

#include "server/common/access.h"
#include "server/common/settings.h"
#include "server/http/exchange.h"
#include "tests/fuzz/server/harness.h"

static sem_t finished;

static void on_finished(call_t *call) {
  (void)call;
  sem_post(&finished);
}

static void add_field(exchange_t *exchange, char *line) {
  const char *name = strsep(&line, "=");
  form_field_t *field = form_add_field(exchange, name + (*name == '@'), *name == '@');
  exchange->is_form |= *name == '@';
  if (field && line) buffer_add_text(&field->content, line);
}

static bool fill(exchange_t *exchange, char *head, const uint8_t *body, size_t bytes) {
  call_t *call = &exchange->call;
  const char *path = strsep(&head, "\n");
  const char *json_length = strsep(&head, "\n");
  const char *origin = strsep(&head, "\n");
  failure_t denial = {0};
  access_check_origin(&(provenance_t){head, origin}, &denial);
  check_failure(&denial);
  exchange->json_length = json_length && *json_length != '-' ? json_length : NULL;
  while (head) add_field(exchange, strsep(&head, "\n"));
  return route_find(exchange, bytes ? "POST" : "GET", path + (*path == 'z')) &&
         exchange->route->operation && buffer_add(&call->body, body, bytes) &&
         (*path != 'z' || buffer_inflate(&call->body, settings.max_body)) &&
         (call->dialect || read_repository_request(call));
}

/* Triton's names for what is not finite are the only part of a reply that is not JSON. */
static void check_reply(const exchange_t *exchange) {
  const buffer_t *reply = &exchange->call.reply;
  const size_t bytes = exchange->reply_json_bytes ? exchange->reply_json_bytes : reply->bytes;
  if (exchange->call.failure.outcome || !exchange->call.dialect) return;
  json_t *tree = json_loadb(reply->data, bytes, JSON_ALLOW_NUL, NULL);
  require(tree || memmem(reply->data, bytes, "NaN", 3) ||
          memmem(reply->data, bytes, "Infinity", 8));
  json_decref(tree);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
  harness_start();
  sem_init(&finished, 0, 0);
  const uint8_t *blank = memmem(data, bytes, "\n\n", 2);
  const uint8_t *body = blank ? blank + 2 : data + bytes;
  char *head = text_of(data, blank ? (size_t)(blank - data) : bytes);
  exchange_t exchange = {0};
  call_init(&exchange.call, on_finished);
  if (fill(&exchange, head, body, data + bytes - body) && call_admit(&exchange.call)) {
    call_start(&exchange.call, exchange.route->operation);
    while (sem_wait(&finished)) continue; /* libFuzzer's alarm interrupts it. */
    check_reply(&exchange);
  }
  check_failure(&exchange.call.failure);
  call_clear(&exchange.call);
  free(head);
  require(allowances_charged() == 0);
  return 0;
}
