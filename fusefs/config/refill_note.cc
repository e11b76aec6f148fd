#include "fusefs/config/refill_note.h"

#include "engine/base/codec.h"

namespace xlfs {

std::string RefillNote::encode() const {
  Encoder out;
  out.bytes(lost_site.bytes()).bytes(name).bytes(url).bytes(peer_name).bytes(mode);
  return out.number(bandwidth_bytes_per_s).take();
}

std::optional<RefillNote> RefillNote::decode(std::string_view bytes) {
  Decoder in(bytes);
  RefillNote note{in.uuid(), in.string(), in.string(), in.string(), in.string(), in.number()};
  return in.ok() ? std::optional(std::move(note)) : std::nullopt;
}

}  // namespace xlfs
