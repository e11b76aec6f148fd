#include "peersync/http/connection.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "engine/base/text.h"
#include "peersync/http/sockets.h"

namespace xlfs::http {
namespace {

using std::chrono::steady_clock;

constexpr auto kLinger = std::chrono::seconds(2);

Error broken(int error_number) {
  return {ErrorCode::kUnavailable, system_error(error_number, "the connection broke").message};
}

std::string chunk_head(size_t size) {
  std::array<char, 16> digits{};
  char* end = std::to_chars(digits.data(), digits.data() + digits.size(), size, 16).ptr;
  return std::string(digits.data(), end) + "\r\n";
}

}  // namespace

Connection::Connection(int socket, const ServerLimits& limits)
    : socket_(socket),
      limits_(limits),
      idle_since_(steady_clock::now()),
      requests_(input_, limits.max_header_bytes) {}

Connection::~Connection() {
  close(socket_);
}

void Connection::interrupt() const {
  shutdown(socket_, SHUT_RDWR);
}

Result<void> Connection::wait_for(short events, Instant deadline) const {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - steady_clock::now());
  pollfd wanted{socket_, events, 0};
  if (left.count() <= 0 || poll(&wanted, 1, static_cast<int>(left.count())) == 0) {
    return Error{ErrorCode::kTimedOut, "the connection was idle for too long"};
  }
  return {};
}

Result<size_t> Connection::receive(std::span<char> out) {
  if (std::exchange(owes_continue_, false)) XLFS_TRY(send("HTTP/1.1 100 Continue\r\n\r\n"));
  // A head has one deadline for all of it, so trickling it holds no thread for long.
  const Instant deadline = std::min(idle_since(), steady_clock::now()) + limits_.idle_timeout;
  while (true) {
    const ssize_t count = recv(socket_, out.data(), out.size(), 0);
    if (count >= 0) return static_cast<size_t>(count);
    if (errno != EAGAIN && errno != EINTR) return broken(errno);
    XLFS_TRY(wait_for(POLLIN, deadline));
  }
}

Result<void> Connection::send(std::string_view bytes, bool more) {
  while (!bytes.empty()) {
    const ssize_t count =
        ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL | (more ? MSG_MORE : 0));
    if (count >= 0) {
      bytes.remove_prefix(static_cast<size_t>(count));
    } else if (errno == EAGAIN || errno == EINTR) {
      XLFS_TRY(wait_for(POLLOUT, steady_clock::now() + limits_.idle_timeout));
    } else {
      return broken(errno);
    }
  }
  return {};
}

Result<void> Connection::send_stream(const Response& response) {
  uint64_t sent_bytes = 0;
  XLFS_TRY(response.stream([&](std::string_view bytes) -> Result<void> {
    sent_bytes += bytes.size();
    if (response.stream_bytes || bytes.empty()) return send(bytes);
    return send(concat(chunk_head(bytes.size()), bytes, "\r\n"));
  }));
  if (!response.stream_bytes) return send("0\r\n\r\n");
  invariant(sent_bytes == *response.stream_bytes, "a reply differs from its stated length");
  return {};
}

Result<void> Connection::reply(const Response& response, bool head_only, bool keep_alive) {
  std::string head =
      concat("HTTP/1.1 ", response.status, ' ', reason_phrase(response.status), "\r\n");
  for (const auto& [name, value] : response.headers) {
    if (is_valid_field(name, value)) head += concat(name, ": ", value, "\r\n");
  }
  const bool has_body = response.status != 204 && response.status != 304;
  if (has_body && response.stream && !response.stream_bytes) {
    head += "Transfer-Encoding: chunked\r\n";
  } else if (has_body) {
    head +=
        concat("Content-Length: ", response.stream_bytes.value_or(response.body.size()), "\r\n");
  }
  head += keep_alive ? "\r\n" : "Connection: close\r\n\r\n";
  if (head_only || !has_body) return send(head);
  if (!response.stream) return send(head + response.body);
  XLFS_TRY(send(head, response.stream_bytes.value_or(0) > 0));
  return send_stream(response);
}

// Closing with input unread resets the connection, which can destroy the reply on its way.
void Connection::discard_input() {
  shutdown(socket_, SHUT_WR);
  const Instant deadline = steady_clock::now() + kLinger;
  std::array<char, 16384> sink{};
  while (wait_for(POLLIN, deadline) && recv(socket_, sink.data(), sink.size(), 0) > 0) {
  }
}

void Connection::serve(const Handler& handler, const Logger& logger) {
  const std::optional<uid_t> local_uid = peer_uid(socket_);
  const std::string remote_address = peer_address(socket_);
  for (bool keep_alive = true; keep_alive;) {
    auto request = requests_.next();
    if (!request) {
      const bool too_large = request.is(ErrorCode::kTooLarge);
      if (!too_large && !request.is(ErrorCode::kInvalidArgument)) return;
      const Response refusal{.status = too_large ? 431 : 400, .body = request.error().message};
      if (!reply(refusal, false, false)) return;
      break;
    }
    idle_since_ = Instant::max();
    owes_continue_ = to_lower(request->headers.get("expect")) == "100-continue";
    request->local_uid = local_uid;
    request->remote_address = remote_address;
    request->abandoned = [this] {
      pollfd hung_up{socket_, POLLRDHUP, 0};
      return poll(&hung_up, 1, 0) > 0;
    };
    const Response response = handler(*request);
    owes_continue_ = false;
    keep_alive = requests_.keep_alive() && requests_.body_done();
    if (const auto sent = reply(response, request->method == "HEAD", keep_alive); !sent) {
      const std::string line = concat("the reply to ", request->method, ' ', request->path,
                                      " was cut short: ", sent.error().message);
      const bool by_client = sent.is(ErrorCode::kUnavailable) || sent.is(ErrorCode::kTimedOut);
      by_client ? logger.debug(line) : logger.error(line);
      return;
    }
    idle_since_ = steady_clock::now();
  }
  discard_input();
}

}  // namespace xlfs::http
