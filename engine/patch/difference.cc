#include "engine/patch/difference.h"

#include <algorithm>
#include <cstring>

#include "engine/patch/part_layout.h"

namespace xlfs {
namespace {

// Bytes are compared in chunks of this size.
constexpr uint64_t kChunkBytes = 4 * kKiB;
// How far from its expected place a chunk is looked for.
constexpr uint64_t kSearchBytes = 4 * kMiB;
// The first search comes after this many bytes in a row have differed.
constexpr uint64_t kFirstSearchAfterBytes = 4 * kChunkBytes;
// After this many, the comparison skips to the next cell of the grid.
constexpr uint64_t kSkipAfterBytes = 4 * kMiB;

bool is_new(const Slice& slice) {
  return !slice.is_hole() && as_base(slice.part) == nullptr;
}

// Finds the chunks of a new file in an old one.
class Matcher {
 public:
  explicit Matcher(const OpenVersion& old)
      : old_(whole_slices(old.parts)), size_(old.version.size_bytes) {}

  // Where the old file has `chunk`, which the new one has at `offset`.
  std::optional<uint64_t> find(uint64_t offset, std::string_view chunk) {
    if (!is_at(offset + shift_, chunk) && !search(offset, chunk)) {
      unmatched_bytes_ += chunk.size();
      return std::nullopt;
    }
    unmatched_bytes_ = 0;
    // Each search that fails makes the next one rarer, and each long match makes it less so.
    if ((matched_bytes_ += chunk.size()) % kSearchBytes < chunk.size()) {
      search_after_bytes_ = std::max(kFirstSearchAfterBytes, search_after_bytes_ / 2);
    }
    return offset + shift_;
  }

  bool is_lost() const { return unmatched_bytes_ >= kSkipAfterBytes; }
  void note_skipped(uint64_t bytes) { unmatched_bytes_ += bytes; }

 private:
  bool load(uint64_t first, uint64_t last) {
    window_first_ = first;
    window_.resize(std::min(last, size_) - first);
    if (!read_slices(old_, first, window_)) window_.clear();
    return !window_.empty();
  }

  bool is_at(uint64_t place, std::string_view chunk) {
    const uint64_t end = place + chunk.size();
    if (place >= size_ || end > size_) return false;
    if ((place < window_first_ || end > window_first_ + window_.size()) &&
        !load(place, std::max(end, (place / kBlockBytes + 1) * kBlockBytes))) {
      return false;
    }
    return std::string_view(window_).substr(place - window_first_, chunk.size()) == chunk;
  }

  bool search(uint64_t offset, std::string_view chunk) {
    if (unmatched_bytes_ < search_after_bytes_ || chunk.size() < kChunkBytes) return false;
    search_after_bytes_ *= 2;
    if (shift_ != 0 && is_at(offset, chunk)) {
      shift_ = 0;
      return true;
    }
    const uint64_t expected = std::min(offset + shift_, size_);
    const uint64_t first = expected - std::min(expected, kSearchBytes);
    if (!load(first, expected + kSearchBytes)) return false;
    const void* const found = memmem(window_.data(), window_.size(), chunk.data(), chunk.size());
    if (found == nullptr) return false;
    shift_ = first + (static_cast<const char*>(found) - window_.data()) - offset;
    return true;
  }

  const Slices old_;
  const uint64_t size_;
  // What to add to an offset of the new file to get the old one's. It may wrap around.
  uint64_t shift_ = 0;
  uint64_t matched_bytes_ = 0;
  uint64_t unmatched_bytes_ = 0;
  uint64_t search_after_bytes_ = kFirstSearchAfterBytes;
  uint64_t window_first_ = 0;
  std::string window_;
};

}  // namespace

Slices share_same_parts(std::span<const Slice> fresh, const OpenVersion& old) {
  const PartPtr base = std::make_shared<BasePart>(content_of(old.version));
  const Slices before = flattened(whole_slices(old.parts));
  Slices shared;
  for (const Slice& slice : flattened(fresh)) {
    for (const Slice& other : overlapping(before, slice.offset, slice.end())) {
      const Slice ours = slice.clipped(other.offset, other.end());
      const Slice theirs = other.clipped(slice.offset, slice.end());
      const bool is_same = ours.part && theirs.part ? ours.part->id() == theirs.part->id() &&
                                                          ours.source_offset == theirs.source_offset
                                                    : ours.part == theirs.part;
      append_slice(shared, is_same ? Slice{0, ours.length, base, ours.offset} : ours);
    }
    if (slice.end() > old.version.size_bytes)
      append_slice(shared, slice.clipped(old.version.size_bytes, slice.end()));
  }
  return shared;
}

Result<Slices> share_equal_bytes(std::span<const Slice> fresh, const OpenVersion& old,
                                 uint64_t first) {
  const PartPtr base = std::make_shared<BasePart>(content_of(old.version));
  const uint64_t limit = old.version.size_bytes + kSearchBytes;
  Matcher matcher(old);
  Slices shared;
  uint64_t at = 0;
  const auto keep_until = [&](uint64_t last) {
    for (const Slice& slice : overlapping(fresh, at, last))
      append_slice(shared, slice.clipped(at, last));
    at = last;
  };
  std::string block;
  for (size_t next = 0; next < fresh.size();) {
    const auto is_compared = [&](const Slice& slice) {
      return is_new(slice) && slice.end() > first;
    };
    const bool compares = is_compared(fresh[next]);
    while (next < fresh.size() && is_compared(fresh[next]) == compares) ++next;
    const uint64_t end = fresh[next - 1].end();
    while (compares && at < std::min(end, limit)) {
      const uint64_t start = at;
      block.resize(std::min(end, (start / kBlockBytes + 1) * kBlockBytes) - start);
      XLFS_TRY(read_slices(fresh, start, block));
      while (at < start + block.size()) {
        const std::string_view chunk =
            std::string_view(block).substr(at - start, kChunkBytes - at % kChunkBytes);
        if (const auto place = matcher.find(at, chunk)) {
          append_slice(shared, {0, chunk.size(), base, *place});
          at += chunk.size();
        } else {
          keep_until(at + chunk.size());
        }
      }
      if (!matcher.is_lost() || at == end) continue;
      const uint64_t resume = std::min(end, grid_cell(at).last);
      matcher.note_skipped(resume - at);
      keep_until(resume);
    }
    if (at < end) keep_until(end);
  }
  return shared;
}

uint64_t new_bytes_in(std::span<const Slice> slices) {
  uint64_t bytes = 0;
  for (const Slice& slice : slices) bytes += is_new(slice) ? slice.length : 0;
  return bytes;
}

bool begins_with(const OpenVersion& fresh, const OpenVersion& old, uint64_t limit_bytes) {
  const uint64_t size = old.version.size_bytes;
  if (fresh.version.size_bytes < size) return false;
  const Slices ours = whole_slices(fresh.parts);
  const Slices theirs = whole_slices(old.parts);
  std::string a;
  std::string b;
  for (const Slice& slice : share_same_parts(ours, old)) {
    if (as_base(slice.part) != nullptr) continue;
    for (uint64_t at = slice.offset; at < std::min(slice.end(), size); at += a.size()) {
      a.resize(std::min({kBlockBytes, slice.end() - at, size - at}));
      b.resize(a.size());
      if (a.size() > limit_bytes || !read_slices(ours, at, a) || !read_slices(theirs, at, b) ||
          a != b)
        return false;
      limit_bytes -= a.size();
    }
  }
  return true;
}

}  // namespace xlfs
