/* What libmicrohttpd calls to answer requests. */
#ifndef TARN_SERVER_HTTP_VISIT_H
#define TARN_SERVER_HTTP_VISIT_H

#include <microhttpd.h>

/* Gives a daemon with no thread of its own, or NULL. `*bell` is an eventfd that outlasts it. When
 * that is rung, a reply is ready and the daemon must be run. */
struct MHD_Daemon *visits_open(int listener, size_t connections, const int *bell);

#endif
