/* Who may call: the bearer token, and the origins of browsers' requests. */
#ifndef TARN_SERVER_COMMON_ACCESS_H
#define TARN_SERVER_COMMON_ACCESS_H

#include "server/common/failure.h"

/* Reads the token that the settings name, if they do. Exits if there is none in its file. */
void access_init(void);

/* Checks an Authorization header, which may be NULL. */
bool access_check_token(const char *authorization, failure_t *failure);

/* The headers by which a browser says where a request comes from. Any may be NULL. */
typedef struct provenance {
  const char *host;
  const char *origin;
  const char *fetch_site;
  const char *fetch_mode;
  const char *user_agent;
} provenance_t;

/* Refuses a request that a page from elsewhere has had a browser make. */
bool access_check_origin(const provenance_t *request, failure_t *failure);

#endif
