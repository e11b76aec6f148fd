#include "peersync/remote/multipart_upload.h"

#include "peersync/http/syntax.h"
#include "peersync/protocol/object_headers.h"
#include "peersync/protocol/xml.h"
#include "peersync/remote/upload_body.h"

namespace xlfs::remote {
namespace {

constexpr size_t kPartsAtOnce = 6;
constexpr uint64_t kCopyBytes = 32 * kMiB;
constexpr uint64_t kMaxCopies = 2000;

}  // namespace

Result<void> MultipartUpload::send(const http::Headers& metadata,
                                   const std::vector<PartPtr>& parts) {
  const http::ClientResponse reply = XLFS_TRY(client_.call({.method = "POST",
                                                            .bucket = bucket_,
                                                            .key = key_,
                                                            .query = {{"uploads", ""}},
                                                            .headers = metadata}));
  if (const auto started = parse_xml(reply.body, "InitiateMultipartUploadResult")) {
    id_ = started->text_of("UploadId");
  }
  if (id_.empty()) return Error(ErrorCode::kIo, "the store started an upload without an id");

  // The record serves only to free the store's space, so a full disk does not stop the upload.
  record_ = {Leftover::Kind::kUpload, bucket_, key_, id_};
  std::ignore = record_.save(state_);

  const std::vector<Span> spans = plan(parts);
  etags_.resize(spans.size());
  return run_in_parallel(spans.size(), kPartsAtOnce, [&](size_t i) -> Result<void> {
    etags_[i] = XLFS_TRY(send_span(i + 1, spans[i]));
    return {};
  });
}

std::vector<MultipartUpload::Span> MultipartUpload::plan(const std::vector<PartPtr>& parts) const {
  const uint64_t copy_bytes = std::max(kCopyBytes, total_bytes(parts) / kMaxCopies);
  std::vector<Span> spans;
  for (const PartPtr& part : parts) {
    Span next{part, objects_.origin_of(*part), part->size_bytes()};
    Span* const last = spans.empty() ? nullptr : &spans.back();
    if (last != nullptr && last->origin && next.origin &&
        last->origin->location.object == next.origin->location.object &&
        last->origin->offset + last->size_bytes == next.origin->offset &&
        last->size_bytes + next.size_bytes <= copy_bytes) {
      last->size_bytes += next.size_bytes;
    } else {
      spans.push_back(std::move(next));
    }
  }
  return spans;
}

Result<std::string> MultipartUpload::send_span(size_t number, const Span& span) {
  S3Request request{.method = "PUT",
                    .bucket = bucket_,
                    .key = key_,
                    .query = {{"partNumber", concat(number)}, {"uploadId", id_}}};
  if (!span.origin) {
    XLFS_TRY(set_body(request, {span.part}));
  } else {
    const auto& [source, offset] = *span.origin;
    set_copy_source(request, source);
    if (span.size_bytes != source.object->size_bytes) {
      request.headers.set("x-amz-copy-source-range",
                          concat("bytes=", offset, '-', offset + span.size_bytes - 1));
    }
  }
  return etag_in(XLFS_TRY(client_.call(request)), "CopyPartResult");
}

S3Request MultipartUpload::completion() const {
  return completion(bucket_, key_, id_, etags_);
}

S3Request MultipartUpload::completion(const std::string& bucket, const std::string& key,
                                      const std::string& id,
                                      const std::vector<std::string>& etags) {
  XmlWriter xml("CompleteMultipartUpload");
  for (size_t i = 0; i < etags.size(); ++i) {
    xml.open("Part").number("PartNumber", i + 1).add("ETag", in_quotes(etags[i])).close();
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
  request.headers.set("x-amz-copy-source",
                      http::encode_path(concat('/', source.bucket, '/', source.key)));
  request.headers.set("x-amz-copy-source-if-match", in_quotes(source.object->etag));
  request.is_slow = true;
}

Result<std::string> etag_in(const http::ClientResponse& reply, std::string_view root) {
  const auto document = parse_xml(reply.body, root);
  std::string etag(s3::unquoted(document ? document->text_of("ETag") : reply.headers.get("ETag")));
  if (etag.empty()) return Error(ErrorCode::kIo, "the store took a write without giving its ETag");
  return etag;
}

}  // namespace xlfs::remote
