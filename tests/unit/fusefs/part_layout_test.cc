#include <doctest/doctest.h>

#include <random>

#include "fusefs/journal/file_parts.h"

namespace xlfs {
namespace {

class SizedPart final : public Part {
 public:
  explicit SizedPart(uint64_t size_bytes) : size_bytes_(size_bytes) {}
  uint64_t size_bytes() const override { return size_bytes_; }
  PartId id() const override { return id_; }
  Result<void> read(uint64_t, std::span<char>) const override {
    return Error{ErrorCode::kIo, "cutting must read nothing"};
  }
  std::string reference() const override { return ""; }

 private:
  uint64_t size_bytes_;
  PartId id_{Uuid::random()};
};

Content content_of(const std::vector<uint64_t>& sizes) {
  std::vector<PartPtr> parts;
  for (const uint64_t size : sizes) parts.push_back(std::make_shared<SizedPart>(size));
  return Content(parts);
}

uint64_t rewritten_bytes(const Content& content) {
  uint64_t bytes = 0;
  for (const ByteRange range : cut_into_parts(content)) {
    const std::vector<Extent> extents = content.slice(range.first, range.last);
    if (extents.size() > 1 || !extents[0].is_whole_part()) bytes += range.last - range.first;
  }
  return bytes;
}

TEST_CASE("the largest file fits in S3's parts") {
  Content content;
  content.resize(kMaxObjectBytes, 1);
  const std::vector<ByteRange> ranges = cut_into_parts(content);
  CHECK(ranges.size() <= kMaxParts);
  CHECK(ranges.back().last == kMaxObjectBytes);
  CHECK(grid_cell(kMaxObjectBytes - 1).last - ranges.back().first <= 5 * kGiB);
}

TEST_CASE("changing one byte rewrites one part") {
  Content content = content_of(std::vector<uint64_t>(64, 16 * kMiB));
  CHECK(rewritten_bytes(content) == 0);
  content.put({.offset = 500 * kMiB, .length = 1, .tick = 1});
  CHECK(rewritten_bytes(content) == 16 * kMiB);
}

TEST_CASE("only the last part is short, whatever the parts were") {
  std::mt19937_64 random(3);
  for (int round = 0; round < 300; ++round) {
    std::vector<uint64_t> sizes(1 + random() % 12);
    for (uint64_t& size : sizes) size = 1 + random() % (24 * kMiB);
    Content content = content_of(sizes);
    content.put({.offset = random() % (200 * kMiB), .length = 1 + random() % kMiB, .tick = 1});
    uint64_t at = 0;
    for (const ByteRange range : cut_into_parts(content)) {
      REQUIRE(range.first == at);
      REQUIRE((range.last - range.first >= kMinPartBytes || range.last == content.size()));
      at = range.last;
    }
    REQUIRE(at == content.size());
  }
}

}  // namespace
}  // namespace xlfs
