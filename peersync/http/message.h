#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/result.h"
#include "engine/base/uuid.h"

namespace xlfs::http {

// Header fields in the order given. Names are compared without regard to case.
class Headers {
 public:
  using Field = std::pair<std::string, std::string>;

  // The first value, or "" if there is none.
  std::string_view get(std::string_view name) const;
  bool has(std::string_view name) const;
  void add(std::string_view name, std::string_view value);
  void set(std::string_view name, std::string_view value);
  void erase(std::string_view name);

  auto begin() const { return fields_.begin(); }
  auto end() const { return fields_.end(); }

 private:
  std::vector<Field> fields_;
};

// Whether HTTP can carry this field unchanged.
bool is_valid_field(std::string_view name, std::string_view value);

// Decoded query parameters.
using Query = std::map<std::string, std::string, std::less<>>;

// Takes the next piece of a body.
using Sink = std::function<Result<void>(std::string_view bytes)>;

// A body that arrives in pieces. Nothing read from it can be trusted until it has reported its end.
class BodyReader {
 public:
  virtual ~BodyReader() = default;
  // Fills some of `out`, which is not empty. Gives 0 only at the end of a complete body.
  virtual Result<size_t> read(std::span<char> out) = 0;

  // Fills all of `out` unless the body ends first.
  Result<size_t> read_fully(std::span<char> out);
  // The rest of the body. Fails with kTooLarge past `limit_bytes`.
  Result<std::string> read_all(size_t limit_bytes);
};

// A body that is already in memory. The bytes must outlive the reader.
class MemoryReader : public BodyReader {
 public:
  explicit MemoryReader(std::string_view bytes) : rest_(bytes) {}
  Result<size_t> read(std::span<char> out) override;

 private:
  std::string_view rest_;
};

// A request as a handler sees it. It lasts until the reply, streamed or not, has been sent.
struct Request {
  std::string method;
  // The path, percent-decoded.
  std::string path;
  // The path as it was sent, without the query.
  std::string raw_path;
  // Holds only the first value of a repeated parameter.
  Query query;
  std::string raw_query;
  Headers headers;
  // Absent if the sender did not state the body's length.
  std::optional<uint64_t> body_bytes;
  BodyReader* body = nullptr;
  // The caller's user id and groups, on a Unix socket. The first group is its own.
  std::optional<uid_t> local_uid;
  std::vector<gid_t> local_groups;
  // The caller's IP address, without a port. Empty on a Unix socket.
  std::string remote_address;
  // Whether the request came over TLS or inside a sealed call.
  bool is_secure = false;
  // Whether the caller has hung up or the server is stopping. Long handlers poll it.
  std::function<bool()> abandoned;
  // The xlfs peer that sent the request, if it came inside a sealed call.
  std::optional<Uuid> sealed_by;

  // The query parameter, or "" if it is absent.
  std::string_view parameter(std::string_view name) const;
};

struct Response {
  int status = 200;
  Headers headers;
  std::string body;
  // If set, it replaces `body`. It runs after the headers are sent, except for HEAD, and each piece
  // goes out at once. An error breaks the connection, so a short body cannot pass for a whole one.
  std::function<Result<void>(const Sink&)> stream;
  // The length of what `stream` writes. If absent the reply is chunked.
  std::optional<uint64_t> stream_bytes;
};

using Handler = std::function<Response(Request&)>;

}  // namespace xlfs::http
