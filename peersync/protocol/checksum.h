#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "engine/base/digest.h"

namespace xlfs {

// One of the checksums that S3 clients send in x-amz-checksum headers. Values are raw bytes.
class Checksum {
 public:
  enum class Kind { kCrc32, kCrc32c, kCrc64Nvme, kSha1, kSha256 };

  // From "CRC32C" or the like, in any case.
  static std::optional<Kind> kind_named(std::string_view name);
  // From "x-amz-checksum-crc32c" or the like, in any case.
  static std::optional<Kind> kind_of_header(std::string_view header);
  // The name is in upper case.
  static std::string_view name_of(Kind kind);
  static std::string header_of(Kind kind);

  explicit Checksum(Kind kind);
  void update(std::string_view bytes);
  // Acts as update() would for `size_bytes` bytes whose checksum is `value`. False unless a CRC.
  bool append(std::string_view value, uint64_t size_bytes);
  std::string finish();

 private:
  Kind kind_;
  uint64_t crc_ = 0;
  std::optional<Digest> digest_;
};

struct ChecksumValue {
  Checksum::Kind kind;
  std::string bytes;
};

}  // namespace xlfs
