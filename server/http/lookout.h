/* A thread that does for HTTP's connections what libmicrohttpd does not. It cancels the call of a
 * client that has left, and cuts off one that trickles its bytes. And it keeps reading from a
 * client that was refused in mid-upload, which would otherwise be reset before it saw the reply. */
#ifndef TARN_SERVER_HTTP_LOOKOUT_H
#define TARN_SERVER_HTTP_LOOKOUT_H

#include "server/calls/call.h"

typedef struct peer peer_t;

void lookout_start(void);
void lookout_stop(void);

/* Watches a connection, which has the settings' time-out for its first request's headers. NULL when
 * out of memory. */
peer_t *lookout_add(int socket);
/* Call it before the socket is closed. Accepts NULL. */
void lookout_remove(peer_t *peer);

/* With a call, which has started, the lookout may cancel it until the next lookout_watch. With
 * NULL, the peer has the time-out afresh for whatever it sends or takes next. */
void lookout_watch(peer_t *peer, call_t *call);
/* Says that the client may still be sending when its connection is closed. */
void lookout_linger(peer_t *peer);

#endif
