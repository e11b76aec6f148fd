#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "peersync/protocol/crypto.h"
#include "peersync/protocol/xml.h"
#include "peersync/s3/multipart.h"
#include "peersync/s3/writes.h"

namespace xlfs::s3 {
namespace {

constexpr ApiCode kEntityTooSmall{"EntityTooSmall", 400};
constexpr ApiCode kInvalidPart{"InvalidPart", 400};
constexpr ApiCode kInvalidPartOrder{"InvalidPartOrder", 400};
// On the version that an upload has become: the upload's id.
constexpr std::string_view kCompletedUpload = "x-minio-internal-xlfs-completed-upload";

Result<void> check_listed_part(const XmlElement& listed, const UploadedPart& part) {
  bool same = unquoted(listed.text_of("ETag")) == part.etag;
  for (const XmlElement& field : listed.children) {
    if (!field.name.starts_with("Checksum") || field.text.empty()) continue;
    same = same && part.checksum && field.text == to_base64(part.checksum->bytes);
  }
  if (same) return {};
  return api_error(kInvalidPart, "a part's ETag or checksum is not the one uploaded");
}

std::optional<ObjectChecksum> join_checksums(const ChecksumScheme& scheme,
                                             const std::vector<UploadedPart>& parts) {
  std::vector<std::pair<std::string, uint64_t>> digests;
  for (const UploadedPart& part : parts) {
    if (!part.checksum || part.checksum->kind != scheme.kind) return std::nullopt;
    digests.emplace_back(part.checksum->bytes, part.size_bytes);
  }
  return ObjectChecksum::of_parts(scheme, digests);
}

// The object's checksum, in the upload's scheme or else in the one that fits what the call states.
Result<std::optional<ObjectChecksum>> object_checksum(const Call& call, const Upload& upload,
                                                      const std::vector<UploadedPart>& parts) {
  auto checksum = upload.scheme ? join_checksums(*upload.scheme, parts) : std::nullopt;
  const std::string_view type = call.header(kChecksumTypeHeader);
  if (upload.scheme && !type.empty() && to_lower(type) != to_lower(upload.scheme->type())) {
    return api_error(ApiCode::kBadDigest, "the upload's checksum is ", upload.scheme->type());
  }
  for (const auto& [name, value] : call.request.headers) {
    const auto kind = Checksum::kind_of_header(name);
    if (!kind) continue;
    const auto matches = [&, stated = value.substr(0, value.find('-'))] {
      return checksum && checksum->scheme.kind == *kind && to_base64(checksum->digest) == stated;
    };
    if (!upload.scheme) {
      checksum = join_checksums({*kind, true}, parts);
      if (!checksum && upload.replica) continue;
      if (!checksum) return not_implemented("a checksum of an object whose parts came without one");
      if (!matches() && is_crc(*kind)) checksum = join_checksums({*kind, false}, parts);
    }
    if (!matches()) return api_error(ApiCode::kBadDigest, "the parts do not match ", name);
  }
  return checksum;
}

// The parts that the client lists.
Result<std::vector<UploadedPart>> listed_parts(Context& context, const Call& call,
                                               const XmlElement& list,
                                               const Encryption& encryption) {
  if (list.children.empty()) return api_error(ApiCode::kInvalidRequest, "list at least one part");
  std::vector<uint32_t> numbers;
  for (const XmlElement& listed : list.children) {
    const uint32_t number = parse_integer<uint32_t>(trim(listed.text_of("PartNumber"))).value_or(0);
    if (!numbers.empty() && number <= numbers.back()) {
      return api_error(kInvalidPartOrder, "list the parts in ascending order");
    }
    numbers.push_back(number);
  }
  std::vector<UploadedPart> chosen;
  for (const uint32_t number : numbers) {
    auto part = context.uploads.open_part(name_of(call), number);
    if (part.is(ErrorCode::kNotFound)) {
      return api_error(kInvalidPart, "part ", number, " was not uploaded");
    }
    part = as_uploaded(XLFS_TRY(part), encryption);
    XLFS_TRY(check_listed_part(list.children[chosen.size()], *part));
    if (!chosen.empty() && chosen.back().size_bytes < kMinPartBytes) {
      return api_error(kEntityTooSmall, "every part but the last needs at least 5 MiB");
    }
    chosen.push_back(part.take());
  }
  return chosen;
}

// The ETag of an object with the parts in this list, once they have been checked.
std::string etag_of_list(const XmlElement& list) {
  std::string digests;
  for (const XmlElement& listed : list.children)
    digests += from_hex(unquoted(listed.text_of("ETag"))).value_or("");
  return concat(to_hex(md5(digests)), '-', list.children.size());
}

Result<PutVersion> assemble(const Call& call, const Upload& upload,
                            const std::vector<UploadedPart>& parts) {
  PutVersion put{.user = upload.user, .system = upload.system};
  uint64_t size_bytes = 0;
  for (const UploadedPart& part : parts) {
    put.parts.push_back(part.bytes);
    put.part_numbers.push_back(part.number);
    size_bytes += part.size_bytes;
  }
  if (size_bytes > kMaxObjectBytes) return Error(ErrorCode::kTooLarge, "an object may have 5 TiB");
  const std::string_view stated_size = call.header("x-amz-mp-object-size");
  if (!stated_size.empty() && stated_size != concat(size_bytes)) {
    return api_error(ApiCode::kInvalidRequest, "the parts do not add up to x-amz-mp-object-size");
  }
  if (const auto checksum = XLFS_TRY(object_checksum(call, upload, parts))) {
    put.system.emplace(keys::kChecksum, checksum->encode());
  }
  return put;
}

bool was_made_by(const Call& call, const ObjectVersion& version) {
  return version.system.contains(kCompletedUpload) &&
         value_of(version.system, kCompletedUpload) == call.parameter("uploadId");
}

bool mentions_checksums(const Call& call, const XmlElement& list) {
  const auto is_checksum = [](const XmlElement& field) {
    return field.name.starts_with("Checksum") && !field.text.empty();
  };
  const http::Headers& headers = call.request.headers;
  return std::any_of(headers.begin(), headers.end(),
                     [](const auto& field) { return Checksum::kind_of_header(field.first); }) ||
         std::ranges::any_of(list.children, [&](const XmlElement& listed) {
           return std::ranges::any_of(listed.children, is_checksum);
         });
}

Result<Stored> commit_upload(Context& context, const Call& call, const XmlElement& list) {
  const Upload upload = XLFS_TRY(upload_of(context, call));
  const Encryption encryption = XLFS_TRY(encryption_of_upload(call, upload));
  if (encryption.is_sse_c() && encryption.object_key.empty() && !upload.replica &&
      (upload.scheme || mentions_checksums(call, list)))
    return missing_customer_key();
  PutVersion put =
      XLFS_TRY(assemble(call, upload, XLFS_TRY(listed_parts(context, call, list, encryption))));
  put.user.emplace(keys::kEtag, etag_of_list(list));
  if (!upload.replica) {
    set_value(put.system, kCompletedUpload, call.parameter("uploadId"));
    // The first call may still be under way, or may have crashed before it dropped the upload.
    put.precondition = [&call](const ObjectVersion* current) -> Result<void> {
      if (current == nullptr || !was_made_by(call, *current)) return {};
      return api_error(kInvalidPart, "the upload has been completed with other parts");
    };
  }
  return commit_version(context, call, std::move(put), encryption, upload.replica,
                        "CompleteMultipartUpload");
}

// The version that the call's upload has become, if that has the listed parts.
Result<std::optional<Stored>> find_completed(Context& context, const Call& call,
                                             const XmlElement& list) {
  for (const ObjectVersion& version : XLFS_TRY(context.store.versions(call.bucket, call.key))) {
    if (!was_made_by(call, version) || value_of(version.user, keys::kEtag) != etag_of_list(list))
      continue;
    auto open = XLFS_TRY(context.store.open(call.bucket, call.key, version.id));
    if (!XLFS_TRY(customer_key_in(call.request, kCustomerHeaders)).empty())
      open = XLFS_TRY(with_customer_key(call.request, kCustomerHeaders, open));
    return std::optional(Stored{context.store.last_batch(), open->version, is_encrypted(version)});
  }
  return std::optional<Stored>();
}

}  // namespace

// A client repeats this call if the reply is lost, or if a strict peer has not confirmed it. So a
// call that fails is answered from the version that its upload has become, if there is one.
Reply complete_upload(Context& context, Call& call) {
  const XmlElement list = XLFS_TRY(parse_xml(call.body, "CompleteMultipartUpload"));
  auto stored = commit_upload(context, call, list);
  if (!stored) {
    const std::optional<Stored> earlier = XLFS_TRY(find_completed(context, call, list));
    if (!earlier) return stored.error();
    stored = *earlier;
  }
  // If this fails, the upload expires.
  static_cast<void>(context.uploads.drop(name_of(call)));

  XmlWriter xml("CompleteMultipartUploadResult");
  xml.add("Location", http::encode_path(call.request.path)).add("Bucket", call.bucket);
  xml.add("Key", call.key).add("ETag", quoted_etag(stored->version.user));
  if (const auto checksum = checksum_of(stored->version)) checksum->add_to(xml);
  return acknowledge(context, call, *stored, xml.response());
}

}  // namespace xlfs::s3
