#pragma once

#include <initializer_list>
#include <map>

#include "engine/base/codec.h"
#include "engine/base/result.h"

namespace xlfs::wire {

// Each message between sites, and each entry of an offer, ends with *tagged fields*, so that a
// later release can add to it without a new format. A receiver skips an unknown field whose tag is
// even. One with an odd tag changes the meaning of the rest, so the receiver refuses the message.
using TaggedFields = std::map<uint64_t, std::string>;

inline void put_tagged(Encoder& out, const TaggedFields& fields = {}) {
  out.number(fields.size());
  for (const auto& [tag, bytes] : fields) out.number(tag).bytes(bytes);
}

inline Result<TaggedFields> take_tagged(Decoder& in, std::initializer_list<uint64_t> known = {}) {
  TaggedFields fields;
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    const uint64_t tag = in.number();
    const std::string_view bytes = in.bytes();
    if (contains(known, tag)) {
      fields[tag] = bytes;
    } else if (tag % 2 == 1 && in.ok()) {
      return Error(ErrorCode::kUnsupported,
                   "a message needs a newer xlfs than the site that got it; upgrade that site");
    }
  }
  return fields;
}

}  // namespace xlfs::wire
