/* Between gRPC's messages and calls. Nothing here knows of connections. */
#ifndef TARN_SERVER_GRPC_MESSAGES_H
#define TARN_SERVER_GRPC_MESSAGES_H

#include "server/calls/operations.h"
#include "server/grpc/inference.pb-c.h"

/* A message comes after a byte that says whether it is compressed, and four of its length. */
enum { PREFIX_BYTES = 5 };

typedef struct method {
  const char *path;
  const operation_t *operation;
  const ProtobufCMessageDescriptor *request;
  const ProtobufCMessageDescriptor *reply;
  const char *field; /* If set, the reply's field that the operation's whole answer goes in. */
  bool needs_no_token;
} method_t;

/* One request message, and its reply. */
typedef struct rpc {
  call_t call; /* First, so that a dialect can cast its call to an rpc. */
  const method_t *method;
  ProtobufCMessage *request;     /* In the call's memory. */
  void (*writing)(call_t *call); /* Called just before a result is written as the reply. */
} rpc_t;

/* NULL if the server has no such method. */
const method_t *method_find(const char *path);

static inline bool method_streams(const method_t *method) {
  return method->reply == &rpc__stream_reply__descriptor;
}

/* Unpacks the call's body, and fills in the call from it. */
bool rpc_read(rpc_t *rpc);
/* Completes the `reply` of a call that has finished. If it still has a failure after that, that
 * ends its stream. */
void rpc_write(rpc_t *rpc);

/* Makes a message the call's reply, with its prefix. */
void rpc_pack(call_t *call, const ProtobufCMessage *message);
/* A message, in `memory`, with the fields of a JSON object that have their names. It borrows the
 * object's strings. NULL on failure. */
ProtobufCMessage *message_from_json(allowance_t *memory, const ProtobufCMessageDescriptor *type,
                                    const json_t *object);

extern const dialect_t grpc_dialect;
/* Gives a stream's reply to a request that failed, as the error of that request alone. */
void rpc_write_stream_failure(rpc_t *rpc);

#endif
