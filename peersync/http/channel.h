#pragma once

#include <memory>
#include <span>

#include "engine/base/descriptor.h"
#include "engine/base/result.h"

struct ssl_st;

namespace xlfs::http {

class Certificate;

// Owns one accepted socket, and reads and writes it, plainly or through TLS. It never blocks.
class Channel {
 public:
  // What a read or write did. With no bytes and nothing to wait for, the input has ended.
  struct Step {
    size_t bytes = 0;
    // The poll() events after which to try again, with the same arguments.
    short wait_for = 0;
  };

  explicit Channel(int socket);

  int socket() const { return socket_.get(); }
  // Call it once the socket is readable, before the first read.
  bool opens_with_handshake() const;
  // Call it on the thread that will read and write. The handshake is part of the first read.
  Result<void> start_tls(Certificate& certificate);
  bool is_secure() const { return session_ != nullptr; }

  Result<Step> read(std::span<char> out);
  // `more` says that the next write follows at once.
  Result<Step> write(std::string_view bytes, bool more);
  void end_output();

 private:
  Result<Step> tls_step(int outcome, size_t bytes) const;

  std::unique_ptr<ssl_st, void (*)(ssl_st*)> session_;
  const Descriptor socket_;
};

}  // namespace xlfs::http
