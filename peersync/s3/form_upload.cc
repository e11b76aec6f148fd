#include "peersync/auth/authenticate.h"
#include "peersync/auth/form_policy.h"
#include "peersync/protocol/tags.h"
#include "peersync/s3/header_checks.h"
#include "peersync/s3/writes.h"

// An upload that a browser posts as a form. The form is turned into the request that its fields
// stand for, which is then judged and stored as a PUT would be.
namespace xlfs::s3 {
namespace {

constexpr ApiCode kFileTooSmall{"EntityTooSmall"};

// The file of a form, which must have a size that the policy allows.
class FileWithinPolicy : public http::BodyReader {
 public:
  FileWithinPolicy(FormReader& form, const FormPolicy& policy) : form_(form), policy_(policy) {}

  uint64_t most_bytes() const { return std::min(policy_.most_bytes, kMaxUploadBytes); }

  Result<size_t> read(std::span<char> out) override {
    const size_t count = XLFS_TRY(form_.read(out));
    size_bytes_ += count;
    if (size_bytes_ > most_bytes())
      return Error(ErrorCode::kTooLarge, "this form takes at most ", most_bytes(), " bytes");
    if (count == 0 && size_bytes_ < policy_.least_bytes)
      return api_error(kFileTooSmall, "this form takes at least ", policy_.least_bytes, " bytes");
    return count;
  }

