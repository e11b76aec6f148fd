#pragma once

#include <xxhash.h>

#include <cstdint>
#include <string_view>

// What the reader and the writer of xl.meta share.
namespace xlfs::xl_format {

constexpr std::string_view kMagic("XL2 \x01\x00\x03\x00", 8);
constexpr char kBin32 = '\xc6';
constexpr char kUint32 = '\xce';
// The magic, and the type and length of the body.
constexpr size_t kPrefixBytes = 13;
constexpr size_t kChecksumBytes = 5;
constexpr int kHeaderVersion = 3;
constexpr int kMetadataVersion = 3;
constexpr char kInlineDataVersion = 1;

constexpr int kObjectType = 1;
constexpr int kDeleteMarkerType = 2;
constexpr int kLegacyType = 3;
constexpr unsigned kFreeFlag = 1;
constexpr unsigned kDataDirectoryFlag = 2;
constexpr unsigned kInlineFlag = 4;

// A fingerprint starts at 0, and takes in each entry's header.
inline uint64_t extend_fingerprint(uint64_t fingerprint, std::string_view packed_header) {
  return XXH3_64bits_withSeed(packed_header.data(), packed_header.size(), fingerprint);
}

}  // namespace xlfs::xl_format
