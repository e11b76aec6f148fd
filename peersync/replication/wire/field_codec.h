#pragma once

#include <optional>

#include "engine/base/codec.h"
#include "peersync/replication/wire/work.h"

// The fields that replication's messages and saved states share.
namespace xlfs::fields {

inline void put(Encoder& out, const Uuid& id) {
  out.bytes(id.bytes());
}
inline void put(Encoder& out, BatchId batch) {
  out.number(static_cast<uint64_t>(batch));
}
inline void put(Encoder& out, TermId term) {
  out.number(static_cast<uint64_t>(term));
}

inline void put(Encoder& out, Timestamp time) {
  out.time(time);
}
inline void put(Encoder& out, const Cut& cut) {
  put(out, cut.batch);
  put(out, cut.at);
}
template <typename Field>
void put(Encoder& out, const std::optional<Field>& field) {
  out.flag(field.has_value());
  if (field) put(out, *field);
}
template <typename... Fields>
void put_all(Encoder& out, const Fields&... fields) {
  (put(out, fields), ...);
}

inline BatchId take_batch(Decoder& in) {
  return BatchId{in.number()};
}
inline TermId take_term(Decoder& in) {
  return TermId{in.number()};
}

inline std::optional<Timestamp> take_optional_time(Decoder& in) {
  return in.flag() ? std::optional(in.time()) : std::nullopt;
}
inline std::optional<Cut> take_optional_cut(Decoder& in) {
  return in.flag() ? std::optional(Cut{take_batch(in), in.time()}) : std::nullopt;
}

}  // namespace xlfs::fields
