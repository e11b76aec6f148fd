#include "engine/meta/version_view.h"
#include "engine/parts/part_kinds.h"
#include "engine/patch/patch_codec.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

constexpr uint64_t kSizeBytes = 300;
constexpr const char* kEntryKey = "x-minio-internal-xlfs-patch";

PartPtr part_of(std::string_view bytes) {
  return std::make_shared<MemoryPart>(std::make_shared<const std::string>(bytes),
                                      PartId{Uuid::random()});
}

void fuzz(std::string_view input) {
  StoredVersion entry{.stamp = from_unix_ns(1000), .system = {{kEntryKey, std::string(input)}}};
  if (const auto patch = patch_entry_of(entry)) {
    set_patch_entry(entry, *patch);
    invariant(bases_of(entry).size() == patch->bases.size(), "the entry of a patch changed");
  }

  const std::vector<ContentId> bases{{Uuid::random()}};
  const std::vector<PartPtr> old{part_of(std::string(200, 'o'))};
  auto slices = decode_patch(std::vector{part_of(input)}, bases, kSizeBytes);
  if (slices) slices = resolve_bases(*slices, {{bases[0], whole_slices(old)}});
  if (!slices) return;
  std::string bytes(kSizeBytes, '\0');
  const Slices cells = whole_slices(parts_by_cell(*slices, bases[0]));
  invariant(cells.back().end() == kSizeBytes && read_slices(cells, 0, bytes).ok(),
            "a patch that was accepted cannot be read");
}

Seeds seeds() {
  const PartPtr base = std::make_shared<BasePart>(ContentId{Uuid::random()});
  Slices slices;
  for (const Slice& slice :
       Slices{{0, 100, base}, {0, 5, part_of("fresh")}, {0, 45}, {0, 150, base, 20}})
    append_slice(slices, slice);
  const PartPtr pack = encode_patch(slices).parts.back();
  std::string bytes(pack->size_bytes(), '\0');
  pack->read(0, bytes).take();
  StoredVersion entry;
  set_patch_entry(entry, {kSizeBytes, 255, {{{Uuid::random()}, from_unix_ns(5)}}});
  return {bytes, entry.system.at(kEntryKey)};
}

const Fuzzer kFuzzer("patch", fuzz, seeds);

}  // namespace
}  // namespace xlfs
