/* The server's gRPC side, on nghttp2 and protobuf-c. A few threads each own some connections, so
 * that none needs a lock. */
#ifndef TARN_SERVER_GRPC_GRPC_H
#define TARN_SERVER_GRPC_GRPC_H

/* Starts to answer on a listening socket, or exits. The caller closes that after grpc_stop. */
void grpc_start(int listener);
/* Accepts no more connections, and tells clients to start no more calls. Call it once the calls are
 * draining. */
void grpc_quiesce(void);
/* Closes every connection. Call it after calls_stop. */
void grpc_stop(void);

#endif
