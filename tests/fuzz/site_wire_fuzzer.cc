#include "peersync/remote/site_wire.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

template <typename Message>
void check_round_trip(std::string_view input, Result<Message> (*decode)(std::string_view)) {
  const auto message = decode(input);
  if (!message) return;
  const std::string bytes = site_wire::encode(*message);
  const auto again = decode(bytes);
  invariant(again && site_wire::encode(*again) == bytes, "a message changed on its way");
}

// What a site and a mount of its URL say to each other.
void fuzz(std::string_view input) {
  check_round_trip(input, site_wire::decode_page);
  check_round_trip(input, site_wire::decode_batch);
  check_round_trip(input, site_wire::decode_move);
  check_round_trip(input, site_wire::decode_verdict);
  check_round_trip(input, site_wire::decode_capacity);
}

Seeds seeds() {
  using namespace site_wire;
  const Page page{
      .entries = {{.name = "d/"}, {.name = "f", .version = ObjectVersion{.size_bytes = 5}}},
      .next = "f"};
  const Write write{.key = "f",
                    .user = {{"mode", "33188"}},
                    .sources = {{.key = "old", .etag = "e"}},
                    .runs = {{Run::Kind::kInline, 2}, {Run::Kind::kStored, 3}, {.length = 9}},
                    .inline_bytes = "ab"};
  return {encode(page), encode(WriteBatch{.writes = {write, {.key = "g", .is_removal = true}}}),
          encode(DirectoryMove()), encode(DirectoryMover::Verdict()), encode(Capacity())};
}

const Fuzzer kFuzzer("site_wire", fuzz, seeds);

}  // namespace
}  // namespace xlfs
