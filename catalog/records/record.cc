#include "catalog/records/record.h"

#include "engine/base/codec.h"

namespace xlfs::catalog {
namespace {

constexpr uint64_t kFormat = 1;

void put_entries(Encoder& out, const std::vector<Entry>& entries) {
  out.number(entries.size());
  for (const Entry& entry : entries) {
    out.number(static_cast<uint64_t>(entry.kind)).bytes(entry.id.bytes());
    out.number(entry.name.space.size());
    for (const std::string& level : entry.name.space) out.bytes(level);
    out.bytes(entry.name.leaf).flag(entry.is_dropped);
    out.number(entry.version).number(entry.transactions);
    out.number(entry.sequence).number(entry.named_at);
    // One list of pairs holds a namespace's properties, or the other directories of anything else.
    out.number(entry.properties.size() + entry.other_directories.size());
    for (const auto& [key, value] : entry.properties) out.bytes(key).bytes(value);
    for (const std::string& directory : entry.other_directories) out.bytes(directory).bytes("");
    out.bytes(entry.uuid.bytes()).bytes(entry.metadata_key).bytes(entry.home);
  }
}

std::vector<Entry> take_entries(Decoder& in) {
  std::vector<Entry> entries;
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    Entry& entry = entries.emplace_back();
    entry.kind = in.up_to(Kind::kView);
    entry.id = in.uuid();
    for (size_t levels = in.count(); levels > 0; --levels) entry.name.space.push_back(in.string());
    entry.name.leaf = in.string();
    entry.is_dropped = in.flag();
    entry.version = in.number();
    entry.transactions = in.number();
    entry.sequence = in.number();
    entry.named_at = in.number();
    for (size_t properties = in.count(); properties > 0; --properties) {
      std::string key = in.string();
      std::string value = in.string();
      if (entry.kind == Kind::kNamespace) {
        entry.properties[std::move(key)] = std::move(value);
      } else {
        entry.other_directories.push_back(std::move(key));
      }
    }
    entry.uuid = in.uuid();
    entry.metadata_key = in.string();
    entry.home = in.string();
    if (entry.name.space.empty() || entry.name.leaf.empty() != (entry.kind == Kind::kNamespace)) {
      in.fail();
    }
  }
  return entries;
}

Result<void> take_format(Decoder& in) {
  const uint64_t format = in.number();
  if (format == 0) in.fail();
  if (format <= kFormat) return {};
  return Error(ErrorCode::kUnsupported, "it has format ", format,
               ", which a later xlfs wrote; upgrade this site");
}

Result<void> take_end(const Decoder& in) {
  if (in.ok() && in.at_end()) return {};
  return Error(ErrorCode::kCorrupt, "it is damaged or cut short");
}

}  // namespace

std::string_view noun_of(Kind kind) {
  switch (kind) {
    case Kind::kNamespace:
      return "namespace";
    case Kind::kTable:
      return "table";
    case Kind::kView:
      return "view";
  }
  return {};
}

std::string Name::str() const {
  std::string text;
  for (const std::string& level : space) text += text.empty() ? level : '.' + level;
  return leaf.empty() ? text : concat(text, '.', leaf);
}

std::vector<std::string> Entry::directories() const {
  std::vector<std::string> all = other_directories;
  if (!home.empty()) all.insert(all.begin(), home);
  return all;
}

std::string encode(const Record& record) {
  Encoder out;
  out.number(kFormat).number(static_cast<uint64_t>(record.purpose));
  put_entries(out, record.entries);
  return out.take();
}

std::string encode(const ReplicaProgress& progress) {
  Encoder out;
  out.number(kFormat).bytes(progress.warehouse.bytes());
  out.number(progress.epoch.number).bytes(progress.epoch.site.bytes());
  out.number(progress.next_sequence).flag(progress.is_leading).flag(progress.is_strict);
  put_entries(out, progress.entries);
  return out.take();
}

std::string encode(const Mark& mark) {
  Encoder out;
  out.number(kFormat).bytes(mark.uuid.bytes());
  return out.time(mark.created_at).flag(mark.is_adopted).take();
}

Result<Record> decode_record(std::string_view bytes) {
  Decoder in(bytes);
  XLFS_TRY(take_format(in));
  Record record{in.up_to(Record::Purpose::kRestatement), take_entries(in)};
  XLFS_TRY(take_end(in));
  return record;
}

Result<ReplicaProgress> decode_progress(std::string_view bytes) {
  Decoder in(bytes);
  XLFS_TRY(take_format(in));
  ReplicaProgress progress{in.uuid(), {in.number(), in.uuid()}, in.number(), in.flag(),
                           in.flag(), take_entries(in)};
  XLFS_TRY(take_end(in));
  return progress;
}

Result<Mark> decode_mark(std::string_view bytes) {
  Decoder in(bytes);
  XLFS_TRY(take_format(in));
  const Mark mark{in.uuid(), in.time(), in.flag()};
  XLFS_TRY(take_end(in));
  return mark;
}

}  // namespace xlfs::catalog
