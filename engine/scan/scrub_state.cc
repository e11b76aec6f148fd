#include "engine/scan/scrub_state.h"

#include "engine/base/codec.h"

namespace xlfs {
namespace {

constexpr uint64_t kScrubStateFormat = 1;

void put_pass(Encoder& out, const std::optional<ScrubPass>& pass) {
  out.flag(pass.has_value());
  if (!pass) return;
  const HealCounts& counts = pass->counts;
  out.time(pass->started_at).time(pass->ended_at).flag(pass->missed_drives);
  out.number(counts.keys_checked).number(counts.bytes_checked).number(counts.keys_healed);
  out.number(counts.bytes_healed).number(counts.versions_fetched).number(counts.versions_lost);
}

std::optional<ScrubPass> take_pass(Decoder& in) {
  if (!in.flag()) return std::nullopt;
  ScrubPass pass{.started_at = in.time(), .ended_at = in.time(), .missed_drives = in.flag()};
  if (unix_ns(pass.started_at) < 0 || unix_ns(pass.ended_at) < 0) in.fail();
  HealCounts& counts = pass.counts;
  for (uint64_t* count : {&counts.keys_checked, &counts.bytes_checked, &counts.keys_healed,
                          &counts.bytes_healed, &counts.versions_fetched, &counts.versions_lost})
    *count = in.number();
  return pass;
}

}  // namespace

std::string ScrubState::encode() const {
  Encoder out;
  put_pass(out.number(kScrubStateFormat), running);
  out.bytes(done.first).bytes(done.second).bytes(begun_key).flag(begun_part.has_value());
  if (begun_part) out.bytes(begun_part->directory.bytes()).number(begun_part->index);
  put_pass(out, last);
  out.number(lost.size());
  for (const auto& [name, versions] : lost)
    out.bytes(name.first).bytes(name.second).number(versions);
  return out.take();
}

std::optional<ScrubState> ScrubState::decode(std::string_view bytes) {
  Decoder in(bytes);
  if (in.number() != kScrubStateFormat) return std::nullopt;
  ScrubState state{take_pass(in), {in.string(), in.string()}, in.string()};
  if (in.flag()) state.begun_part = PartPlace{in.uuid(), in.number()};
  state.last = take_pass(in);
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    Name name{in.string(), in.string()};
    state.lost[std::move(name)] = in.number();
  }
  return in.ok() && in.at_end() ? std::optional(std::move(state)) : std::nullopt;
}

}  // namespace xlfs
