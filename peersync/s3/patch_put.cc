#include "peersync/s3/patch_put.h"

#include "engine/api/metadata_keys.h"
#include "engine/patch/part_layout.h"
#include "engine/patch/patch_codec.h"
#include "peersync/protocol/object_headers.h"

namespace xlfs::s3 {
namespace {

uint64_t data_bytes_in(std::span<const Slice> slices) {
  uint64_t bytes = 0;
  for (const Slice& slice : slices) {
    if (slice.is_hole()) continue;
    bytes += slice.length;
    const ComposedPart* const composed = as_composed(slice.part);
    if (composed == nullptr) continue;
    for (const ByteRange hole : composed->holes()) {
      const uint64_t first = std::max(hole.first, slice.source_offset);
      bytes -= std::max(first, std::min(hole.last, slice.source_offset + slice.length)) - first;
    }
  }
  return bytes;
}

}  // namespace

Result<void> apply_patch_body(Context& context, const Call& call, PutVersion& put) {
  const auto size = parse_integer<uint64_t>(call.header(kPatchedSize));
  if (!size || *size == 0 || put.parts.size() != 1 || call.key.ends_with('/')) {
    return invalid("a patch needs the size of its result, and a body of at most 16 MiB");
  }
  XLFS_TRY(call.authorize("s3:GetObject", call.bucket, call.key));
  XLFS_TRY(context.fence.settle({call.bucket, call.key}));
  const auto old = XLFS_TRY(context.store.open(call.bucket, call.key));
  // The commit checks the same condition again, with the key locked.
  if (old->version.delete_marker ||
      unquoted(call.header("if-match")) != value_of(old->version.user, keys::kEtag)) {
    return Error(ErrorCode::kPreconditionFailed, "a patch needs the current ETag in If-Match");
  }
  const std::vector<ContentId> bases{content_of(old->version)};
  auto slices = decode_patch(put.parts, bases, *size, kMaxPatchTableBytes);
  // Runs that moved could repeat the old bytes, and so make a huge object of a small request.
  const auto has_moved = [](const Slice& slice) {
    return as_base(slice.part) != nullptr && slice.source_offset != slice.offset;
  };
  if (slices && std::ranges::any_of(*slices, has_moved))
    return invalid("a patch may not move bytes");
  if (slices) slices = resolve_bases(*slices, {{bases[0], whole_slices(old->parts)}});
  if (slices.is(ErrorCode::kCorrupt, ErrorCode::kUnsupported))
    return invalid("the body is no patch to this object, or its table has more than 1 MiB");
  if (!slices) return slices.error();

  put.content = {Uuid::random()};
  set_value(put.user, keys::kEtag, etag_of_patch(put.content));
  put.system.erase(std::string(keys::kChecksum));
  if (put.encrypt == is_encrypted(old->version)) {
    put.patch = {*size, data_bytes_in(*slices), bases, {old}};
  } else {
    put.parts = folded_parts(
        {.version = {.content = put.content}, .parts = parts_by_cell(*slices, put.content)});
  }
  return {};
}

}  // namespace xlfs::s3
