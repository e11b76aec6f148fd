#include "peersync/backup/destination.h"

#include "engine/base/digest.h"
#include "engine/base/interruption.h"
#include "engine/base/time_format.h"
#include "peersync/backup/manifest.h"
#include "peersync/http/syntax.h"
#include "peersync/protocol/crypto.h"
#include "peersync/remote/multipart_upload.h"
#include "peersync/remote/waiting.h"

namespace xlfs::backup {
namespace {

constexpr size_t kMaxKeyBytes = 1024;
// Under a limit, each transfer sends this much at a time, so that none falls silent for long.
constexpr size_t kPacedBytes = 16 * kKiB;

// The pauses between the tries to read an object double from the first to the last.
constexpr std::chrono::milliseconds kFirstObjectPause = 50ms;
constexpr std::chrono::milliseconds kLastObjectPause = 1600ms;

}  // namespace

Body Body::of(std::string bytes) {
  const auto held = std::make_shared<const std::string>(std::move(bytes));
  return {held->size(), 1, [held](size_t) -> Result<std::string_view> { return *held; }};
}

class Destination::PacedBody final : public http::BodyReader {
 public:
  PacedBody(Destination& destination, const Body& body) : destination_(destination), body_(body) {}

  Result<size_t> read(std::span<char> out) override {
    while (rest_.empty() && next_ < body_.blocks) rest_ = XLFS_TRY(body_.block(next_++));
    const size_t count = rest_.copy(out.data(), destination_.bandwidth_.bytes_per_s() == 0
                                                    ? out.size()
                                                    : std::min(out.size(), kPacedBytes));
    rest_.remove_prefix(count);
    destination_.bandwidth_.await(count, Interruption::requested);
    destination_.sent_bytes_ += count;
    return count;
  }

