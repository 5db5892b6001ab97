/* From a method and a path to an operation. */
#include "server/http/exchange.h"

extern const char page_html[], page_css[], page_js[];

static const dialect_t kserve = {kserve_read, kserve_write};

/* The page holds no data, and asks for the token itself, since a browser cannot send one for it. */
static const route_t routes[] = {
    {"POST", "/v2/models/*/infer", &infer, &kserve},
    {"POST", "/run/*", &infer, &run_dialect},
    {"GET", "/v2/health/live", &server_live, .needs_no_token = true},
    {"GET", "/v2/health/ready", &server_ready, .needs_no_token = true},
    {"GET", "/v2", &server_metadata},
    {"GET", "/v2/models/stats", &model_statistics},
    {"GET", "/v2/models/*", &model_metadata},
    {"GET", "/v2/models/*/ready", &model_ready},
    {"GET", "/v2/models/*/config", &model_configuration},
    {"GET", "/v2/models/*/stats", &model_statistics},
    {"POST", "/v2/repository/index", &repository_index},
    {"POST", "/v2/repository/models/*/load", &load_model},
    {"POST", "/v2/repository/models/*/unload", &unload_model},
    {"GET", "/metrics", &metrics, .content_type = "text/plain; version=0.0.4; charset=utf-8"},
    {"GET", "/status", &status_report},
    {"GET", "/status/*", &graph_report},
    {"GET", "/", .needs_no_token = true, "text/html; charset=utf-8", page_html},
    {"GET", "/page.css", .needs_no_token = true, "text/css; charset=utf-8", page_css},
    {"GET", "/page.js", .needs_no_token = true, "text/javascript; charset=utf-8", page_js},
};

typedef struct match {
  const char *name;
  size_t name_length;
  int64_t version;
} match_t;

/* Moves past "/versions/N", if that comes next. */
static const char *after_version(const char *path, int64_t *version) {
  static const char prefix[] = "/versions/";
  if (strncmp(path, prefix, strlen(prefix)) != 0) return path;
  const char *start = path + strlen(prefix);
  const size_t length = strcspn(start, "/");
  char digits[20] = "";
  if (length < sizeof digits) memcpy(digits, start, length);
  return parse_count(digits, version) && *version ? start + length : path;
}

static bool matches(const char *pattern, const char *path, match_t *match) {
  const size_t fixed = strcspn(pattern, "*");
  *match = (match_t){path};
  if (!pattern[fixed]) return text_is(path, pattern);
  if (strncmp(path, pattern, fixed) != 0) return false;
  *match = (match_t){path + fixed, strcspn(path + fixed, "/")};
  return match->name_length &&
         text_is(after_version(match->name + match->name_length, &match->version),
                 pattern + fixed + 1);
}

bool route_find(exchange_t *exchange, const char *method, const char *path) {
  call_t *call = &exchange->call;
  match_t match;
  const route_t *route = routes;
  while (route < routes + COUNT_OF(routes) && !matches(route->pattern, path, &match)) route++;
  if (route == routes + COUNT_OF(routes)) {
    return fail(&call->failure, OUTCOME_NOT_FOUND,
                "there is no path '%.300s'; the paths start with /v2, /run/NAME and /metrics",
                path);
  }
  exchange->route = route;
  if (!text_is(text_is(method, "HEAD") ? "GET" : method, route->method)) {
    return fail(&call->failure, OUTCOME_WRONG_METHOD, "this path takes %s", route->method);
  }
  const char *name = allowance_text(&call->memory, match.name, match.name_length);
  if (!name) return false;
  call->model = name;
  call->version = match.version;
  call->dialect = route->dialect;
  return true;
}

bool read_repository_request(call_t *call) {
  if (!call->body.bytes) return true;
  call->document = json_parse_charged(&call->memory, call->body.data, call->body.bytes);
  call->only_ready = json_is_true(json_object_get(call->document, "ready"));
  call->inference.parameters = json_incref(json_object_get(call->document, "parameters"));
  return call->document != NULL;
}
