#include "fusefs/posix/link_record.h"

namespace xlfs {
namespace {

constexpr uint64_t kFormat = 1;

}  // namespace

std::string encode_link_record(const LinkRecord& record) {
  Encoder out;
  encode(out.number(kFormat), record.ctime);
  out.number(record.keys.size());
  for (const std::string& key : record.keys) out.bytes(key);
  return out.take();
}

std::optional<LinkRecord> decode_link_record(std::string_view bytes) {
  Decoder in(bytes);
  if (in.number() != kFormat) return std::nullopt;
  LinkRecord record{.ctime = decode_file_time(in)};
  for (size_t left = in.count(); left > 0; --left) record.keys.push_back(in.string());
  if (!in.ok() || !in.at_end()) return std::nullopt;
  return record;
}

}  // namespace xlfs
