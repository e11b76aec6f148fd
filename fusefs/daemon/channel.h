#pragma once

#include <map>
#include <optional>

#include "engine/api/object.h"
#include "engine/base/descriptor.h"

namespace xlfs {

// What one process of a daemon tells another. A keeper may be of an older release than the others,
// so kinds and fields are only ever added, and unknown ones are ignored.
struct Message {
  std::string kind;
  Metadata fields;
  std::map<std::string, Descriptor, std::less<>> descriptors;

  std::string field(std::string_view name) const { return std::string(value_of(fields, name)); }
  uint64_t number(std::string_view name) const {
    return parse_integer<uint64_t>(field(name)).value_or(0);
  }
};

// One end of a connection between two processes. Any thread may send, and one may receive.
class Channel {
 public:
  static Result<std::pair<Channel, Channel>> make_pair();
  Channel() = default;
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  int descriptor() const { return socket_.get(); }
  explicit operator bool() const { return static_cast<bool>(socket_); }

  // The descriptors stay open here too. A failure shows when the other end is found closed.
  void send(std::string_view kind, const Metadata& fields = {},
            const std::map<std::string, int>& descriptors = {}) const;
  // Waits. Gives nothing once the other end is closed.
  std::optional<Message> receive() const;

 private:
  Descriptor socket_;
};

}  // namespace xlfs
