#define XXH_INLINE_ALL
#include <xxhash.h>

#include "engine/drive/format_json.h"
#include "engine/erasure/reed_solomon.h"
#include "engine/meta/bucket_metadata.h"
#include "engine/meta/key_name.h"
#include "engine/meta/marker_history.h"
#include "engine/meta/packed_versions.h"
#include "engine/meta/replication_marks.h"
#include "engine/meta/version_view.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

void append_big_endian(std::string& out, uint64_t value) {
  for (int shift = 24; shift >= 0; shift -= 8) out += static_cast<char>(value >> shift);
}

// A fuzzer cannot find the checksum by itself.
std::string file_with_body(std::string_view body, std::string_view inline_data = {}) {
  std::string file("XL2 \x01\x00\x03\x00\xc6", 9);
  append_big_endian(file, body.size());
  file.append(body).push_back('\xce');
  append_big_endian(file, XXH64(body.data(), body.size(), 0));
  return file.append(inline_data);
}

void read_xl_meta(std::string file) {
  const auto meta = XlMeta::parse(std::move(file));
  const auto versions = meta ? meta->versions() : meta.error();
  if (!versions) return;
  for (const StoredVersion& version : *versions) {
    view_of(version);
    earlier_states(version);
    if (version.delete_marker) continue;
    const std::vector<std::string_view> files(kMaxDrives, meta->inline_shard(version, 0));
    decode_shard_files(version.layout, version.size_bytes, files);
  }
  const auto again = XlMeta::parse(PackedVersions(*versions).file(0)).take().versions();
  invariant(again && *again == *versions, "xl.meta changes when it is written back");
}

std::string sound_file() {
  StoredVersion version{{}, from_unix_ns(1)};
  version.layout = Layout::rotated(4, 2, 0);
  version.parts = {{1, 5, 5}};
  version.size_bytes = 5;
  version.system.emplace(kInlineDataKey, "true");
  set_part_ids(version, std::vector<PartId>(1));
  set_earlier_states(version, std::vector<ObjectVersion>(1));
  return PackedVersions({&version, 1}).file(0);
}

// Overwrites part of a sound file's body, which reaches the fields far sooner than bytes alone do.
void read_patched_xl_meta(std::string_view patch) {
  static const std::string kSound = sound_file();
  if (patch.size() < 3) return;
  std::string body = kSound.substr(13, kSound.size() - 18);
  const size_t offset = 2 * static_cast<uint8_t>(patch[0]) % body.size();
  const std::string_view bytes = patch.substr(2, static_cast<uint8_t>(patch[1]));
  body.replace(offset, bytes.size(), bytes);
  read_xl_meta(file_with_body(body, patch.substr(2 + bytes.size())));
}

void read_bucket_metadata(std::string_view map) {
  const auto parsed =
      BucketMetadata::parse("books", std::string("\x01\x00\x01\x00", 4).append(map));
  if (!parsed) return;
  invariant(BucketMetadata::parse("books", parsed->serialize()).ok(),
            "settings cannot be read back");
}

void fuzz(std::string_view input) {
  read_xl_meta(std::string(input));
  read_xl_meta(file_with_body(input));
  read_patched_xl_meta(input);
  read_bucket_metadata(input);
  std::ignore = parse_format_json(input);
  marks::parse_terms(input);
  if (check_key(input)) {
    invariant(split_object_path(object_path("books", input)).second == input,
              "a key changes on the drive");
  }
}

Seeds seeds() {
  const DriveFormat format{Uuid::random(), {Uuid::random(), Uuid::random()}};
  return {sound_file(), BucketMetadata{{"books"}}.serialize().substr(4), to_format_json(format)};
}

const Fuzzer kFuzzer("xl_meta", fuzz, seeds);

}  // namespace
}  // namespace xlfs
