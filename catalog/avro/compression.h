#pragma once

#include <string>
#include <string_view>

#include "engine/base/result.h"

namespace xlfs::avro {

enum class Codec { kNull, kDeflate, kSnappy, kZstandard, kBzip2 };

// Finds a codec by its name in a file's header. Fails with kUnsupported.
Result<Codec> codec_named(std::string_view name);

// Both fail with kCorrupt, or with kTooLarge rather than give more than `limit_bytes`.
Result<std::string> decompress(Codec codec, std::string_view block, size_t limit_bytes);
Result<std::string> gunzip(std::string_view bytes, size_t limit_bytes);

// `bytes` must be under 2 GiB.
std::string gzip(std::string_view bytes);

}  // namespace xlfs::avro
