#include "fusefs/mapping/link_record.h"

#include "fusefs/mapping/content.h"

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

Result<std::optional<LinkRecord>> read_link_record(StoreHistory& store, std::string_view bucket,
                                                   std::string_view key,
                                                   std::optional<VersionId> id) {
  auto opened = store.open(bucket, key, id);
  if (opened.is(ErrorCode::kNotFound, ErrorCode::kNoSuchVersion)) return std::nullopt;
  return read_link_record(*XLFS_TRY(opened));
}

Result<std::optional<LinkRecord>> read_link_record(const OpenVersion& object) {
  if (object.version.delete_marker || object.version.size_bytes > kMaxLinkRecordBytes)
    return std::nullopt;
  const Content content(object.parts);
  std::string bytes(content.size(), '\0');
  XLFS_TRY(read_extents(content.slice(), bytes));
  return decode_link_record(bytes);
}

}  // namespace xlfs
