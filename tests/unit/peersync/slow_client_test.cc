#include <doctest/doctest.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <future>

#include "engine/base/text.h"
#include "peersync/http/client.h"
#include "peersync/http/server.h"

namespace xlfs::http {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kPatience = std::chrono::minutes(1);

// Reads the body and says how that went. "/endless" streams until the client is given up on.
class BodyServer {
 public:
  explicit BodyServer(const ServerLimits& limits) {
    Listener listener = Listener::bind_tcp("127.0.0.1:0").take();
    port = listener.port();
    server_ = Server::start(
        std::move(listener), [this](Request& request) { return handle(request); }, logger_, limits);
  }

  int status_of_get() const {
    Client client(Endpoint::parse(concat("http://127.0.0.1:", port)).take());
    return client.send({.path = "/"})->status;
  }

  uint16_t port = 0;
  std::promise<ErrorCode> stream_ended;

 private:
  Response handle(const Request& request) {
    const auto body = request.body->read_all(size_t{1} << 20);
    if (!body) return {.status = 400, .body = body.error().message};
    if (request.path != "/endless") return {};
    return {.stream = [this](const Sink& sink) {
      Result<void> sent;
      for (const std::string block(65536, 'x'); sent;) sent = sink(block);
      stream_ended.set_value(sent.error().code);
      return sent;
    }};
  }

  Logger logger_{Logger::Level::kOff};
  std::unique_ptr<Server> server_;
};

class RawClient {
 public:
  RawClient(uint16_t port, std::string_view opening) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    REQUIRE(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
    write(opening);
  }
  RawClient(const RawClient&) = delete;
  ~RawClient() { close(socket_); }

  void write(std::string_view bytes) const {
    send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }
  bool has_news(milliseconds within) const {
    pollfd wanted{socket_, POLLIN, 0};
    return poll(&wanted, 1, static_cast<int>(within.count())) > 0;
  }
  // Empty if the server has hung up.
  std::string read() const {
    REQUIRE(has_news(kPatience));
    std::array<char, 4096> bytes{};
    const ssize_t count = recv(socket_, bytes.data(), bytes.size(), 0);
    return {bytes.data(), static_cast<size_t>(std::max<ssize_t>(count, 0))};
  }
  // Sends a byte every 20 ms until the server answers or hangs up.
  std::string trickle() const {
    for (int i = 0; i < 3000 && !has_news(milliseconds(20)); ++i) write("x");
    REQUIRE(has_news({}));
    return read();
  }

 private:
  int socket_;
};

constexpr std::string_view kLongPut = "PUT / HTTP/1.1\r\nContent-Length: 999999\r\n\r\n";

TEST_CASE("a client that idles, trickles or stops reading is let go") {
  BodyServer server({.idle_timeout = milliseconds(300)});
  CHECK(RawClient(server.port, "").read().empty());
  CHECK(RawClient(server.port, "GET / HTTP/1.1\r\nX: ").trickle().empty());
  CHECK(RawClient(server.port, kLongPut).read().find("stalled") != std::string::npos);
  CHECK(RawClient(server.port, kLongPut).trickle().find("stalled") != std::string::npos);

  const RawClient deaf(server.port, "GET /endless HTTP/1.1\r\n\r\n");
  auto ended = server.stream_ended.get_future();
  REQUIRE(ended.wait_for(kPatience) == std::future_status::ready);
  CHECK(ended.get() == ErrorCode::kTimedOut);
}

TEST_CASE("a slow body that keeps up the least rate may take longer than the idle time") {
  BodyServer server({.idle_timeout = milliseconds(2000), .min_bytes_per_second = 1});
  const RawClient slow(server.port, "PUT / HTTP/1.1\r\nContent-Length: 110\r\n\r\n");
  CHECK(slow.trickle().starts_with("HTTP/1.1 200"));
}

TEST_CASE("a client that waits to be told to go on is told so, though its body is empty") {
  BodyServer server({});
  const RawClient client(server.port,
                         "PUT / HTTP/1.1\r\nContent-Length: 0\r\nExpect: 100-continue\r\n\r\n");
  CHECK(client.read().starts_with("HTTP/1.1 100"));
}

TEST_CASE("a full server makes room by closing an idle or a stalled connection") {
  BodyServer server({.max_connections = 2, .idle_timeout = std::chrono::hours(1)});
  const RawClient stalled(server.port, kLongPut);
  const RawClient idle(server.port, "");
  CHECK(server.status_of_get() == 200);

  const RawClient second(server.port,
                         "PUT / HTTP/1.1\r\nContent-Length: 9\r\n"
                         "Expect: 100-continue\r\n\r\n");
  CHECK(second.read().starts_with("HTTP/1.1 100"));
  CHECK(server.status_of_get() == 200);
  CHECK(idle.read().empty());
  CHECK(stalled.read().empty());
}

}  // namespace
}  // namespace xlfs::http