 private:
  FormReader& form_;
  const FormPolicy& policy_;
  uint64_t size_bytes_ = 0;
};

// The form's fields, with the bucket of its URL, and with the file's name in the key.
Result<FormFields> fields_to_judge(const FormReader& form, std::string_view bucket) {
  constexpr std::string_view kFileName = "${filename}";
  FormFields fields = form.fields();
  if (fields.emplace("bucket", bucket).first->second != bucket)
    return invalid("the field bucket must name the bucket of the URL");
  std::string& key = fields["key"];
  if (const size_t at = key.find(kFileName); at != key.npos)
    key.replace(at, kFileName.size(), form.file_name());
  if (key.empty()) return invalid("the form needs a field named key");
  return fields;
}

Result<void> add_as_header(const std::string& name, const std::string& value,
                           http::Headers& headers) {
  if (name == "tagging") {
    headers.add(keys::kTagging, format_tag_header(XLFS_TRY(parse_tagging(value, kMaxObjectTags))));
    return {};
  }
  const bool signs = contains(std::array{"x-amz-algorithm", "x-amz-credential", "x-amz-date",
                                         "x-amz-signature", "x-amz-security-token"},
                              name);
  if (signs || !(is_client_field(name) || is_extension_header(name) || name == "acl" ||
                 name == "content-md5"))
    return {};
  if (name.starts_with("x-amz-copy-source") || name.starts_with("x-minio-") ||
      name.starts_with("x-xlfs-") || name == "x-amz-replication-status")
    return not_implemented("the field ", name, " in a form");
  if (!http::is_valid_field(name, trim(value)))
    return invalid("the field ", printable(name), " has characters that a header cannot carry");
  headers.add(name == "acl" ? "x-amz-acl" : name, trim(value));
  return {};
}

Result<http::Request> request_of_form(const http::Request& posted, const FormFields& fields) {
  http::Request request{.method = posted.method,
                        .path = concat('/', fields.at("bucket"), '/', fields.at("key")),
                        .remote_address = posted.remote_address,
                        .is_secure = posted.is_secure,
                        .abandoned = posted.abandoned};
  // A policy may ask about these, and about how and when the request was signed.
  for (const char* name : {"referer", "user-agent"}) {
    if (posted.headers.has(name)) request.headers.add(name, posted.headers.get(name));
  }
  for (const char* name : {"AWSAccessKeyId", "X-Amz-Date"}) {
    if (const auto field = fields.find(to_lower(name)); field != fields.end())
      request.query.emplace(name, field->second);
  }
  for (const auto& [name, value] : fields) XLFS_TRY(add_as_header(name, value, request.headers));
  return request;
}

// Where the browser is to go afterwards, or "".
Result<std::string_view> redirect_in(const FormFields& fields) {
  const std::string_view url = value_of(
      fields, fields.contains("success_action_redirect") ? "success_action_redirect" : "redirect");
  if (url.empty() || ((url.starts_with("http://") || url.starts_with("https://")) &&
                      http::is_valid_field("Location", url)))
    return url;
  return invalid("success_action_redirect must be an http or https URL");
}

http::Response reply_to_form(const http::Request& posted, const Call& call, const Stored& stored,
                             std::string_view status, std::string_view redirect) {
  const std::string etag = quoted_etag(stored.version.user);
  std::string location = concat(posted.is_secure ? "https://" : "http://",
                                posted.headers.get("host"), http::encode_path(call.request.path));
  http::Response response{.status = status == "200" ? 200 : 204};
  if (!redirect.empty()) {
    const std::string_view page = redirect.substr(0, redirect.find('#'));
    location = concat(page, contains(page, '?') ? "&" : "?", "bucket=", call.bucket,
                      "&key=", http::encode_component(call.key),
                      "&etag=", http::encode_component(etag), redirect.substr(page.size()));
    response.status = 303;
  } else if (status == "201") {
    XmlWriter xml("PostResponse", XmlWriter::Namespace::kNone);
    xml.add("Location", location).add("Bucket", call.bucket).add("Key", call.key);
    response = xml.add("ETag", etag).response();
    response.status = 201;
  }
  response.headers.add("Location", location);
  return response;
}

}  // namespace

Reply post_object(Context& context, Call& call) {
  const http::Request& posted = call.request;
  if (!posted.query.empty() || posted.headers.has("authorization") || posted.sealed_by)
    return api_error(ApiCode::kAccessDenied, "a form takes no query, and is signed in its fields");
  if (!posted.body_bytes)
    return api_error(ApiCode::kMissingContentLength, "state the body's length");
  const auto form = XLFS_TRY(FormReader::open(call.payload, call.header("content-type")));
  const std::string_view bucket =
      http::split_once(std::string_view(posted.path).substr(1), '/').first;
  const FormFields fields = XLFS_TRY(fields_to_judge(*form, bucket));
  const Timestamp now = context.clock.now();
  const Caller caller = XLFS_TRY(authenticate_form(fields, call.identities, now));
  call.trace->caller = caller;
  call.trace->posted_key = fields.at("key");
  FormPolicy policy;
  if (fields.contains("policy")) {
    policy = XLFS_TRY(FormPolicy::parse(fields.at("policy")));
    XLFS_TRY(policy.check(fields, now));
  }

  FileWithinPolicy file(*form, policy);
  http::Request request = XLFS_TRY(request_of_form(posted, fields));
  request.body = &file;
  const auto payload = XLFS_TRY(Payload::open(request, {}, true));
  Call upload{request, call.identities, caller, std::string(bucket), fields.at("key"), *payload};
  XLFS_TRY(upload.authorize("s3:PutObject", upload.bucket, upload.key));
  XLFS_TRY(check_headers(upload));
  XLFS_TRY(check_not_removed(context, upload));
  XLFS_TRY(check_key(upload.key));
  const std::string_view redirect = XLFS_TRY(redirect_in(fields));
  const uint64_t most_bytes = std::min(*posted.body_bytes - form->head_bytes(), file.most_bytes());
  XLFS_TRY(context.store.bucket(upload.bucket));
  XLFS_TRY(admit_bytes(context, upload, most_bytes));
  const Stored stored = XLFS_TRY(store_object(context, upload, most_bytes, "Post"));
  const std::string_view status = value_of(fields, "success_action_status");
  return acknowledge(context, upload, stored,
                     reply_to_form(posted, upload, stored, status, redirect));
}

}  // namespace xlfs::s3
