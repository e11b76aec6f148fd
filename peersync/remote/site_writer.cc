#include "peersync/remote/site_writer.h"

#include "engine/patch/part_layout.h"
#include "peersync/protocol/object_headers.h"
#include "peersync/remote/site_lister.h"
#include "peersync/remote/upload_body.h"

namespace xlfs::remote {
namespace {

using site_wire::Run;

constexpr size_t kUploadsAtOnce = 6;
// Bytes beyond this are uploaded apart from the batch, however few a file has.
constexpr uint64_t kMaxInlineBytesOfBatch = site_wire::kMaxBatchBytes / 2;

OpenObjects::Replacement replacement_by(const std::string& bucket, const Operation& operation) {
  const auto* const put = std::get_if<PutVersion>(&operation);
  const auto* const removal = std::get_if<DeleteKey>(&operation);
  const Metadata& system = put != nullptr ? put->system : removal->system;
  return {bucket, put != nullptr ? put->key : removal->key,
          std::string(value_of(system, kExpectedEtag)), put,
          std::string(value_of(system, keys::kMovedTo))};
}

}  // namespace

// A batch as it goes over the wire, with the uploads that it needs first.
class SiteWriter::Draft {
 public:
  struct Upload {
    std::string key;
    uint32_t part_number = 0;
    bool is_encrypted = false;
    PartPtr bytes;
  };

  Draft(const std::string& bucket, OpenObjects& objects) : bucket_(bucket), objects_(objects) {}

  Result<void> add(const Operation& operation) {
    if (const auto* removal = std::get_if<DeleteKey>(&operation)) {
      batch.writes.push_back({.key = removal->key, .is_removal = true, .system = removal->system});
      return {};
    }
    const auto& put = std::get<PutVersion>(operation);
    site_wire::Write write{.key = put.key, .system = put.system};
    for (const auto& field : put.user) {
      if (s3::is_client_field(field.first) || field.first == kServerEncryption)
        write.user.insert(field);
    }
    const bool is_further_name =
        !put.key.ends_with('/') && !inodes_.emplace(value_of(put.system, keys::kInode)).second;
    const auto source = is_further_name ? std::nullopt : objects_.source_of(put);
    write.is_copy = is_further_name || (source && source->bucket == bucket_);
    if (write.is_copy && source) number_of(*source, write);
    if (!write.is_copy) XLFS_TRY(describe_bytes(bytes_of(put), write));
    batch.writes.push_back(std::move(write));
    return {};
  }

  site_wire::WriteBatch batch{Uuid::random()};
  std::vector<Upload> uploads;

 private:
  static uint64_t number_of(const Location& location, site_wire::Write& write) {
    const RemoteObject& object = *location.object;
    site_wire::Source source{location.key, object.etag, object.is_pinned ? object.version_id : ""};
    const auto found = std::ranges::find(write.sources, source);
    if (found != write.sources.end()) return found - write.sources.begin();
    write.sources.push_back(std::move(source));
    return write.sources.size() - 1;
  }

  // The new bytes of each cell of the site's grid travel together, so that the site can keep a cell
  // that is all new as it arrives.
  Result<void> describe_bytes(const std::vector<PartPtr>& parts, site_wire::Write& write) {
    const Slices slices = flattened(whole_slices(parts));
    const uint64_t size_bytes = total_bytes(parts);
    for (uint64_t at = 0; at < size_bytes; at = grid_cell(at).last) {
      const ByteRange cell{at, std::min(grid_cell(at).last, size_bytes)};
      const size_t first_run = write.runs.size();
      Slices fresh;
      for (const Slice& slice : overlapping(slices, cell.first, cell.last)) {
        Slice piece = slice.clipped(cell.first, cell.last);
        const auto origin = piece.is_hole() ? std::nullopt : objects_.origin_of(*piece.part);
        Run& run = write.runs.emplace_back(Run{.length = piece.length});
        if (origin && origin->location.bucket == bucket_) {
          run = {Run::Kind::kStored, piece.length, number_of(origin->location, write),
                 origin->offset + piece.source_offset};
        } else if (!piece.is_hole()) {
          run = {Run::Kind::kUploaded, piece.length, uploads.size(),
                 fresh.empty() ? 0 : fresh.back().end()};
          append_slice(fresh, std::move(piece));
        }
      }
      if (!fresh.empty()) XLFS_TRY(carry(fresh, grid_number(at), write, first_run));
    }
    return {};
  }

