#include "server/common/listener.h"

#include <err.h>
#include <inttypes.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>

#include "server/common/settings.h"

static void set_option(int socket, int level, int option, int value) {
  setsockopt(socket, level, option, &value, sizeof value);
}

static void find_name(listener_t *listener) {
  struct sockaddr_storage address = {0};
  socklen_t size = sizeof address;
  char host[NI_MAXHOST] = "";
  char port[NI_MAXSERV] = "";
  getsockname(listener->socket, (struct sockaddr *)&address, &size);
  getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
              NI_NUMERICHOST | NI_NUMERICSERV);
  snprintf(listener->name, sizeof listener->name, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host,
           port);
}

listener_t listener_bind(uint64_t port) {
  const struct addrinfo wanted = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  struct addrinfo *found = NULL;
  char service[24];
  snprintf(service, sizeof service, "%" PRIu64, port);
  const int refusal = getaddrinfo(settings.address, service, &wanted, &found);
  if (refusal) {
    errx(EXIT_CANNOT_START, "--address %s: %s", settings.address, gai_strerror(refusal));
  }
  listener_t listener = {socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  set_option(listener.socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (listener.socket < 0 || bind(listener.socket, found->ai_addr, found->ai_addrlen) != 0) {
    err(EXIT_CANNOT_START, "cannot listen on port %s of %s", service, settings.address);
  }
  freeaddrinfo(found);
  find_name(&listener);
  return listener;
}

void listener_open(const listener_t *listener) {
  if (listen(listener->socket, SOMAXCONN) != 0) {
    err(EXIT_CANNOT_START, "cannot listen on %s", listener->name);
  }
}

void connection_tune(int socket) {
  enum { SECONDS_BEFORE_PROBES = 60, SECONDS_BETWEEN_PROBES = 10 };
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, SECONDS_BEFORE_PROBES);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, SECONDS_BETWEEN_PROBES);
}
