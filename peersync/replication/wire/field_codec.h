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
  out.signed_number(unix_ns(time));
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

inline Uuid take_id(Decoder& in) {
  const auto id = Uuid::from_bytes(in.bytes());
  if (!id) in.fail();
  return id.value_or(Uuid{});
}
inline BatchId take_batch(Decoder& in) {
  return BatchId{in.number()};
}
inline TermId take_term(Decoder& in) {
  return TermId{in.number()};
}

inline Timestamp take_time(Decoder& in) {
  return from_unix_ns(in.signed_number());
}
inline std::optional<Timestamp> take_optional_time(Decoder& in) {
  return in.flag() ? std::optional(take_time(in)) : std::nullopt;
}
inline std::optional<Cut> take_optional_cut(Decoder& in) {
  return in.flag() ? std::optional(Cut{take_batch(in), take_time(in)}) : std::nullopt;
}
inline uint64_t take_up_to(Decoder& in, uint64_t limit) {
  const uint64_t value = in.number();
  if (value <= limit) return value;
  in.fail();
  return 0;
}
template <typename Enum>
Enum take_enum(Decoder& in, Enum last) {
  return static_cast<Enum>(take_up_to(in, static_cast<uint64_t>(last)));
}

}  // namespace xlfs::fields
