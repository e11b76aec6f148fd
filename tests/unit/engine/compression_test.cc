// Reading S2. The end-to-end tests do the same with streams that real MinIO has written.

#include <doctest/doctest.h>

#include <random>

#include "engine/meta/version_view.h"
#include "engine/parts/encrypted_part.h"
#include "engine/read/version_decoder.h"
#include "tests/support/engine/s2_writer.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

std::string from_bytes(std::initializer_list<uint8_t> bytes) {
  return {bytes.begin(), bytes.end()};
}

std::string repeated(std::string_view pattern, size_t size_bytes) {
  std::string text;
  while (text.size() < size_bytes) text += pattern;
  return text.substr(0, size_bytes);
}

bool expands_to(std::string_view elements, const std::string& plain) {
  std::string out(plain.size(), '\0');
  return s2::decode_chunk(s2::compressed_chunk(plain, elements), out) && out == plain;
}

class CountingPart final : public BoundedPart {
 public:
  explicit CountingPart(std::string bytes)
      : BoundedPart(bytes.size(), PartId{Uuid::random()}), bytes_(std::move(bytes)) {}

  mutable uint64_t reads = 0;

 private:
  Result<void> read_within(uint64_t offset, std::span<char> out) const override {
    ++reads;
    bytes_.copy(out.data(), out.size(), offset);
    return {};
  }

  const std::string bytes_;
};

// A stream of blocks of unequal sizes, with padding at its end.
struct LongStream {
  static constexpr uint64_t kBlocks = 200;

  LongStream() {
    for (uint64_t i = 0; i < kBlocks; ++i) {
      starts.push_back({plain.size(), bytes.size()});
      const std::string block = repeated(concat("block ", i, ' '), 66000 + i);
      plain += block;
      bytes += s2::verbatim_chunk(block);
    }
    bytes += s2::chunk_of(0xfe, "padding");
  }

  // Each call opens the stream anew, as each ranged GET does.
  Result<std::string> read(uint64_t offset, uint64_t size_bytes) {
    if (!stored) stored = std::make_shared<CountingPart>(bytes);
    const CompressedPart part({1, plain.size()}, {stored, "name", [this] { return index; }}, cache);
    std::string out(size_bytes, '\0');
    XLFS_TRY(part.read(offset, out));
    return out;
  }
  void set_index() { index = s2::index_of(starts, {plain.size(), bytes.size()}); }

  std::string plain;
  std::string bytes = s2::identifier_chunk();
  std::vector<s2::Position> starts;
  std::string index;
  std::shared_ptr<CountingPart> stored;
  DecompressionCache cache;
};

TEST_CASE("a block is checked by the masked CRC-32C of Snappy's framing") {
  CHECK(s2::checksum_of("123456789") == std::rotr(uint32_t{0xe3069283}, 15) + 0xa282ead8);
}

TEST_CASE("each kind of element of a block expands as the format says") {
  const std::string abc = from_bytes({2 << 2}) + "abc";
  CHECK(expands_to(abc + from_bytes({1 | 2 << 2, 3}), "abcabcabc"));
  CHECK(expands_to(abc + from_bytes({2 | 1 << 2, 2, 0}), "abcbc"));
  CHECK(expands_to(abc + from_bytes({3 | 3 << 2, 1, 0, 0, 0}), "abccccc"));
  const std::string noise = pattern_bytes(0x301, 1);
  CHECK(expands_to(from_bytes({61 << 2, 0, 3}) + noise + from_bytes({1 | 3 << 5, 1}),
                   noise + noise.substr(0, 4)));

  const std::string seven = abc + from_bytes({1, 3});
  CHECK(expands_to(seven + from_bytes({1 | 4 << 2, 0}), repeated("abc", 7 + 8)));
  CHECK(expands_to(seven + from_bytes({1 | 5 << 2, 0, 9}), repeated("abc", 7 + 8 + 9)));
  CHECK(expands_to(seven + from_bytes({1 | 6 << 2, 0, 1, 1}), repeated("abc", 7 + 260 + 257)));
  CHECK(
      expands_to(seven + from_bytes({1 | 7 << 2, 0, 0, 0, 1}), repeated("abc", 7 + 65540 + 65536)));
  // A literal does not change the distance that is repeated.
  CHECK(expands_to(seven + from_bytes({0, 'x', 1, 0}), "abcabcaxcaxc"));
}

