#include "peersync/gateway/sealed_call.h"

#include "engine/base/codec.h"
#include "engine/base/little_endian.h"
#include "engine/crypto/primitives.h"
#include "peersync/auth/signed_client.h"

namespace xlfs {
namespace {

constexpr size_t kSiteIdBytes = 16;
constexpr size_t kSaltBytes = 16;
constexpr size_t kLengthBytes = 4;
// The size of every frame of a body but the last.
constexpr size_t kFrameBytes = size_t{64} * 1024;
// The frame that holds the head may be longer than kFrameBytes, if the path is long.
constexpr size_t kMaxFrameBytes = 4 * kFrameBytes;
constexpr std::chrono::minutes kMaxClockDifference(15);

Error broken_seal() {
  return Error(ErrorCode::kUnavailable, "a sealed message was cut short or changed on its way");
}

// Seals one direction of a call. Frames are numbered, so none can be dropped, repeated or moved.
class FrameCipher {
 public:
  // A request uses one salt. Its reply uses that salt followed by one of its own.
  FrameCipher(const SealedEnds& ends, std::string_view salts)
      : cipher_(crypto::hmac_sha256(ends.secret, concat("xlfs sealed call 2\n", ends.caller.bytes(),
                                                        ends.callee.bytes(), salts))) {}

  void seal(std::string_view plain, std::string& out) {
    append_little_endian(out, plain.size(), kLengthBytes);
    cipher_.seal(next_nonce(), "", plain, out);
  }
  void seal_in_frames(std::string_view bytes, std::string& out) {
    for (size_t at = 0; at < bytes.size(); at += kFrameBytes)
      seal(bytes.substr(at, kFrameBytes), out);
  }
  // `sealed` is what follows a frame's length.
  Result<std::string> open(std::string_view sealed) {
    std::string plain;
    if (!cipher_.open(next_nonce(), "", sealed, plain)) return broken_seal();
    return plain;
  }

 private:
  std::string next_nonce() {
    std::string nonce(crypto::kNonceBytes - 8, '\0');
    append_little_endian(nonce, frames_++, 8);
    return nonce;
  }

  crypto::Aead cipher_;
  uint64_t frames_ = 0;
};

Result<size_t> sealed_size_in(std::string_view length) {
  const uint64_t size = load_little_endian(length.substr(0, kLengthBytes));
  if (size > kMaxFrameBytes) return broken_seal();
  return size + crypto::kTagBytes;
}

template <typename Fields>
void put_fields(Encoder& out, const Fields& fields) {
  out.number(std::distance(fields.begin(), fields.end()));
  for (const auto& [name, value] : fields) out.bytes(name).bytes(value);
}

void take_fields(Decoder& in, const std::function<void(std::string_view, std::string_view)>& add) {
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    const std::string_view name = in.bytes();
    add(name, in.bytes());
  }
}

Result<std::string> read_exactly(http::BodyReader& source, size_t size) {
  std::string bytes(size, '\0');
  if (XLFS_TRY(source.read_fully(bytes)) != size) return broken_seal();
  return bytes;
}

Result<std::string> read_sealed_frame(http::BodyReader& source) {
  return read_exactly(source,
                      XLFS_TRY(sealed_size_in(XLFS_TRY(read_exactly(source, kLengthBytes)))));
}

// Reads `first`, and then each piece that `next_piece` gives, until a piece is empty.
class PieceReader final : public http::BodyReader {
 public:
  PieceReader(std::string first, std::function<Result<std::string>()> next_piece)
      : piece_(std::move(first)), next_piece_(std::move(next_piece)) {}

  Result<size_t> read(std::span<char> out) override {
    if (taken_ == piece_.size()) {
      piece_ = XLFS_TRY(next_piece_());
      taken_ = 0;
    }
    const size_t count = piece_.copy(out.data(), out.size(), taken_);
    taken_ += count;
    return count;
  }

 private:
  std::string piece_;
  size_t taken_ = 0;
  const std::function<Result<std::string>()> next_piece_;
};

// Takes a sealed reply as it arrives: a salt, the head, the body, and an empty frame.
class ReplyOpener {
 public:
  ReplyOpener(const SealedEnds& ends, std::string salt, const http::ClientRequest& request)
      : ends_(ends), salt_(std::move(salt)), request_(request) {}

