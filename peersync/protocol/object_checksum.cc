#include "peersync/protocol/object_checksum.h"

#include <algorithm>
#include <array>

#include "engine/api/metadata_keys.h"
#include "engine/base/codec.h"
#include "peersync/protocol/crypto.h"

namespace xlfs::s3 {
namespace {

using Kind = Checksum::Kind;

constexpr uint64_t kHasPartCount = 64;
constexpr uint64_t kHasPartDigests = 128;
constexpr uint64_t kIsFullObject = 512;

struct Form {
  Kind kind;
  uint64_t type_bit;
  size_t digest_bytes;
  std::string_view element;
};

// In the order of Kind.
constexpr std::array<Form, 5> kForms = {{{Kind::kCrc32, 8, 4, "ChecksumCRC32"},
                                         {Kind::kCrc32c, 16, 4, "ChecksumCRC32C"},
                                         {Kind::kCrc64Nvme, 256, 8, "ChecksumCRC64NVME"},
                                         {Kind::kSha1, 4, 20, "ChecksumSHA1"},
                                         {Kind::kSha256, 2, 32, "ChecksumSHA256"}}};

const Form& form_of(Kind kind) {
  return kForms.at(static_cast<size_t>(kind));
}

// Takes a LEB128 number off the front.
std::optional<uint64_t> take_number(std::string_view& bytes) {
  Decoder decoder(bytes);
  const uint64_t number = decoder.number();
  if (!decoder.ok()) return std::nullopt;
  while ((bytes.front() & 0x80) != 0) bytes.remove_prefix(1);
  bytes.remove_prefix(1);
  return number;
}

}  // namespace

ObjectChecksum ObjectChecksum::of_parts(
    const ChecksumScheme& scheme, const std::vector<std::pair<std::string, uint64_t>>& parts) {
  ObjectChecksum whole{.scheme = scheme, .part_count = parts.size()};
  Checksum running(scheme.kind);
  for (const auto& [digest, size_bytes] : parts) {
    whole.part_digests.push_back(digest);
    if (scheme.is_composite) {
      running.update(digest);
    } else {
      invariant(running.append(digest, size_bytes), "only CRCs can be joined");
    }
  }
  whole.digest = running.finish();
  return whole;
}

std::optional<ObjectChecksum> ObjectChecksum::decode(std::string_view stored) {
  const uint64_t type = take_number(stored).value_or(0);
  const auto* form =
      std::ranges::find_if(kForms, [type](const Form& one) { return (type & one.type_bit) != 0; });
  if (form == kForms.end() || stored.size() < form->digest_bytes) return std::nullopt;
  ObjectChecksum checksum{{form->kind}, std::string(stored.substr(0, form->digest_bytes))};
  if ((type & kHasPartCount) == 0) return checksum;
  stored.remove_prefix(form->digest_bytes);
  checksum.part_count = take_number(stored).value_or(0);
  if (checksum.part_count == 0 || checksum.part_count > kMaxParts) return std::nullopt;
  checksum.scheme.is_composite = (type & kIsFullObject) == 0 && form->kind != Kind::kCrc64Nvme;
  if ((type & kHasPartDigests) != 0 && stored.size() >= checksum.part_count * form->digest_bytes) {
    for (size_t i = 0; i < checksum.part_count; ++i) {
      checksum.part_digests.emplace_back(stored.substr(i * form->digest_bytes, form->digest_bytes));
    }
  }
  return checksum;
}

std::string ObjectChecksum::encode() const {
  uint64_t type = form_of(scheme.kind).type_bit;
  if (part_count == 0) return Encoder().number(type).str() + digest;
  type |= kHasPartCount | (part_digests.empty() ? 0 : kHasPartDigests) |
          (scheme.is_composite ? 0 : kIsFullObject);
  std::string stored = Encoder().number(type).str() + digest + Encoder().number(part_count).str();
  for (const std::string& part : part_digests) stored += part;
  return stored;
}

std::string ObjectChecksum::text() const {
  return scheme.is_composite ? concat(to_base64(digest), '-', part_count) : to_base64(digest);
}

void ObjectChecksum::add_to(http::Headers& headers) const {
  headers.add(Checksum::header_of(scheme.kind), text());
  headers.add(kChecksumTypeHeader, scheme.type());
}

void ObjectChecksum::add_to(XmlWriter& xml) const {
  xml.add(checksum_element(scheme.kind), text()).add("ChecksumType", scheme.type());
}

std::optional<ObjectChecksum> checksum_of(const ObjectVersion& version) {
  auto checksum = ObjectChecksum::decode(value_of(version.system, keys::kChecksum));
  if (checksum && checksum->part_digests.size() != version.parts.size()) {
    checksum->part_digests.clear();
  }
  return checksum;
}

bool is_crc(Kind kind) {
  return kind != Kind::kSha1 && kind != Kind::kSha256;
}

std::string_view checksum_element(Kind kind) {
  return form_of(kind).element;
}

Result<std::optional<Kind>> wanted_algorithm(const http::Headers& headers) {
  const std::string_view name = headers.get(kChecksumAlgorithmHeader);
  const auto kind = Checksum::kind_named(name);
  if (kind || name.empty()) return kind;
  return invalid("the checksum algorithm must be CRC32, CRC32C, CRC64NVME, SHA1 or SHA256");
}

Result<std::optional<ChecksumScheme>> wanted_scheme(const http::Headers& headers) {
  const auto kind = XLFS_TRY(wanted_algorithm(headers));
  const std::string type = to_lower(headers.get(kChecksumTypeHeader));
  if (!kind && type.empty()) return std::optional<ChecksumScheme>();
  const bool can_be_full = kind && is_crc(*kind);
  const bool can_be_composite = kind && kind != Kind::kCrc64Nvme;
  if (type.empty() || (type == "composite" && can_be_composite)) {
    return std::optional(ChecksumScheme{*kind, can_be_composite});
  }
  if (type == "full_object" && can_be_full) return std::optional(ChecksumScheme{*kind, false});
  return invalid(
      "the checksum type must be FULL_OBJECT with a CRC algorithm, or COMPOSITE with any "
      "but CRC64NVME");
}

}  // namespace xlfs::s3