TEST_CASE("a block that reaches outside itself, or has another size, is refused") {
  const std::string abc = from_bytes({2 << 2}) + "abc";
  CHECK(expands_to(abc, "abc"));
  CHECK(!expands_to(abc, "ab"));
  CHECK(!expands_to(abc, std::string("abc\0", 4)));
  CHECK(!expands_to(abc + from_bytes({1, 0}), "abccccc"));
  CHECK(!expands_to(abc + from_bytes({1, 4}), "abcabca"));
  CHECK(!expands_to(abc + from_bytes({2, 1}), "abcc"));
  CHECK(!s2::measure_chunk(s2::chunk_of(0x02, "not skippable")));
  CHECK(!s2::measure_chunk(s2::chunk_of(0xff, "other!")));
  CHECK(!s2::measure_chunk(s2::verbatim_chunk(std::string(s2::kMaxBlockBytes + 1, 'x'))));
}

TEST_CASE_FIXTURE(LongStream, "ranges of a stream with no index cost one walk of it in all") {
  std::mt19937_64 random(1);
  constexpr uint64_t kRanges = 300;
  for (uint64_t i = 0; i < kRanges; ++i) {
    const uint64_t offset = random() % (plain.size() - 70000);
    const uint64_t size = random() % 70000;
    REQUIRE((read(offset, size).take() == plain.substr(offset, size)));
  }
  CHECK(stored->reads <= kBlocks + 2 * kBlocks + kRanges);
}

TEST_CASE_FIXTURE(LongStream, "small sequential reads decode each block once") {
  std::string found;
  while (found.size() < plain.size())
    found += read(found.size(), std::min<uint64_t>(30000, plain.size() - found.size())).take();
  CHECK((found == plain));
  CHECK(stored->reads <= 2 * kBlocks + 2);
}

TEST_CASE_FIXTURE(LongStream, "an index leads straight to a block") {
  set_index();
  CHECK((s2::parse_index(index, {plain.size(), bytes.size()}) == starts));
  CHECK(read(starts[150].plain + 5, 9).take() == plain.substr(starts[150].plain + 5, 9));
  CHECK(stored->reads == 2);
}

TEST_CASE_FIXTURE(LongStream, "a wrong index gives no wrong bytes") {
  const uint64_t offset = starts[150].plain + 5;
  SUBCASE("one of another stream is ignored") {
    index = s2::index_of(starts, {plain.size() + 1, bytes.size()});
    CHECK(read(offset, 9).take() == plain.substr(offset, 9));
  }
  SUBCASE("one that misplaces a block fails the read") {
    ++starts[150].plain;
    set_index();
    CHECK(read(offset, 9).is(ErrorCode::kCorrupt));
  }
}

TEST_CASE_FIXTURE(LongStream, "damage fails the reads that touch it, and no others") {
  SUBCASE("a flipped bit") {
    bytes[starts[7].stored + 100] ^= 1;
    CHECK(read(starts[7].plain + 60000, 1).is(ErrorCode::kCorrupt));
    CHECK(read(starts[8].plain, 7).take() == "block 8");
  }
  SUBCASE("a stream that is too short") {
    bytes.resize(starts.back().stored);
    CHECK(read(plain.size() - 1, 1).is(ErrorCode::kCorrupt));
  }
  SUBCASE("a stream that is too long") {
    plain.resize(starts.back().plain);
    CHECK(read(plain.size() - 1, 1).is(ErrorCode::kCorrupt));
  }
  CHECK(read(0, 7).take() == "block 0");
}

TEST_CASE("a part that is compressed and encrypted is not staged again in clear") {
  TestStore site({.encrypts = true});
  const std::string plain = repeated("no drive may hold these words", 100000);
  const std::string key(crypto::kKeyBytes, 'k');
  const PartPtr sealed = site->hold(dare::seal_all(key, s2::verbatim_chunk(plain)));
  DecompressionCache cache;
  const PartPtr part =
      std::make_shared<CompressedPart>(PartInfo{1, plain.size(), {Uuid::random()}},
                                       CompressedPart::Stream{std::make_shared<EncryptedPart>(
                                           sealed, sealed->id(), EncryptedPart::Keying{key})},
                                       cache);
  const PartPtr staged = site->restage(part).take();
  CHECK(staged->id() == part->id());
  CHECK((read_all({.version = {.size_bytes = plain.size()}, .parts = {staged}}).take() == plain));
  CHECK(!site.drives_hold("no drive may hold these words"));
}

TEST_CASE("only known schemes are decoded, and MinIO knows none that a support has") {
  const std::string scheme_key = "X-Minio-Internal-compression";
  const KeyRing ring(std::nullopt);
  StoredVersion version{.system = {{scheme_key, "klauspost/compress/s2"}}};
  CHECK(check_decodable(ring, "books", "k", version).ok());
  make_support(version);
  CHECK(version.system.at(scheme_key) == "xlfs/patch+s2");
  CHECK((is_compressed(version) && check_decodable(ring, "books", "k", version).ok()));
  version.system[scheme_key] = "some/later/scheme";
  CHECK(check_decodable(ring, "books", "k", version).is(ErrorCode::kUnsupported));
}

}  // namespace
}  // namespace xlfs
