#pragma once

#include "engine/api/object.h"
#include "peersync/protocol/checksum.h"
#include "peersync/protocol/xml.h"

namespace xlfs::s3 {

constexpr std::string_view kChecksumAlgorithmHeader = "x-amz-checksum-algorithm";
constexpr std::string_view kChecksumTypeHeader = "x-amz-checksum-type";

// How the checksum of a multipart object is made.
struct ChecksumScheme {
  Checksum::Kind kind;
  // Whether the checksum is taken over the parts' checksums, rather than over all the bytes.
  bool is_composite = false;

  // "COMPOSITE" or "FULL_OBJECT".
  std::string_view type() const { return is_composite ? "COMPOSITE" : "FULL_OBJECT"; }
};

// The checksum that is kept with a version. Digests are raw bytes.
struct ObjectChecksum {
  ChecksumScheme scheme;
  std::string digest;
  // 0 for an object that was uploaded whole.
  size_t part_count = 0;
  // Either empty or one for each part.
  std::vector<std::string> part_digests;

  // Takes each part's digest and size. A scheme that is not composite needs a CRC.
  static ObjectChecksum of_parts(const ChecksumScheme& scheme,
                                 const std::vector<std::pair<std::string, uint64_t>>& parts);

  // These use MinIO's form, as kept under keys::kChecksum. decode() gives nothing for other bytes.
  static std::optional<ObjectChecksum> decode(std::string_view stored);
  std::string encode() const;

  // In base64, with "-N" after a composite one.
  std::string text() const;
  void add_to(http::Headers& headers) const;
  void add_to(XmlWriter& xml) const;
};

std::optional<ObjectChecksum> checksum_of(const ObjectVersion& version);
// Whether the checksums of parts can be joined into that of all their bytes.
bool is_crc(Checksum::Kind kind);
// "ChecksumCRC32" or the like. The text is static.
std::string_view checksum_element(Checksum::Kind kind);

// What x-amz-checksum-algorithm asks for, if anything.
Result<std::optional<Checksum::Kind>> wanted_algorithm(const http::Headers& headers);
// The same, with x-amz-checksum-type, for a multipart upload.
Result<std::optional<ChecksumScheme>> wanted_scheme(const http::Headers& headers);

}  // namespace xlfs::s3
