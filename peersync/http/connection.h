#pragma once

#include <atomic>

#include "peersync/http/request_stream.h"
#include "peersync/http/server.h"

namespace xlfs::http {

// One accepted socket, which it owns. serve() runs on one thread; the rest is for any.
class Connection {
 public:
  using Instant = std::chrono::steady_clock::time_point;

  Connection(int socket, const ServerLimits& limits);
  ~Connection();

  // Answers requests until either side ends the connection.
  void serve(const Handler& handler, const Logger& logger);
  // Makes serve() return as soon as its handler does.
  void interrupt() const;
  // When it began to wait for a request, or Instant::max() while it is answering one.
  Instant idle_since() const { return idle_since_; }

 private:
  class Input : public BodyReader {
   public:
    explicit Input(Connection& connection) : connection_(connection) {}
    Result<size_t> read(std::span<char> out) override { return connection_.receive(out); }

   private:
    Connection& connection_;
  };

  Result<void> wait_for(short events, Instant deadline) const;
  Result<size_t> receive(std::span<char> out);
  Result<void> send(std::string_view bytes, bool more = false);
  Result<void> reply(const Response& response, bool head_only, bool keep_alive);
  Result<void> send_stream(const Response& response);
  void discard_input();

  const int socket_;
  const ServerLimits limits_;
  std::atomic<Instant> idle_since_;
  bool owes_continue_ = false;
  Input input_{*this};
  RequestStream requests_;
};

}  // namespace xlfs::http