  // Puts a cell's new bytes into the batch itself if they are few, and else into an upload.
  Result<void> carry(const Slices& fresh, uint32_t part_number, site_wire::Write& write,
                     size_t first_run) {
    const uint64_t size_bytes = fresh.back().end();
    if (size_bytes > kSmallFileBytes || inline_bytes_ + size_bytes > kMaxInlineBytesOfBatch) {
      uploads.push_back({write.key, part_number, write.user.contains(kServerEncryption),
                         part_for(fresh, {0, size_bytes}, {Uuid::random()})});
      return {};
    }
    inline_bytes_ += size_bytes;
    const uint64_t start = write.inline_bytes.size();
    write.inline_bytes.resize(start + size_bytes);
    for (Run& run : std::span(write.runs).subspan(first_run)) {
      if (run.kind == Run::Kind::kUploaded)
        run = {Run::Kind::kInline, run.length, 0, start + run.offset};
    }
    return read_slices(fresh, 0, std::span(write.inline_bytes).subspan(start));
  }

  const std::string& bucket_;
  OpenObjects& objects_;
  uint64_t inline_bytes_ = 0;
  std::set<std::string> inodes_;
};

Result<void> SiteWriter::upload(const std::string& bucket, const Draft& draft) {
  return run_in_parallel(draft.uploads.size(), kUploadsAtOnce, [&](size_t i) -> Result<void> {
    const Draft::Upload& one = draft.uploads[i];
    S3Request request{.method = "PUT",
                      .bucket = bucket,
                      .key = one.key,
                      .query = {{site_wire::kUpload, draft.batch.id.str()},
                                {"number", concat(i)},
                                {"partNumber", concat(one.part_number)}}};
    if (one.is_encrypted) request.headers.set(kServerEncryption, "AES256");
    XLFS_TRY(set_body(request, {one.bytes}, BodyCheck::kCrc32c));
    XLFS_TRY(client_.call(request));
    return {};
  });
}

Result<OpenObjects::Stored> SiteWriter::send(const std::string& bucket,
                                             const site_wire::WriteBatch& batch) {
  S3Request request{.method = "POST",
                    .bucket = bucket,
                    .query = {{site_wire::kBatch, ""}},
                    .body = site_wire::encode(batch)};
  if (request.body.size() > site_wire::kMaxBatchBytes ||
      batch.writes.size() > site_wire::kMaxWrites)
    return Error(ErrorCode::kTooLarge, "a site takes at most 48 MiB of changes in one step");
  // The site may have to copy bytes that it cannot share.
  request.is_slow = std::ranges::any_of(
      batch.writes, [](const site_wire::Write& write) { return write.runs.size() > 1; });
  const auto page = call_for_page(client_, request);
  if (!page) {
    for (const site_wire::Write& write : batch.writes) names_.doubt(bucket, write.key);
    return page.error();
  }
  OpenObjects::Stored stored;
  for (const site_wire::Entry& entry : page->entries) {
    const ObjectPtr object = stored[entry.name] = object_in(entry);
    object ? names_.learn(bucket, entry.name, object, steady_now())
           : names_.note_removed(bucket, entry.name);
  }
  return stored;
}

Result<OpenObjects::Stored> SiteWriter::commit(const std::string& bucket,
                                               const std::vector<const Operation*>& operations) {
  std::vector<OpenObjects::Replacement> replacements;
  for (const Operation* operation : operations)
    replacements.push_back(replacement_by(bucket, *operation));
  XLFS_TRY(objects_.copy_for_readers(replacements));
  // The uploads are lost if the site restarts, or the client moves to another.
  for (bool is_last_try = false;; is_last_try = true) {
    Draft draft(bucket, objects_);
    for (const Operation* operation : operations) XLFS_TRY(draft.add(*operation));
    XLFS_TRY(upload(bucket, draft));
    Result<OpenObjects::Stored> stored = OpenObjects::Stored();
    const Result<void> sent =
        objects_.replace(replacements, [&] { return stored = send(bucket, draft.batch); });
    if (!sent.is(ErrorCode::kNoSuchVersion)) return stored;
    if (is_last_try) return Error(ErrorCode::kUnavailable, sent.error().message);
  }
}

}  // namespace xlfs::remote
