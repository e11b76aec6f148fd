#pragma once

#include <optional>
#include <string>

#include "engine/api/record_log.h"

// The bytes of a RecordLog on a drive. xlfs-formats(5) describes them.
namespace xlfs {

constexpr std::string_view kLogHeadKind = "HEAD";
constexpr size_t kSegmentHeaderBytes = 64;
constexpr size_t kFrameHeaderBytes = 21;
constexpr uint64_t kMinSegmentBytes = 1024;
constexpr uint64_t kMaxSegmentBytes = uint64_t{64} << 20;

// Says which generation of a log is whole, and where it starts.
struct LogHead {
  // The highest generation that was ever begun, so that no number is used twice.
  uint64_t promised = 0;
  // 0 if there is none yet.
  uint64_t generation = 0;
  // A random number that tells this generation's bytes from what a recycled segment held before.
  uint64_t nonce = 0;
  uint64_t segment_bytes = 0;
  uint64_t first_segment = 0;
  Sequence first_sequence = 1;
  // The log is known to have been flushed at least up to this record.
  Sequence durable = 0;

  std::string encode() const;
  static Result<LogHead> decode(std::string_view bytes);
};

struct SegmentId {
  uint64_t nonce = 0;
  uint64_t number = 0;

  // Gives the segment's header, of kSegmentHeaderBytes.
  std::string encode() const;
  static std::optional<SegmentId> decode(std::string_view bytes);
};

// A record, or the piece of one that fits in a segment.
struct Frame {
  Sequence sequence = 0;
  bool starts_record = false;
  bool ends_record = false;
  std::string_view bytes;
};

// Appends a frame that will lie at `offset` in its segment.
void append_frame(std::string& out, SegmentId segment, uint64_t offset, const Frame& frame);
// The frame at `offset` in `image`, the bytes of a segment. Empty if the frame is torn or damaged,
// or is left over from an earlier use of the file.
std::optional<Frame> parse_frame(std::string_view image, SegmentId segment, uint64_t offset);

inline bool has_room_for_frame(uint64_t offset, uint64_t segment_bytes) {
  return offset + kFrameHeaderBytes < segment_bytes;
}

}  // namespace xlfs
