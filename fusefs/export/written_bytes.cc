#include "fusefs/export/written_bytes.h"

#include "engine/base/digest.h"
#include "engine/meta/sealed_version.h"
#include "engine/meta/version_name.h"
#include "engine/patch/part_layout.h"
#include "engine/patch/patch_codec.h"
#include "fusefs/settle/batch_builder.h"
#include "peersync/protocol/object_headers.h"

namespace xlfs {
namespace {

using site_wire::Run;

uint64_t bytes_of_kind(const site_wire::Write& write, Run::Kind kind) {
  uint64_t bytes = 0;
  for (const Run& run : write.runs) bytes += run.kind == kind ? run.length : 0;
  return bytes;
}

uint64_t data_bytes_in(const Slices& slices) {
  uint64_t bytes = 0;
  for (const Slice& slice : slices) bytes += slice.is_hole() ? 0 : slice.length;
  return bytes;
}

// Whether the file is its one source with a few changes, and that source can be built on.
bool suits_patch(const site_wire::Write& write, const OpenVersion& source, bool encrypts) {
  uint64_t at = 0;
  for (const Run& run : write.runs) {
    if (run.kind == Run::Kind::kStored && run.offset != at) return false;
    at += run.length;
  }
  char first = 0;
  return write.runs.size() <= s3::kMaxPatchRuns && encrypts == is_encrypted(source.version) &&
         bytes_of_kind(write, Run::Kind::kInline) + bytes_of_kind(write, Run::Kind::kUploaded) <=
             s3::kMaxPatchBodyBytes &&
         !source.parts.empty() && source.parts[0]->read(0, {&first, 1});
}

void note_source(const OpenVersion& source, PutVersion& put) {
  copy_value(source.version.user, put.user, keys::kTagging);
  if (source.key != put.key)
    set_value(put.system, keys::kSource, concat(version_name(source.version.id), ' ', source.key));
}

}  // namespace

Result<WrittenBytes::Opened> WrittenBytes::open(const site_wire::Source& source) {
  XLFS_TRY(call_.authorize({"s3:GetObject", call_.bucket, source.key, source.version_id}));
  const auto id = source.version_id.empty()
                      ? std::nullopt
                      : std::optional(XLFS_TRY(s3::parse_version_id(source.version_id)));
  auto found = store_.open(call_.bucket, source.key, id);
  const bool is_gone = found.is(ErrorCode::kNotFound, ErrorCode::kNoSuchVersion) ||
                       (found && ((*found)->version.delete_marker ||
                                  value_of((*found)->version.user, keys::kEtag) != source.etag));
  if (!is_gone) return found;
  return Error(ErrorCode::kPreconditionFailed, call_.bucket, '/', source.key,
               " was changed by another host");
}

Result<Slices> WrittenBytes::slices_of(const site_wire::Write& write,
                                       std::span<const Opened> sources, const PartPtr& base) {
  const Error malformed = invalid("the runs of ", write.key, " do not fit their sources");
  const PartPtr inline_bytes = store_.hold(write.inline_bytes);
  std::vector<Slices> stored;
  for (const Opened& source : sources)
    stored.push_back(base ? Slices{{0, source->version.size_bytes, base}}
                          : whole_slices(source->parts));
  Slices slices;
  for (const Run& run : write.runs) {
    Slices own;
    if (run.kind == Run::Kind::kZeros) {
      own = {{run.offset, run.length}};
    } else if (run.kind != Run::Kind::kStored) {
      const PartPtr part = run.kind == Run::Kind::kInline
                               ? inline_bytes
                               : XLFS_TRY(uploads_.find(call_, batch_, run.origin, write.key));
      own = {{0, part->size_bytes(), part}};
    } else if (run.origin >= stored.size()) {
      return malformed;
    }
    const Slices& from = run.kind == Run::Kind::kStored ? stored[run.origin] : own;
    const uint64_t end = run.offset + run.length;
    if (run.length == 0 || from.empty() || end > from.back().end()) return malformed;
    for (const Slice& slice : overlapping(from, run.offset, end))
      append_slice(slices, slice.clipped(run.offset, end));
    if (slices.back().end() > kMaxObjectBytes)
      return Error(ErrorCode::kTooLarge, "a file may have 5 TiB");
  }
  return slices;
}

Result<void> WrittenBytes::hold(uint64_t size_bytes) {
  if ((held_bytes_ += size_bytes) <= kMaxHeldBytes) return {};
  return Error(ErrorCode::kTooLarge, "a site takes at most 80 MiB of small files in one step");
}

Result<void> WrittenBytes::fill(const site_wire::Write& write, PutVersion& put) {
  const std::string inode(value_of(write.system, keys::kInode));
  const auto first = files_.find(inode);
  if (!write.is_copy || !write.sources.empty() || first == files_.end()) {
    XLFS_TRY(fill_first_name(write, put));
    // Such an ETag is stored in clear.
    if (put.system.contains(sealed_version::kAsKms) && !put.patch)
      set_value(put.user, keys::kEtag, to_hex(Uuid::random().bytes()));
    if (!write.key.ends_with('/')) files_.emplace(inode, put);
    return {};
  }
  const PutVersion& file = first->second;
  std::tie(put.parts, put.same_bytes_as, put.patch, put.content) =
      std::tie(file.parts, file.same_bytes_as, file.patch, file.content);
  put.encrypt = file.encrypt || (put.encrypt && !file.patch);
  copy_value(file.user, put.user, keys::kEtag);
  copy_value(file.system, put.system, sealed_version::kAsKms);
  if (file.same_bytes_as) note_source(*file.same_bytes_as, put);
  return {};
}

Result<void> WrittenBytes::fill_first_name(const site_wire::Write& write, PutVersion& put) {
  std::vector<Opened> sources;
  for (const site_wire::Source& source : write.sources) sources.push_back(XLFS_TRY(open(source)));
  if (write.is_copy) {
    if (sources.size() != 1 || !write.runs.empty())
      return invalid("a copy needs one source and no runs");
    const ObjectVersion& source = sources[0]->version;
    XLFS_TRY(hold(source.size_bytes <= kMaxInlineBytes ? source.size_bytes : 0));
    // Without the master key an encrypted file can still be moved.
    put.encrypt = store_.can_encrypt() && (put.encrypt || is_encrypted(source));
    put.same_bytes_as = sources[0];
    copy_value(source.user, put.user, keys::kEtag);
    note_source(*sources[0], put);
    return {};
  }

  const Slices slices = XLFS_TRY(slices_of(write, sources, nullptr));
  const uint64_t size_bytes = slices.empty() ? 0 : slices.back().end();
  if (size_bytes <= kSmallFileBytes) {
    XLFS_TRY(hold(size_bytes));
    std::string bytes(size_bytes, '\0');
    if (size_bytes > 0) XLFS_TRY(read_slices(slices, 0, bytes));
    new_bytes_ += size_bytes;
    set_value(put.user, keys::kEtag, to_hex(md5(bytes)));
    if (size_bytes > 0) put.parts = {store_.hold(std::move(bytes))};
    return {};
  }
  const ContentId content{Uuid::random()};
  const bool encrypts = put.encrypt || XLFS_TRY(store_.bucket(put.bucket)).encrypts;
  if (sources.size() == 1 && suits_patch(write, *sources[0], encrypts)) {
    const PartPtr base = std::make_shared<BasePart>(content_of(sources[0]->version));
    EncodedPatch patch = encode_patch(XLFS_TRY(slices_of(write, sources, base)));
    new_bytes_ += patch.own_bytes();
    put.content = content;
    put.patch = {size_bytes, data_bytes_in(slices), std::move(patch.bases), sources};
    put.parts = std::move(patch.parts);
    set_value(put.user, keys::kEtag, etag_of_patch(content));
    return {};
  }
  for (const ByteRange range : cut_into_parts(slices, PartSizes::kAroundHoles)) {
    const PartPtr& part = put.parts.emplace_back(part_for(slices, range, content));
    if (as_composed(part) != nullptr) new_bytes_ += part->size_bytes();
  }
  set_value(put.user, keys::kEtag, opaque_etag(put.parts));
  return {};
}

}  // namespace xlfs