 private:
  Destination& destination_;
  const Body& body_;
  size_t next_ = 0;
  std::string_view rest_;
};

Result<std::unique_ptr<Destination>> Destination::open(const Address& address,
                                                       std::chrono::milliseconds outage_wait,
                                                       const Clock& clock, const Logger& logger) {
  std::string_view url = address.url;
  while (url.ends_with('/')) url.remove_suffix(1);
  const size_t path_at = url.find('/', url.find("//") + 2);
  remote::ClientOptions options{
      .profile = address.profile, .addressing = address.addressing, .outage_wait = outage_wait};
  options.endpoints.push_back(XLFS_TRY(http::Endpoint::parse(url.substr(0, path_at))));
  if (path_at == url.npos)
    return invalid(
        "the URL names no bucket; write it as https://HOST/BUCKET or https://HOST/BUCKET/PREFIX");
  const auto [bucket, prefix] = http::split_once(url.substr(path_at + 1), '/');
  XLFS_TRY(check_bucket_name(bucket));
  for (const std::string_view segment :
       prefix.empty() ? std::vector<std::string_view>() : split(prefix, '/')) {
    if (segment.empty() || segment == "." || segment == ".." ||
        segment != http::encode_component(segment))
      return invalid("the prefix '", printable(prefix),
                     "' may have only letters, digits and -._~ between its slashes");
  }
  return std::unique_ptr<Destination>(new Destination(std::move(options), std::string(bucket),
                                                      prefix.empty() ? "" : concat(prefix, '/'),
                                                      clock, logger));
}

bool is_lost_object(const Error& error) {
  return error.is(ErrorCode::kNotFound, ErrorCode::kNoSuchVersion, ErrorCode::kCorrupt,
                  ErrorCode::kIo, ErrorCode::kOutOfRange, ErrorCode::kInvalidArgument,
                  ErrorCode::kInvalidName, ErrorCode::kNameTooLong);
}

remote::S3Request Destination::request(const char* method, const StoredObject& object) const {
  remote::S3Request made{.method = method, .bucket = bucket_, .key = prefix_ + object.key};
  if (!object.version.empty()) made.query["versionId"] = object.version;
  return made;
}

Result<XmlElement> Destination::ask(const remote::S3Request& request, std::string_view root) {
  return parse_xml(XLFS_TRY(client_.call(request)).body, root);
}

// A store reports a damaged object as it does an outage, so it is asked something else in between.
Result<http::ClientResponse> Destination::call_reading(remote::S3Request request,
                                                       const uint64_t& progress) {
  request.waits = false;
  for (std::chrono::milliseconds pause = kFirstObjectPause;; pause *= 2) {
    const uint64_t before = progress;
    auto reply = client_.call(request);
    if (!reply.is(ErrorCode::kUnavailable, ErrorCode::kIo)) return reply;
    if (progress != before) pause = kFirstObjectPause;
    if (pause > kLastObjectPause)
      return Error(ErrorCode::kIo, "the store cannot read the object: ", reply.error().message);
    XLFS_TRY(has_any(kSentManifests));
    XLFS_TRY(remote::pause_for(pause));
  }
}

Error Destination::not_versioned() const {
  return Error(
      ErrorCode::kPreconditionFailed, "the bucket ", bucket_,
      " is not versioned, so each backup would destroy the one before; turn its versioning on");
}

Result<void> Destination::check_versioned() {
  const XmlElement answer =
      XLFS_TRY(ask({.bucket = bucket_, .query = {{"versioning", ""}}}, "VersioningConfiguration"));
  return answer.text_of("Status") == "Enabled" ? Result<void>() : not_versioned();
}

bool Destination::fits(std::string_view key) const {
  return prefix_.size() + key.size() <= kMaxKeyBytes;
}

Result<std::optional<http::Headers>> Destination::head(const StoredObject& object) {
  auto reply = call_reading(request("HEAD", object));
  if (reply) return std::optional(std::move(reply->headers));
  if (is_lost_object(reply.error())) return std::optional<http::Headers>();
  return reply.error();
}

Result<std::string> Destination::read(const StoredObject& object) {
  return XLFS_TRY(call_reading(request("GET", object))).body;
}

Result<void> Destination::read(const StoredObject& object, uint64_t offset,
                               const http::Sink& sink) {
  remote::S3Request get = request("GET", object);
  get.prepare = [&](http::ClientRequest& wire) {
    if (offset > 0) wire.headers.set("Range", concat("bytes=", offset, '-'));
    wire.sink = [&](std::string_view bytes) {
      offset += bytes.size();
      return sink(bytes);
    };
  };
  XLFS_TRY(call_reading(std::move(get), offset));
  return {};
}

Result<void> Destination::list(std::string_view prefix,
                               const std::function<void(const ListedVersion&)>& visit) {
  const Error malformed(ErrorCode::kUnsupported, "the store's list of versions in ", bucket_,
                        " is malformed");
  remote::S3Request get{
      .bucket = bucket_,
      .query = {{"versions", ""}, {"encoding-type", "url"}, {"prefix", concat(prefix_, prefix)}}};
  for (;;) {
    const XmlElement page = XLFS_TRY(ask(get, "ListVersionsResult"));
    const auto decoded = [&page](std::string_view text) {
      return page.text_of("EncodingType") == "url" ? http::decode_component(text)
                                                   : std::string(text);
    };
    for (const XmlElement& entry : page.children) {
      if (entry.name != "Version" && entry.name != "DeleteMarker") continue;
      const auto key = decoded(entry.text_of("Key"));
      const auto time = parse_rfc3339(entry.text_of("LastModified"));
      if (!key || !time || !key->starts_with(prefix_) || entry.text_of("VersionId").empty())
        return malformed;
      visit({{key->substr(prefix_.size()), std::string(entry.text_of("VersionId"))},
             *time,
             entry.text_of("IsLatest") == "true",
             entry.name == "DeleteMarker"});
    }
    if (page.text_of("IsTruncated") != "true") return {};
    const http::Query before = get.query;
    get.query["key-marker"] = decoded(page.text_of("NextKeyMarker")).value_or("");
    get.query["version-id-marker"] = page.text_of("NextVersionIdMarker");
    if (get.query["version-id-marker"].empty()) get.query.erase("version-id-marker");
    if (get.query["key-marker"].empty() || get.query == before) return malformed;
  }
}

Result<bool> Destination::has_any(std::string_view prefix) {
  if (!fits(prefix)) return true;
  const http::Query query{{"versions", ""},
                          {"encoding-type", "url"},
                          {"max-keys", "1"},
                          {"prefix", concat(prefix_, prefix)}};
  const XmlElement page = XLFS_TRY(ask({.bucket = bucket_, .query = query}, "ListVersionsResult"));
  return page.find("Version") != nullptr || page.find("DeleteMarker") != nullptr;
}

// A bucket with object lock takes nothing without a Content-MD5.
Result<http::ClientResponse> Destination::send(remote::S3Request request, const Body& body) {
  Digest digest(Digest::Kind::kMd5);
  for (size_t i = 0; i < body.blocks; ++i) digest.update(XLFS_TRY(body.block(i)));
  request.headers.set("Content-MD5", to_base64(digest.finish()));
  std::optional<PacedBody> paced;
  request.prepare = [&](http::ClientRequest& wire) {
    if (body.size_bytes == 0) return;
    wire.stream = &paced.emplace(*this, body);
    wire.stream_bytes = body.size_bytes;
  };
  return client_.call(request);
}

Result<StoredObject> Destination::stored_by(const Result<http::ClientResponse>& reply,
                                            const std::string& key) const {
  if (!reply) return reply.error();
  const std::string_view version = reply->headers.get("x-amz-version-id");
  if (version.empty() || version == "null") return not_versioned();
  return StoredObject{key, std::string(version)};
}

Result<StoredObject> Destination::put(const std::string& key, const Body& body,
                                      http::Headers headers) {
  remote::S3Request made = request("PUT", {key});
  made.headers = std::move(headers);
  return stored_by(send(std::move(made), body), key);
}

void Destination::set_source(remote::S3Request& request, const StoredObject& source) const {
  request.headers.set("x-amz-copy-source",
                      concat(http::encode_path(concat('/', bucket_, '/', prefix_, source.key)),
                             "?versionId=", http::encode_component(source.version)));
  request.is_slow = true;
}

Result<StoredObject> Destination::copy(const StoredObject& source, const std::string& key,
                                       http::Headers headers) {
  remote::S3Request made = request("PUT", {key});
  made.headers = std::move(headers);
  made.headers.set("x-amz-metadata-directive", "REPLACE");
  set_source(made, source);
  return stored_by(call_reading(std::move(made)), key);
}

Result<void> Destination::remove(const StoredObject& object) {
  XLFS_TRY(client_.call(request("DELETE", object)));
  return {};
}

Result<Destination::Upload> Destination::begin(const std::string& key, http::Headers headers) {
  remote::S3Request made = request("POST", {key});
  made.query["uploads"] = "";
  made.headers = std::move(headers);
  const auto reply = XLFS_TRY(ask(made, "InitiateMultipartUploadResult"));
  return Upload{key, std::string(reply.text_of("UploadId"))};
}

Result<std::map<size_t, std::string>> Destination::parts_of(const Upload& upload) {
  std::map<size_t, std::string> etags;
  remote::S3Request get = request("GET", {upload.key});
  get.query["uploadId"] = upload.id;
  for (;;) {
    const XmlElement page = XLFS_TRY(ask(get, "ListPartsResult"));
    const size_t known = etags.size();
    for (const XmlElement& part : page.children) {
      const auto number = parse_integer<size_t>(part.text_of("PartNumber"));
      std::string etag(part.text_of("ETag"));
      std::erase(etag, '"');
      if (number) etags[*number] = std::move(etag);
    }
    if (page.text_of("IsTruncated") != "true" || etags.size() == known) return etags;
    get.query["part-number-marker"] = concat(etags.rbegin()->first);
  }
}

Result<std::string> Destination::put_part(const Upload& upload, size_t number, const Body& body) {
  remote::S3Request made = request("PUT", {upload.key});
  made.query = {{"uploadId", upload.id}, {"partNumber", concat(number)}};
  return remote::etag_in(XLFS_TRY(send(std::move(made), body)), "CopyPartResult");
}

Result<std::string> Destination::copy_part(const Upload& upload, size_t number,
                                           const StoredObject& source, uint64_t offset,
                                           uint64_t size_bytes) {
  remote::S3Request made = request("PUT", {upload.key});
  made.query = {{"uploadId", upload.id}, {"partNumber", concat(number)}};
  set_source(made, source);
  made.headers.set("x-amz-copy-source-range",
                   concat("bytes=", offset, '-', offset + size_bytes - 1));
  return remote::etag_in(XLFS_TRY(call_reading(std::move(made))), "CopyPartResult");
}

Result<StoredObject> Destination::complete(const Upload& upload,
                                           const std::vector<std::string>& etags) {
  const remote::S3Request made =
      remote::MultipartUpload::completion(bucket_, prefix_ + upload.key, upload.id, etags);
  return stored_by(client_.call(made), upload.key);
}

Result<void> Destination::abort(const Upload& upload) {
  return remote::MultipartUpload::abort(
      client_, {remote::Leftover::Kind::kUpload, bucket_, prefix_ + upload.key, upload.id});
}

}  // namespace xlfs::backup
