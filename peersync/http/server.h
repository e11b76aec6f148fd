#pragma once

#include <memory>

#include "engine/base/clock.h"
#include "engine/base/descriptor.h"
#include "engine/base/logger.h"
#include "peersync/http/message.h"

// The HTTP/1.1 server. One thread accepts connections from a Listener, and each Connection then
// gets a thread of its own. That thread reads a request's head, calls the handler and sends the
// reply. Bodies are streamed in both directions, so the server never holds one whole.
//
// ServerLimits bounds the size of a head, the number of connections, and how long a slow client can
// hold a thread. A connection is reused only if the last request's body was read to its end.
namespace xlfs::http {

class Certificate;

// A bound socket. Connections wait in the kernel until a Server takes it over.
class Listener {
 public:
  // "HOST:PORT", "[V6]:PORT" or ":PORT". Port 0 picks a free one. A taken port gives kBusy.
  static Result<Listener> bind_tcp(std::string_view address);
  // An abstract Unix socket; `name` lacks the leading NUL. A taken name gives kBusy.
  static Result<Listener> bind_local(std::string_view name);
  // A socket that another process has bound. `address` is what bind_tcp() was given, or "".
  static Result<Listener> adopt(Descriptor socket, std::string_view address);

  // Makes the listener a TLS port.
  void secure_with(std::shared_ptr<Certificate> certificate) {
    certificate_ = std::move(certificate);
  }
  // Gives null for a plain port.
  Certificate* certificate() const { return certificate_.get(); }

  int descriptor() const { return descriptor_.get(); }
  // Empty and 0 for a Unix socket. The host is as it was given, so it may be empty too.
  const std::string& host() const { return host_; }
  uint16_t port() const { return port_; }

 private:
  explicit Listener(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}

  Descriptor descriptor_;
  std::string host_;
  uint16_t port_ = 0;
  std::shared_ptr<Certificate> certificate_;
};

struct ServerLimits {
  // The request line and headers together.
  uint32_t max_header_bytes = 64 * 1024;
  // At this many, the connection that has been idle longest is closed to make room for a new one.
  size_t max_connections = 512;
  // How long a whole request head may take, and each read or write of a body may stall.
  std::chrono::milliseconds idle_timeout = 60s;
  // A body must average this much, in either direction, once it has kept the server waiting for
  // `idle_timeout` in all.
  uint32_t min_bytes_per_second = 1024;
};

// Sends "100 Continue" when the handler first reads the body, so a refused upload is never sent.
class Server {
 public:
  // The handler runs on many threads at once. The logger must outlive the server.
  static std::unique_ptr<Server> start(Listener listener, Handler handler, const Logger& logger,
                                       const ServerLimits& limits = {});
  // Breaks every connection and waits for the handlers.
  virtual ~Server() = default;

  // Accepts no more connections, and lets the requests in progress end, until `deadline` at most.
  virtual void drain(SteadyTime deadline) = 0;
};

}  // namespace xlfs::http
