#pragma once

#include <memory>
#include <mutex>

#include "engine/base/clock.h"
#include "peersync/http/message.h"

namespace xlfs::http {

// Where a client connects.
struct Endpoint {
  // "http://HOST[:PORT]" or "https://HOST[:PORT]". A final slash is dropped; a path is refused.
  static Result<Endpoint> parse(std::string_view url);
  // An abstract Unix socket. Nothing is sent unless its server runs as root or as `server_uid`.
  static Endpoint local(std::string socket_name, uid_t server_uid);

  // The value of the Host header.
  std::string authority() const;

  std::string url;
  std::string socket_name;
  uid_t server_uid = 0;
  // Whether http_proxy, https_proxy, all_proxy and no_proxy count, in either case of letters.
  bool obeys_proxy_variables = false;
};

struct ClientRequest {
  std::string method = "GET";
  // The path is not percent-encoded.
  std::string path;
  Query query;
  Headers headers;
  std::string body;
  // If set, it replaces `body` and must give exactly `stream_bytes` bytes. Its errors end the call.
  BodyReader* stream = nullptr;
  uint64_t stream_bytes = 0;
  // If set, takes the body of a 2xx reply as it arrives. Its error becomes the call's.
  Sink sink;
  // The limit for a reply that is kept in memory rather than given to `sink`.
  size_t max_reply_bytes = size_t{64} << 20;
  std::chrono::milliseconds connect_timeout = 5s;
  // The call fails with kTimedOut when nothing has moved for this long. Zero waits for ever.
  std::chrono::milliseconds stall_timeout = 60s;
  // Polled several times a second. True ends the call with kUnavailable.
  std::function<bool()> cancelled;
};

struct ClientResponse {
  int status = 0;
  Headers headers;
  std::string body;

  bool ok() const { return status >= 200 && status < 300; }
};

// Keeps connections open between calls. Thread-safe.
class Client {
 public:
  explicit Client(Endpoint endpoint);
  ~Client();

  // Any reply is a success, whatever its status. An unreachable server gives kUnavailable, and a
  // Unix socket that another user holds gives kAccessDenied.
  Result<ClientResponse> send(const ClientRequest& request);

  const Endpoint& endpoint() const { return endpoint_; }

 private:
  class Connection;

  const Endpoint endpoint_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_;
};

}  // namespace xlfs::http
