#include "peersync/remote/abilities.h"

#include "engine/api/metadata_keys.h"
#include "engine/base/uuid.h"
#include "peersync/protocol/object_headers.h"
#include "peersync/remote/multipart_upload.h"

namespace xlfs::remote {
namespace {

using Condition = Abilities::Condition;

// This leaves room for any scratch object's name within S3's limit for a key.
constexpr size_t kMaxScratchDirectoryBytes = 900;
constexpr std::string_view kBody = "?";
constexpr std::string_view kCrcOfBody = "PI0mxA==";
constexpr std::string_view kOtherEtag = "00000000000000000000000000000000";

Abilities abilities_by_name(Product product) {
  Abilities known{.product = product, .wants_quoted_etags = product != Product::kCeph};
  if (product != Product::kXlfs && product != Product::kAws) return known;
  known.on_put = known.on_completion = known.on_delete = Condition::kHonoured;
  known.checks_copy_source = known.verifies_crc32c = true;
  return known;
}

// One run of the trials. An error means an outage, and any other refusal is an answer.
class Trials {
 public:
  Trials(S3Client& client, std::string bucket, std::string key)
      : client_(client), bucket_(std::move(bucket)), key_(std::move(key)) {}

  Result<Abilities> run() {
    const auto stored = XLFS_TRY(ask(request("PUT")));
    found_ = abilities_by_name(client_.product());
    if (!stored) return found_;
    etag_ = s3::unquoted(stored->headers.get("ETag"));
    const auto described = XLFS_TRY(ask(request("HEAD")));
    found_.invents_version_ids =
        described && version_id_in(*described).empty() && !version_id_in(*stored).empty();
    Result<void> tried = try_puts();
    if (tried) tried = try_upload();
    if (tried) tried = try_delete();
    clear_away();
    XLFS_TRY(tried);
    return found_;
  }

 private:
  using Answer = Result<http::ClientResponse>;

  S3Request request(const char* method, std::string_view header = {},
                    std::string_view value = {}) const {
    S3Request made{.method = method, .bucket = bucket_, .key = key_};
    if (made.method == "PUT") made.body = kBody;
    if (!header.empty()) made.headers.set(header, value);
    return made;
  }

  Result<std::optional<http::ClientResponse>> ask(const S3Request& request) {
    Answer reply = client_.call(request);
    if (!reply && is_outage(reply.error())) return reply.error();
    if (!reply) {
      refusal_ = reply.error().code;
      return std::optional<http::ClientResponse>();
    }
    if (request.method != "HEAD" && !version_id_in(*reply).empty())
      versions_.push_back(version_id_in(*reply));
    return std::optional(reply.take());
  }

  // `request` has a condition that does not hold.
  Result<Condition> judge(const S3Request& request) {
    if (XLFS_TRY(ask(request))) return Condition::kIgnored;
    if (refusal_ == ErrorCode::kPreconditionFailed) return Condition::kHonoured;
    const bool is_refused =
        refusal_ == ErrorCode::kUnsupported || refusal_ == ErrorCode::kInvalidArgument;
    return is_refused ? Condition::kRefused : Condition::kUnknown;
  }

  Result<void> try_puts() {
    const Condition creation = XLFS_TRY(judge(request("PUT", "If-None-Match", "*")));
    const Condition change = XLFS_TRY(judge(request("PUT", "If-Match", in_quotes(kOtherEtag))));
    found_.on_put = std::max(creation, change);
    if (found_.on_put == Condition::kHonoured) {
      found_.wants_quoted_etags =
          XLFS_TRY(ask(request("PUT", "If-Match", in_quotes(etag_)))).has_value();
      if (!found_.wants_quoted_etags && !XLFS_TRY(ask(request("PUT", "If-Match", etag_))))
        found_.on_put = Condition::kRefused;
    }
    // A store that refuses every checksum of this kind has not verified it.
    found_.verifies_crc32c = !XLFS_TRY(ask(request("PUT", "x-amz-checksum-crc32c", "AAAAAA=="))) &&
                             XLFS_TRY(ask(request("PUT", "x-amz-checksum-crc32c", kCrcOfBody)));
    return {};
  }

