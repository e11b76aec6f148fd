#include "engine/log/log_format.h"

#include <xxhash.h>

#include "engine/base/codec.h"
#include "engine/base/little_endian.h"
#include "engine/drive/checked_file.h"

namespace xlfs {
namespace {

constexpr std::string_view kSegmentKind = "LSEG";
constexpr size_t kChecksumBytes = 8;
constexpr uint64_t kStartsRecord = 1;
constexpr uint64_t kEndsRecord = 2;

uint64_t checksum_of(std::string_view checked, SegmentId segment, uint64_t offset) {
  const uint64_t seed = segment.nonce + segment.number * kMaxSegmentBytes + offset;
  return XXH3_64bits_withSeed(checked.data(), checked.size(), seed);
}

}  // namespace

std::string LogHead::encode() const {
  Encoder out;
  out.number(promised).number(generation).number(nonce).number(segment_bytes);
  return out.number(first_segment).number(first_sequence).number(durable).take();
}

Result<LogHead> LogHead::decode(std::string_view bytes) {
  Decoder in(bytes);
  const LogHead head{in.number(), in.number(), in.number(), in.number(),
                     in.number(), in.number(), in.number()};
  if (!in.ok() || head.first_sequence == 0 || head.segment_bytes < kMinSegmentBytes ||
      head.segment_bytes > kMaxSegmentBytes) {
    return Error(ErrorCode::kCorrupt, "a log's head is damaged");
  }
  return head;
}

std::string SegmentId::encode() const {
  std::string bytes = wrap_checked(kSegmentKind, Encoder().number(nonce).number(number).str());
  bytes.resize(kSegmentHeaderBytes);
  return bytes;
}

std::optional<SegmentId> SegmentId::decode(std::string_view bytes) {
  const auto payload = unwrap_checked(kSegmentKind, bytes);
  if (!payload) return std::nullopt;
  Decoder in(*payload);
  const SegmentId id{in.number(), in.number()};
  return in.ok() ? std::optional(id) : std::nullopt;
}

void append_frame(std::string& out, SegmentId segment, uint64_t offset, const Frame& frame) {
  const size_t start = out.size();
  out.append(kChecksumBytes, '\0');
  append_little_endian(out, frame.sequence, 8);
  append_little_endian(out, frame.bytes.size(), 4);
  append_little_endian(
      out, (frame.starts_record ? kStartsRecord : 0) | (frame.ends_record ? kEndsRecord : 0), 1);
  out += frame.bytes;
  const std::string_view checked = std::string_view(out).substr(start + kChecksumBytes);
  store_little_endian(out.data() + start, checksum_of(checked, segment, offset), kChecksumBytes);
}

std::optional<Frame> parse_frame(std::string_view image, SegmentId segment, uint64_t offset) {
  if (offset > image.size() || image.size() - offset < kFrameHeaderBytes) return std::nullopt;
  std::string_view bytes = image.substr(offset);
  const uint64_t size = load_little_endian(bytes.substr(16, 4));
  if (size > bytes.size() - kFrameHeaderBytes) return std::nullopt;
  bytes = bytes.substr(0, kFrameHeaderBytes + size);
  if (load_little_endian(bytes.substr(0, kChecksumBytes)) !=
      checksum_of(bytes.substr(kChecksumBytes), segment, offset)) {
    return std::nullopt;
  }
  const uint64_t flags = load_little_endian(bytes.substr(20, 1));
  return Frame{load_little_endian(bytes.substr(8, 8)), (flags & kStartsRecord) != 0,
               (flags & kEndsRecord) != 0, bytes.substr(kFrameHeaderBytes)};
}

}  // namespace xlfs
