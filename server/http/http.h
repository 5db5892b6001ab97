/* The server's HTTP side, on libmicrohttpd. */
#ifndef TARN_SERVER_HTTP_HTTP_H
#define TARN_SERVER_HTTP_HTTP_H

/* Starts to answer on a listening socket, or exits. The caller closes that after http_stop. */
void http_start(int listener);
/* Accepts no more connections. */
void http_quiesce(void);
/* Closes every connection. Call it after calls_stop. */
void http_stop(void);

#endif
