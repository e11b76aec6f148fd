#include "peersync/http/connection.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "peersync/http/sockets.h"

namespace xlfs::http {
namespace {

constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
constexpr auto kLinger = 2s;
// A full server may close a connection whose client is this far behind.
constexpr auto kToleratedLag = 5s;

}  // namespace

Connection::Connection(int socket, Certificate* certificate, const ServerLimits& limits)
    : channel_(socket),
      certificate_(certificate),
      limits_(limits),
      idle_since_(steady_now()),
      requests_(*this, limits.max_header_bytes) {}

void Connection::interrupt() const {
  shutdown(channel_.socket(), SHUT_RDWR);
}

bool Connection::is_ready(short events, SteadyTime deadline) const {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - steady_now());
  pollfd wanted{channel_.socket(), events, 0};
  return left.count() > 0 && poll(&wanted, 1, static_cast<int>(left.count())) != 0;
}

Result<void> Connection::wait_for(short events) {
  // A whole head has one deadline, so a client that trickles it cannot hold a thread for long.
  if (!in_request_) {
    if (is_ready(events, idle_since() + limits_.idle_timeout)) return {};
    return Error(ErrorCode::kTimedOut, "the connection was idle for too long");
  }
  const SteadyTime behind_since = steady_now() - lag_;
  idle_since_ = behind_since + kToleratedLag;
  const bool ready = is_ready(events, behind_since + limits_.idle_timeout);
  idle_since_ = SteadyTime::max();
  // The error reply needs a little time of its own.
  lag_ = ready ? steady_now() - behind_since : limits_.idle_timeout - kLinger;
  if (ready) return {};
  return Error(ErrorCode::kTimedOut, "the body stalled, or moved at under ",
               limits_.min_bytes_per_second, " bytes a second");
}

void Connection::note_progress(size_t bytes) {
  const auto earned = std::chrono::nanoseconds(1s) * static_cast<int64_t>(bytes) /
                      std::max(limits_.min_bytes_per_second, 1U);
  lag_ -= std::min(lag_, earned);
}

Result<size_t> Connection::read(std::span<char> out) {
  if (std::exchange(owes_continue_, false)) XLFS_TRY(send(kContinue));
  while (true) {
    const Channel::Step step = XLFS_TRY(channel_.read(out));
    note_progress(step.bytes);
    if (step.wait_for == 0) return step.bytes;
    XLFS_TRY(wait_for(step.wait_for));
  }
}

Result<void> Connection::send(std::string_view bytes, bool more) {
  while (!bytes.empty()) {
    const Channel::Step step = XLFS_TRY(channel_.write(bytes, more));
    note_progress(step.bytes);
    bytes.remove_prefix(step.bytes);
    if (step.bytes > 0) continue;
    if (step.wait_for == 0) return Error(ErrorCode::kUnavailable, "the client hung up");
    XLFS_TRY(wait_for(step.wait_for));
  }
  return {};
}

Result<void> Connection::send_stream(const Response& response) {
  uint64_t sent_bytes = 0;
  XLFS_TRY(response.stream([&](std::string_view bytes) -> Result<void> {
    sent_bytes += bytes.size();
    if (response.stream_bytes || bytes.empty()) return send(bytes);
    return send(concat(format_chunk_size(bytes.size()), "\r\n", bytes, "\r\n"));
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
  channel_.end_output();
  const SteadyTime deadline = steady_now() + kLinger;
  std::array<char, 16384> sink{};
  while (is_ready(POLLIN, deadline) && recv(channel_.socket(), sink.data(), sink.size(), 0) > 0) {
  }
}

Result<void> Connection::agree_on_tls() {
  XLFS_TRY(wait_for(POLLIN));
  const bool wanted = channel_.opens_with_handshake();
  if (wanted == (certificate_ != nullptr)) {
    return wanted ? channel_.start_tls(*certificate_) : Result<void>();
  }
  return invalid(wanted ? "this port speaks plain HTTP; use http://"
                        : "this port speaks only TLS; use https://");
}

// Answers input that is no valid request, in S3's form. The messages quote none of that input.
void Connection::refuse(const Error& why) {
  const bool too_large = why.code == ErrorCode::kTooLarge;
  if (!too_large && why.code != ErrorCode::kInvalidArgument) return;
  Response refusal{.status = too_large ? 431 : 400};
  refusal.headers.add("Content-Type", "application/xml");
  refusal.body = concat("<Error><Code>", too_large ? "RequestHeaderSectionTooLarge" : "BadRequest",
                        "</Code><Message>", why.message, "</Message></Error>");
  if (reply(refusal, false, false)) discard_input();
}

void Connection::serve(const Handler& handler, const Logger& logger) {
  const std::optional<uid_t> local_uid = peer_uid(channel_.socket());
  const std::vector<gid_t> local_groups =
      local_uid ? peer_groups(channel_.socket()) : std::vector<gid_t>();
  const std::string remote_address = peer_address(channel_.socket());
  if (const auto agreed = agree_on_tls(); !agreed) return refuse(agreed.error());
  for (bool keep_alive = true; keep_alive;) {
    auto request = requests_.next();
    if (!request) return refuse(request.error());
    idle_since_ = SteadyTime::max();
    in_request_ = true;
    lag_ = {};
    request->is_secure = channel_.is_secure();
    owes_continue_ = to_lower(request->headers.get("expect")) == "100-continue";
    request->local_uid = local_uid;
    request->local_groups = local_groups;
    request->remote_address = remote_address;
    request->abandoned = [this] {
      pollfd hung_up{channel_.socket(), POLLRDHUP, 0};
      return poll(&hung_up, 1, 0) > 0;
    };
    const Response response = handler(*request);
    keep_alive = requests_.keep_alive() && requests_.body_done() && !is_closing_;
    // Even an empty body gets "100 Continue", or the AWS CLI misreads the next reply.
    if (std::exchange(owes_continue_, false) && keep_alive && !send(kContinue, true)) return;
    if (const auto sent = reply(response, request->method == "HEAD", keep_alive); !sent) {
      const std::string line = concat("the reply to ", request->method, ' ', request->path,
                                      " was cut short: ", sent.error().message);
      const bool by_client = sent.is(ErrorCode::kUnavailable, ErrorCode::kTimedOut);
      by_client ? logger.debug(line) : logger.error(line);
      return;
    }
    in_request_ = false;
    idle_since_ = steady_now();
  }
  discard_input();
}

}  // namespace xlfs::http
