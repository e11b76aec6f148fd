#pragma once

#include <memory>

#include "peersync/http/message.h"

namespace xlfs::http {

// Splits a connection's bytes into requests. read() gives the body of the current request.
class RequestStream : public BodyReader {
 public:
  // `input` must outlive the stream.
  RequestStream(BodyReader& input, uint32_t max_header_bytes);
  ~RequestStream() override;

  // Reads the next head. Fails with kTooLarge or kInvalidArgument for a bad one, and with
  // kUnavailable when the input ends. Call it only when the last body has been read.
  Result<Request> next();
  Result<size_t> read(std::span<char> out) override;

  bool body_done() const;
  // Whether the client will send another request after this one.
  bool keep_alive() const;

 private:
  class Parser;

  Result<void> receive();
  Result<void> parse_some();

  BodyReader& input_;
  const uint32_t max_header_bytes_;
  std::unique_ptr<Parser> parser_;
  // Bytes that were received. Those before `parsed_` have been used.
  std::string buffer_;
  size_t parsed_ = 0;
  // What is left of a body with a stated length. Such a body bypasses the parser.
  uint64_t remaining_bytes_ = 0;
};

// "Not Found" for 404.
std::string_view reason_phrase(int status);

}  // namespace xlfs::http
