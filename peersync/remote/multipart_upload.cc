#include "peersync/remote/multipart_upload.h"

#include "engine/patch/composed_part.h"
#include "peersync/http/syntax.h"
#include "peersync/protocol/object_headers.h"
#include "peersync/protocol/xml.h"
#include "peersync/remote/listing.h"
#include "peersync/remote/upload_body.h"

namespace xlfs::remote {
namespace {

constexpr size_t kPartsAtOnce = 6;
constexpr uint64_t kCopyBytes = 32 * kMiB;
constexpr uint64_t kEqualPartBytes = 16 * kMiB;
constexpr uint64_t kMaxCopies = 2000;

}  // namespace

Result<void> MultipartUpload::send(const http::Headers& metadata,
                                   const std::vector<PartPtr>& parts) {
  const std::vector<Span> spans = store_.needs_equal_parts ? plan_equal_parts(parts) : plan(parts);
  S3Request begin{.method = "POST",
                  .bucket = bucket_,
                  .key = key_,
                  .query = {{"uploads", ""}},
                  .headers = metadata};
  // An upload that declares a checksum needs one for each part, and not every store gives one for a
  // part that it has copied.
  const auto is_copied = [](const Span& span) { return span.origin.has_value(); };
  if (store_.verifies_crc32c && std::ranges::none_of(spans, is_copied)) {
    begin.headers.set("x-amz-checksum-algorithm", "CRC32C");
    crcs_.resize(spans.size());
  }
  id_ = upload_id_in(XLFS_TRY(client_.call(begin)));
  if (id_.empty()) return Error(ErrorCode::kIo, "the store started an upload without an id");

  // The record serves only to free the store's space, so a full disk does not stop the upload.
  record_ = {Leftover::Kind::kUpload, bucket_, key_, id_};
  std::ignore = record_.save(state_);

  etags_.resize(spans.size());
  XLFS_TRY(run_in_parallel(spans.size(), kPartsAtOnce,
                           [&](size_t i) { return send_span(i, spans[i]); }));
  return store_.checks_copy_source ? Result<void>() : check_sources(spans);
}

MultipartUpload::Span MultipartUpload::span_of(const PartPtr& part) const {
  Span span{part, objects_.origin_of(*part), part->size_bytes()};
  if (!span.origin) return span;
  const Location& source = span.origin->location;
  if (!store_.copies_parts_of(source.key) ||
      (!store_.copies_small_objects && source.object->size_bytes < kMinPartBytes))
    span.origin.reset();
  return span;
}

std::vector<MultipartUpload::Span> MultipartUpload::plan(const std::vector<PartPtr>& parts) const {
  const uint64_t copy_bytes = std::max(kCopyBytes, total_bytes(parts) / kMaxCopies);
  std::vector<Span> spans;
  for (const PartPtr& part : parts) {
    Span next = span_of(part);
    if (!spans.empty() && continues(spans.back(), next) &&
        spans.back().size_bytes + next.size_bytes <= copy_bytes) {
      spans.back().size_bytes += next.size_bytes;
    } else {
      spans.push_back(std::move(next));
    }
  }
  return spans;
}

// A part is copied only if all of it is one range of one object.
std::vector<MultipartUpload::Span> MultipartUpload::plan_equal_parts(
    const std::vector<PartPtr>& parts) const {
  const uint64_t size_bytes = total_bytes(parts);
  const uint64_t step = std::max(kEqualPartBytes, size_bytes / kMaxParts + 1);
  const Slices slices = whole_slices(parts);
  const ContentId name{Uuid::random()};
  std::vector<Span> spans;
  for (uint64_t at = 0; at < size_bytes; at += step) {
    const ByteRange range{at, std::min(at + step, size_bytes)};
    Span whole{part_for(slices, range, name)};
    for (const Slice& slice : overlapping(slices, range.first, range.last)) {
      const Slice piece = slice.clipped(range.first, range.last);
      Span next = span_of(piece.part);
      if (next.origin) next.origin->offset += piece.source_offset;
      if (whole.size_bytes == 0) whole.origin = next.origin;
      if (whole.size_bytes > 0 && !continues(whole, next)) whole.origin.reset();
      whole.size_bytes += piece.length;
    }
    spans.push_back(std::move(whole));
  }
  return spans;
}

bool MultipartUpload::continues(const Span& last, const Span& next) {
  return last.origin && next.origin &&
         last.origin->location.object == next.origin->location.object &&
         last.origin->offset + last.size_bytes == next.origin->offset;
}

Result<void> MultipartUpload::send_span(size_t index, const Span& span) {
  S3Request request{.method = "PUT",
                    .bucket = bucket_,
                    .key = key_,
                    .query = {{"partNumber", concat(index + 1)}, {"uploadId", id_}}};
  if (!span.origin) {
    XLFS_TRY(set_body(request, {span.part}, crcs_.empty() ? BodyCheck::kMd5 : BodyCheck::kCrc32c));
    if (!crcs_.empty()) crcs_[index] = request.headers.get(kCrcHeader);
  } else {
    const auto& [source, offset] = *span.origin;
    set_copy_source(request, source);
    if (span.size_bytes != source.object->size_bytes) {
      request.headers.set("x-amz-copy-source-range",
                          concat("bytes=", offset, '-', offset + span.size_bytes - 1));
    }
  }
  const auto reply = client_.call(request);
  // A store that ignores the condition on the source may have found a shorter object there.
  if (reply.is(ErrorCode::kOutOfRange))
    return Error(ErrorCode::kPreconditionFailed, reply.error().message);
  etags_[index] = XLFS_TRY(etag_in(XLFS_TRY(Result(reply)), "CopyPartResult"));
  return {};
}

// A source that has its ETag both before and after the copies had it during them.
Result<void> MultipartUpload::check_sources(const std::vector<Span>& spans) {
  std::set<const RemoteObject*> checked;
  for (const Span& span : spans) {
    if (!span.origin) continue;
    const auto& [bucket, key, object] = span.origin->location;
    if (!checked.insert(object.get()).second) continue;
    const std::string version_id = object->is_pinned ? object->version_id : "";
    if (XLFS_TRY(S3Lister(client_).describe(bucket, key, version_id))->etag != object->etag)
      return Error(ErrorCode::kPreconditionFailed, bucket, '/', key, " changed during its copy");
  }
  return {};
}

S3Request MultipartUpload::completion() const {
  return completion(bucket_, key_, id_, etags_, crcs_);
}

S3Request MultipartUpload::completion(const std::string& bucket, const std::string& key,
                                      const std::string& id, const std::vector<std::string>& etags,
                                      const std::vector<std::string>& crcs) {
  XmlWriter xml("CompleteMultipartUpload");
  for (size_t i = 0; i < etags.size(); ++i) {
    xml.open("Part").number("PartNumber", i + 1).add("ETag", in_quotes(etags[i]));
    if (!crcs.empty()) xml.add("ChecksumCRC32C", crcs[i]);
    xml.close();
  }
  return {.method = "POST",
          .bucket = bucket,
          .key = key,
          .query = {{"uploadId", id}},
          .body = xml.finish(),
          .is_slow = true};
}

void MultipartUpload::note_completed() {
  record_.forget(state_);
}

void MultipartUpload::abort() {
  if (!id_.empty() && abort(client_, record_)) note_completed();
}

Result<void> MultipartUpload::abort(S3Client& client, const Leftover& upload) {
  const auto reply = client.call({.method = "DELETE",
                                  .bucket = upload.bucket,
                                  .key = upload.key,
                                  .query = {{"uploadId", upload.name}},
                                  .waits = false});
  if (!reply && is_outage(reply.error())) return reply.error();
  return {};
}

void set_copy_source(S3Request& request, const Location& source) {
  std::string path = http::encode_path(concat('/', source.bucket, '/', source.key));
  if (source.object->is_pinned)
    path += "?versionId=" + http::encode_component(source.object->version_id);
  request.headers.set("x-amz-copy-source", path);
  request.headers.set("x-amz-copy-source-if-match", in_quotes(source.object->etag));
  request.is_slow = true;
}

std::string upload_id_in(const http::ClientResponse& reply) {
  const auto started = parse_xml(reply.body, "InitiateMultipartUploadResult");
  return started ? std::string(started->text_of("UploadId")) : "";
}

Result<std::string> etag_in(const http::ClientResponse& reply, std::string_view root) {
  const auto document = parse_xml(reply.body, root);
  std::string etag(s3::unquoted(document ? document->text_of("ETag") : reply.headers.get("ETag")));
  if (etag.empty()) return Error(ErrorCode::kIo, "the store took a write without giving its ETag");
  return etag;
}

}  // namespace xlfs::remote