  Result<void> try_upload() {
    S3Request begin = request("POST");
    begin.query = {{"uploads", ""}};
    const auto begun = XLFS_TRY(ask(begin));
    upload_id_ = begun ? upload_id_in(*begun) : "";
    if (upload_id_.empty()) return {};
    S3Request part = request("PUT");
    part.query = {{"partNumber", "1"}, {"uploadId", upload_id_}};
    const auto copy_of = [&](std::string_view etag) {
      S3Request copy = part;
      copy.body.clear();
      set_copy_source(
          copy,
          {bucket_, key_, std::make_shared<RemoteObject>(RemoteObject{.etag = std::string(etag)})});
      return copy;
    };
    found_.copies_small_objects = found_.copies_parts_of(key_);
    if (found_.copies_small_objects) {
      found_.checks_copy_source = XLFS_TRY(judge(copy_of(kOtherEtag))) == Condition::kHonoured;
      found_.copies_small_objects = XLFS_TRY(ask(copy_of(etag_))).has_value();
    }
    const auto sent = XLFS_TRY(ask(part));
    if (!sent) return {};
    S3Request completion = MultipartUpload::completion(
        bucket_, key_, upload_id_, {std::string(s3::unquoted(sent->headers.get("ETag")))});
    completion.headers.set("If-None-Match", "*");
    found_.on_completion = XLFS_TRY(judge(completion));
    return {};
  }

  Result<void> try_delete() {
    found_.on_delete = XLFS_TRY(judge(request("DELETE", "If-Match", found_.spell(kOtherEtag))));
    return {};
  }

  // What cannot be removed is a few bytes that no mount shows.
  void clear_away() {
    S3Request removal = request("DELETE");
    removal.waits = false;
    if (!upload_id_.empty() && found_.on_completion != Condition::kIgnored)
      std::ignore =
          MultipartUpload::abort(client_, {.bucket = bucket_, .key = key_, .name = upload_id_});
    if (found_.on_delete != Condition::kIgnored) std::ignore = ask(removal);
    if (found_.invents_version_ids) return;
    for (const std::string& version : versions_) {
      removal.query = {{"versionId", version}};
      if (!client_.call(removal)) return;
    }
  }

  S3Client& client_;
  const std::string bucket_;
  const std::string key_;
  Abilities found_;
  std::string etag_;
  std::string upload_id_;
  std::vector<std::string> versions_;
  ErrorCode refusal_ = ErrorCode::kIo;
};

}  // namespace

std::string Abilities::spell(std::string_view etag) const {
  return wants_quoted_etags ? in_quotes(etag) : std::string(etag);
}

std::string scratch_prefix_for(std::string_view key) {
  const size_t slash = key.substr(0, kMaxScratchDirectoryBytes).rfind('/');
  return concat(key.substr(0, slash + 1), keys::kRecordPrefix);
}

Result<Abilities> AbilityProbe::find_out(const std::string& bucket, std::string_view key) {
  const auto is_current = [this](const std::optional<Abilities>& found) {
    return found && found->product == client_.product();
  };
  if (const auto found = known(); is_current(found)) return *found;
  std::unique_lock turn(probing_, std::defer_lock);
  while (!turn.try_lock_for(kInterruptionPoll)) {
    if (Interruption::requested()) return interrupted();
  }
  if (const auto found = known(); is_current(found)) return *found;
  Abilities found = abilities_by_name(client_.product());
  if (found.on_put == Condition::kUnknown) {
    const std::string name = concat(scratch_prefix_for(key), "probe-", Uuid::random().str());
    found = XLFS_TRY(Trials(client_, bucket, name).run());
  }
  const std::lock_guard lock(mutex_);
  known_ = found;
  return found;
}

std::optional<Abilities> AbilityProbe::known() const {
  const std::lock_guard lock(mutex_);
  return known_;
}

void AbilityProbe::correct(const std::function<void(Abilities&)>& change) {
  const std::lock_guard lock(mutex_);
  if (known_) change(*known_);
}

}  // namespace xlfs::remote
