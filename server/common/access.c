#include "server/common/access.h"

#include <arpa/inet.h>
#include <err.h>
#include <nettle/memops.h>
#include <nettle/sha2.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "server/common/settings.h"
#include "server/common/text_file.h"

/* Digests are compared, so that the time taken tells nothing of the token or its length. */
typedef struct digest {
  uint8_t bytes[SHA256_DIGEST_SIZE];
} digest_t;

static digest_t token_digest;

static digest_t digest_of(const char *text, size_t length) {
  digest_t digest;
  struct sha256_ctx state;
  sha256_init(&state);
  sha256_update(&state, length, (const uint8_t *)text);
  sha256_digest(&state, sizeof digest.bytes, digest.bytes);
  return digest;
}

void access_init(void) {
  static const char blanks[] = " \t\r\n";
  if (!settings.token_file) return;
  failure_t failure = {0};
  char *text = text_file_read(settings.token_file, &failure);
  if (!text) errx(EXIT_CANNOT_START, "%s", failure.message);
  const char *token = text + strspn(text, blanks);
  const size_t length = strcspn(token, blanks);
  if (!length || token[length + strspn(token + length, blanks)]) {
    errx(EXIT_CANNOT_START, "%s must hold one token, with no spaces in it", settings.token_file);
  }
  token_digest = digest_of(token, length);
  free(text);
}

bool access_check_token(const char *authorization, failure_t *failure) {
  static const char scheme[] = "Bearer ";
  if (!settings.token_file) return true;
  if (!authorization || strncasecmp(authorization, scheme, strlen(scheme)) != 0) {
    return fail(failure, OUTCOME_NO_TOKEN,
                "this server needs a token: send the header 'Authorization: Bearer TOKEN'");
  }
  const char *token = authorization + strlen(scheme);
  token += strspn(token, " ");
  const digest_t given = digest_of(token, strlen(token));
  return memeql_sec(&given, &token_digest, sizeof given) ||
         fail(failure, OUTCOME_NO_TOKEN, "the bearer token is wrong");
}

/* Whether an origin, such as "https://example.com:8443", has that host and port. */
static bool origin_has_host(const char *origin, const char *host) {
  const char *start = strstr(origin, "://");
  start = start ? start + strlen("://") : origin;
  const size_t length = strcspn(start, "/");
  return strlen(host) == length && strncasecmp(start, host, length) == 0;
}

static bool is_named_in_settings(const char *host) {
  const char *const *origin = settings.origins.at;
  while (*origin && !origin_has_host(*origin, host)) origin++;
  return *origin != NULL;
}

/* Whether no stranger's name server can have led the browser here under this host's name. */
static bool needs_no_lookup(const char *host) {
  char name[64];
  struct in_addr address;
  snprintf(name, sizeof name, "%.*s", (int)strcspn(host, ":"), host);
  return *host == '[' || strcasecmp(name, "localhost") == 0 ||
         inet_pton(AF_INET, name, &address) == 1;
}

static bool is_own_origin(const char *origin, const char *host) {
  const char *start = strstr(origin, "://");
  return start && (origin_has_host(origin, host) || is_named_in_settings(start + strlen("://")));
}

bool access_check_origin(const provenance_t *request, failure_t *failure) {
  const char *host = request->host ? request->host : "";
  const bool from_elsewhere = request->origin ? !is_own_origin(request->origin, host)
                                              : (text_is(request->fetch_site, "cross-site") ||
                                                 text_is(request->fetch_site, "same-site")) &&
                                                    !text_is(request->fetch_mode, "navigate");
  if (from_elsewhere) {
    return fail(failure, OUTCOME_FORBIDDEN,
                "a request from another origin is refused; if '%.200s' is this server behind a "
                "proxy, name it with --origin",
                request->origin ? request->origin : "it");
  }
  /* A page can have its own name resolve to this server, and then counts as the same origin. It
   * still lacks the token. */
  const bool from_browser =
      request->origin || (request->user_agent && strncmp(request->user_agent, "Mozilla/", 8) == 0);
  return !from_browser || settings.token_file || needs_no_lookup(host) ||
         is_named_in_settings(host) ||
         fail(failure, OUTCOME_FORBIDDEN,
              "a browser may reach this server only by its address, unless it is started with "
              "--origin http://%.200s",
              host);
}
