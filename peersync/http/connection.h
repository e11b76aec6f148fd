#pragma once

#include <atomic>

#include "peersync/http/channel.h"
#include "peersync/http/request_stream.h"
#include "peersync/http/server.h"

namespace xlfs::http {

// Serves one accepted socket. serve() runs on one thread, and any thread may call the rest.
class Connection : BodyReader {
 public:
  // `certificate` is null on a plain port.
  Connection(int socket, Certificate* certificate, const ServerLimits& limits);

  // Answers requests until either side ends the connection.
  void serve(const Handler& handler, const Logger& logger);
  // Makes serve() return as soon as its handler does.
  void interrupt() const;
  // Makes the next reply the last.
  void close_after_reply() { is_closing_ = true; }
  // When the connection began to wait for a request, or when its client fell well behind in a body.
  // Gives SteadyTime::max() while the connection is busy.
  SteadyTime idle_since() const { return idle_since_; }

 private:
  bool is_ready(short events, SteadyTime deadline) const;
  Result<void> wait_for(short events);
  void note_progress(size_t bytes);
  Result<void> agree_on_tls();
  void refuse(const Error& why);
  Result<size_t> read(std::span<char> out) override;
  Result<void> send(std::string_view bytes, bool more = false);
  Result<void> reply(const Response& response, bool head_only, bool keep_alive);
  Result<void> send_stream(const Response& response);
  void discard_input();

  Channel channel_;
  Certificate* const certificate_;
  const ServerLimits limits_;
  std::atomic<SteadyTime> idle_since_;
  std::atomic<bool> is_closing_ = false;
  bool in_request_ = false;
  // How long the client has kept this request waiting, less what its bytes have made up for.
  std::chrono::nanoseconds lag_{};
  bool owes_continue_ = false;
  RequestStream requests_;
};

}  // namespace xlfs::http
