#include "peersync/http/request_stream.h"

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <limits>
#include <tuple>

#include "peersync/http/syntax.h"

namespace xlfs::http {
namespace {

namespace beast = boost::beast;

constexpr size_t kReceiveBytes = 16 * 1024;

std::string_view view(beast::string_view text) {
  return {text.data(), text.size()};
}

Error malformed(std::string_view why) {
  return invalid("malformed HTTP request: ", why);
}

Result<void> parse_target(std::string_view target, Request& request) {
  std::tie(request.raw_path, request.raw_query) = split_once(target, '?');
  auto path = percent_decode(request.raw_path);
  auto parameters = parse_query(request.raw_query);
  if (!target.starts_with('/') || !path || !parameters) return malformed("bad target");
  request.path = std::move(*path);
  request.query.insert(parameters->begin(), parameters->end());
  return {};
}

}  // namespace

class RequestStream::Parser : public beast::http::basic_parser<true> {
 public:
  Request request;
  std::string target;
  bool http_1_1 = false;
  // Where the bytes of a chunked body go.
  std::span<char> out;

 private:
  using Text = beast::string_view;
  using Failure = beast::error_code;

  void on_request_impl(beast::http::verb, Text method, Text raw, int version, Failure&) override {
    request.method = view(method);
    target = view(raw);
    http_1_1 = version >= 11;
  }
  void on_field_impl(beast::http::field, Text name, Text value, Failure&) override {
    request.headers.add(view(name), view(value));
  }
  size_t on_chunk_body_impl(uint64_t, Text bytes, Failure&) override {
    const size_t count = view(bytes).copy(out.data(), out.size());
    out = out.subspan(count);
    return count;
  }

  void on_response_impl(int, Text, int, Failure&) override {}
  void on_header_impl(Failure&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, Failure&) override {}
  size_t on_body_impl(Text, Failure&) override { return 0; }
  void on_chunk_header_impl(uint64_t, Text, Failure&) override {}
  void on_finish_impl(Failure&) override {}
};

RequestStream::RequestStream(BodyReader& input, uint32_t max_header_bytes)
    : input_(input), max_header_bytes_(max_header_bytes) {}

RequestStream::~RequestStream() = default;

Result<void> RequestStream::receive() {
  buffer_.erase(0, std::exchange(parsed_, 0));
  const size_t kept = buffer_.size();
  if (kept > max_header_bytes_) {
    return Error(ErrorCode::kTooLarge, "the headers are over ", max_header_bytes_, " bytes");
  }
  buffer_.resize(kept + kReceiveBytes);
  const auto count = input_.read(std::span(buffer_).subspan(kept));
  buffer_.resize(kept + (count ? *count : 0));
  if (!count) return count.error();
  if (*count == 0) return Error(ErrorCode::kUnavailable, "the connection closed mid-request");
  return {};
}

Result<void> RequestStream::parse_some() {
  if (parsed_ == buffer_.size()) XLFS_TRY(receive());
  beast::error_code failure;
  parsed_ += parser_->put(
      boost::asio::const_buffer(buffer_.data() + parsed_, buffer_.size() - parsed_), failure);
  if (failure == beast::http::error::need_more) return receive();
  if (failure) return malformed(failure.message());
  return {};
}

Result<Request> RequestStream::next() {
  // The parser gets a whole head at once, because its own limit counts only what it has not used.
  size_t end = 0;
  while ((end = buffer_.find("\r\n\r\n", parsed_)) == std::string::npos) XLFS_TRY(receive());
  if (end - parsed_ > max_header_bytes_) {
    return Error(ErrorCode::kTooLarge, "the headers are over ", max_header_bytes_, " bytes");
  }
  parser_ = std::make_unique<Parser>();
  parser_->header_limit(max_header_bytes_ + 4);
  parser_->body_limit(std::numeric_limits<uint64_t>::max());
  while (!parser_->is_header_done()) XLFS_TRY(parse_some());

  Request request = std::exchange(parser_->request, {});
  XLFS_TRY(parse_target(parser_->target, request));
  if (request.headers.has("transfer-encoding") &&
      (!parser_->chunked() || to_lower(request.headers.get("transfer-encoding")) != "chunked")) {
    return malformed("the only transfer encoding is chunked");
  }
  remaining_bytes_ = parser_->content_length().value_or(0);
  if (parser_->content_length()) request.body_bytes = remaining_bytes_;
  request.body = this;
  return request;
}

Result<size_t> RequestStream::read(std::span<char> out) {
  if (parser_->chunked()) {
    parser_->out = out;
    while (!parser_->is_done() && parser_->out.size() == out.size()) XLFS_TRY(parse_some());
    return out.size() - std::exchange(parser_->out, {}).size();
  }
  if (remaining_bytes_ == 0) return 0;
  out = out.first(std::min<uint64_t>(out.size(), remaining_bytes_));
  size_t count = buffer_.copy(out.data(), out.size(), parsed_);
  parsed_ += count;
  if (count == 0) count = XLFS_TRY(input_.read(out));
  if (count == 0) return Error(ErrorCode::kUnavailable, "the connection closed mid-request");
  remaining_bytes_ -= count;
  return count;
}

bool RequestStream::body_done() const {
  return parser_->chunked() ? parser_->is_done() : remaining_bytes_ == 0;
}

bool RequestStream::keep_alive() const {
  return parser_->http_1_1 && parser_->keep_alive();
}

std::string_view reason_phrase(int status) {
  return view(beast::http::obsolete_reason(beast::http::int_to_status(status)));
}

}  // namespace xlfs::http
