/* The sockets that the two protocols listen on. */
#ifndef TARN_SERVER_COMMON_LISTENER_H
#define TARN_SERVER_COMMON_LISTENER_H

#include "server/common/basics.h"

typedef struct listener {
  int socket;      /* It does not block. */
  char name[1100]; /* Such as "127.0.0.1:8000", with the port that it really has. */
} listener_t;

/* Takes a port at the settings' address, or exits. Connections are refused until listener_open. */
listener_t listener_bind(uint64_t port);
void listener_open(const listener_t *listener);

/* Has an accepted socket send at once, and notice a peer that has vanished. */
void connection_tune(int socket);

#endif