  Result<void> take(std::string_view bytes) {
    unopened_ += bytes;
    std::string_view rest = unopened_;
    if (!cipher_) {
      if (rest.size() < kSaltBytes) return {};
      cipher_.emplace(ends_, concat(salt_, rest.substr(0, kSaltBytes)));
      rest.remove_prefix(kSaltBytes);
    }
    while (rest.size() >= kLengthBytes) {
      const size_t size = XLFS_TRY(sealed_size_in(rest));
      if (rest.size() < kLengthBytes + size) break;
      XLFS_TRY(take_frame(XLFS_TRY(cipher_->open(rest.substr(kLengthBytes, size)))));
      rest.remove_prefix(kLengthBytes + size);
    }
    unopened_.erase(0, unopened_.size() - rest.size());
    return {};
  }

  Result<http::ClientResponse> finish() {
    if (!has_ended_) return broken_seal();
    return std::move(reply_);
  }

 private:
  Result<void> take_frame(const std::string& plain) {
    if (reply_.status == 0) {
      Decoder in(plain);
      reply_.status = static_cast<int>(in.up_to(999));
      take_fields(in, [this](auto name, auto value) { reply_.headers.add(name, value); });
      return in.ok() && reply_.status != 0 ? Result<void>() : broken_seal();
    }
    has_ended_ = plain.empty();
    if (request_.sink && reply_.ok()) return has_ended_ ? Result<void>() : request_.sink(plain);
    reply_.body += plain;
    if (reply_.body.size() <= request_.max_reply_bytes) return {};
    return Error(ErrorCode::kTooLarge, "the peer's reply is over ", request_.max_reply_bytes,
                 " bytes");
  }

  const SealedEnds& ends_;
  const std::string salt_;
  const http::ClientRequest& request_;
  std::optional<FrameCipher> cipher_;
  std::string unopened_;
  http::ClientResponse reply_;
  bool has_ended_ = false;
};

// What must last for as long as the reply to an opened request is being sent.
struct OpenedCall {
  SealedEnds ends;
  std::optional<FrameCipher> cipher;
  http::Request request;
  std::optional<PieceReader> body;
};

Result<void> open_head(OpenedCall& call, std::string_view head, const http::Request& outer,
                       Timestamp now) {
  Decoder in(head);
  const Timestamp sent_at = in.time();
  http::Request& request = call.request;
  request = {.method = in.string(),
             .path = in.string(),
             .remote_address = outer.remote_address,
             .is_secure = true,
             .abandoned = outer.abandoned};
  take_fields(in, [&](auto name, auto value) { request.query.emplace(name, value); });
  take_fields(in, [&](auto name, auto value) { request.headers.add(name, value); });
  request.body_bytes = in.number();
  if (!in.ok() || !request.path.starts_with('/')) return broken_seal();
  if (sent_at < now - kMaxClockDifference || sent_at > now + kMaxClockDifference) {
    return Error(ErrorCode::kNotPermitted,
                 "the clocks of the two sites are over 15 minutes apart; run NTP on both");
  }
  const auto next_piece = [&call, &outer,
                           left = *request.body_bytes]() mutable -> Result<std::string> {
    if (left == 0) return outer.body->read_all(0);
    std::string plain = XLFS_TRY(call.cipher->open(XLFS_TRY(read_sealed_frame(*outer.body))));
    if (plain.empty() || plain.size() > left) return broken_seal();
    left -= plain.size();
    return plain;
  };
  request.body = &call.body.emplace("", next_piece);
  return {};
}

http::Response seal_reply(const std::shared_ptr<OpenedCall>& call, std::string_view salt,
                          http::Response reply) {
  http::Response outer{.body = random_bytes(kSaltBytes)};
  call->cipher.emplace(call->ends, concat(salt, outer.body));
  if (!reply.headers.has("Content-Length") && (!reply.stream || reply.stream_bytes)) {
    reply.headers.add("Content-Length", concat(reply.stream_bytes.value_or(reply.body.size())));
  }
  Encoder head;
  put_fields(head.number(reply.status), reply.headers);
  call->cipher->seal(head.str(), outer.body);
  const bool has_body = call->request.method != "HEAD";
  if (!has_body || !reply.stream) {
    if (has_body) call->cipher->seal_in_frames(reply.body, outer.body);
    call->cipher->seal("", outer.body);
    return outer;
  }
  outer.stream = [call, start = std::exchange(outer.body, {}),
                  stream = std::move(reply.stream)](const http::Sink& sink) -> Result<void> {
    XLFS_TRY(sink(start));
    XLFS_TRY(stream([&](std::string_view bytes) -> Result<void> {
      for (size_t at = 0; at < bytes.size(); at += kFrameBytes) {
        std::string frame;
        call->cipher->seal(bytes.substr(at, kFrameBytes), frame);
        XLFS_TRY(sink(frame));
      }
      return {};
    }));
    std::string end;
    call->cipher->seal("", end);
    return sink(end);
  };
  return outer;
}

}  // namespace

