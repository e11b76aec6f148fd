#pragma once

#include "engine/api/object.h"
#include "engine/base/codec.h"

// Metadata in xlfs's own records: a count, then each key and value.
namespace xlfs {

inline void encode_metadata(Encoder& out, const Metadata& metadata) {
  out.number(metadata.size());
  for (const auto& [key, value] : metadata) out.bytes(key).bytes(value);
}

// Gives empty metadata if the input is malformed.
inline Metadata decode_metadata(Decoder& in) {
  Metadata metadata;
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    std::string key = in.string();
    metadata[std::move(key)] = in.bytes();
  }
  return in.ok() ? metadata : Metadata();
}

}  // namespace xlfs