Result<http::ClientResponse> send_sealed(http::Client& client, const SealedEnds& ends,
                                         Timestamp now, http::ClientRequest request) {
  const std::string salt = random_bytes(kSaltBytes);
  FrameCipher cipher(ends, salt);
  const uint64_t body_bytes =
      request.stream != nullptr ? request.stream_bytes : request.body.size();
  const uint64_t sealed_bytes = body_bytes + (body_bytes + kFrameBytes - 1) / kFrameBytes *
                                                 (kLengthBytes + crypto::kTagBytes);
  Encoder head;
  head.time(now).bytes(request.method).bytes(request.path);
  put_fields(head, request.query);
  put_fields(head, request.headers);
  head.number(body_bytes);

  ReplyOpener opener(ends, salt, request);
  http::ClientRequest outer{
      .method = "POST",
      .path = std::string(kSealedPath),
      .body = concat(ends.caller.bytes(), salt),
      .sink = [&opener](std::string_view bytes) { return opener.take(bytes); },
      .connect_timeout = request.connect_timeout,
      .stall_timeout = request.stall_timeout,
      .cancelled = request.cancelled};
  cipher.seal(head.str(), outer.body);
  std::optional<PieceReader> frames;
  if (request.stream != nullptr) {
    outer.stream_bytes = outer.body.size() + sealed_bytes;
    outer.stream = &frames.emplace(
        std::exchange(outer.body, {}), [&, left = body_bytes]() mutable -> Result<std::string> {
          const std::string plain =
              XLFS_TRY(read_exactly(*request.stream, std::min<uint64_t>(left, kFrameBytes)));
          left -= plain.size();
          std::string frame;
          cipher.seal_in_frames(plain, frame);
          return frame;
        });
  } else {
    outer.body.reserve(outer.body.size() + sealed_bytes);
    cipher.seal_in_frames(std::exchange(request.body, {}), outer.body);
  }
  const http::ClientResponse reply = XLFS_TRY(client.send(outer));
  if (reply.ok()) return opener.finish();
  return Error(reply.status == 403 ? ErrorCode::kAccessDenied : ErrorCode::kUnavailable,
               error_from_reply(reply).message);
}

Result<http::Response> answer_sealed(const http::Request& outer, const SealedCallee& callee) {
  const auto start = read_exactly(*outer.body, kSiteIdBytes + kSaltBytes);
  const auto sealed_head = start ? read_sealed_frame(*outer.body) : start;
  if (!sealed_head) return Error(ErrorCode::kAccessDenied, "this is not a sealed call");
  const Uuid caller = *Uuid::from_bytes(std::string_view(*start).substr(0, kSiteIdBytes));
  const std::string salt = start->substr(kSiteIdBytes);
  for (std::string& secret : callee.secrets_of(caller)) {
    const auto call = std::make_shared<OpenedCall>();
    call->ends = {caller, callee.site, std::move(secret)};
    const auto head = call->cipher.emplace(call->ends, salt).open(*sealed_head);
    if (!head) continue;
    XLFS_TRY(open_head(*call, *head, outer, callee.now));
    return seal_reply(call, salt, callee.handle(call->ends, call->request));
  }
  return Error(ErrorCode::kAccessDenied,
               "the site there is no longer the one that joined, has removed this one, or has "
               "another secret for it");
}

}  // namespace xlfs
