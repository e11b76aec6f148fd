#include "fusefs/journal/journal_entry.h"

#include "engine/meta/metadata_codec.h"

namespace xlfs {
namespace {

// Format 1 has no LinkEntry.
constexpr uint64_t kFormat = 2;

void write(Encoder& out, const NodeEntry::Name& link) {
  out.number(static_cast<uint64_t>(link.parent)).bytes(link.name);
  out.bytes(link.segment == link.name ? std::string_view() : link.segment);
}

void write(Encoder& out, const NodeEntry& entry) {
  out.number(static_cast<uint64_t>(entry.id)).number(static_cast<uint64_t>(entry.inode));
  out.flag(entry.unsettled).flag(entry.modified).flag(entry.has_link_record);
  encode(out.time(entry.changed_at), entry.attributes);
  out.number(entry.size_bytes).number(entry.links.size());
  for (const NodeEntry::Name& link : entry.links) write(out, link);
  out.number(entry.stored.size());
  for (const StoredName& name : entry.stored) out.bytes(name.path).flag(name.unloaded);
  out.bytes(entry.parent_version ? entry.parent_version->bytes() : std::string_view());
}

void write(Encoder& out, const ExtentEntry& entry) {
  out.number(static_cast<uint64_t>(entry.id)).number(entry.offset).number(entry.length);
  out.number(static_cast<uint64_t>(entry.source)).number(entry.part_offset).bytes(entry.payload);
}

void write(Encoder& out, const WriteEntry& entry) {
  out.number(static_cast<uint64_t>(entry.id)).number(entry.size_bytes);
  out.time(entry.changed_at);
}

void write(Encoder& out, const SettlingEntry& entry) {
  out.number(entry.placements.size());
  for (const SettlingEntry::Placement& placement : entry.placements) {
    out.number(static_cast<uint64_t>(placement.id)).number(placement.paths.size());
    for (const std::string& path : placement.paths) out.bytes(path);
  }
}

void write(Encoder& out, const SettledEntry& entry) {
  out.number(entry.mark);
}

void write(Encoder& out, const PartsFlushedEntry& entry) {
  out.number(entry.last);
}

void write(Encoder& out, const EtagEntry& entry) {
  out.number(static_cast<uint64_t>(entry.id)).bytes(entry.etag);
}

void write(Encoder& out, const CarriedEntry& entry) {
  encode_metadata(out.number(static_cast<uint64_t>(entry.id)), entry.fields);
}

void write(Encoder& out, const TokenEntry& entry) {
  out.number(entry.token);
}

void write(Encoder& out, const LinkEntry& entry) {
  write(out.number(static_cast<uint64_t>(entry.id)), entry.name);
  out.time(entry.changed_at);
}

NodeEntry::Name read_name(Decoder& in) {
  NodeEntry::Name link{NodeId{in.number()}, in.string(), in.string()};
  if (link.segment.empty()) link.segment = link.name;
  return link;
}

uint64_t read_size(Decoder& in) {
  const uint64_t size = in.number();
  if (size <= kMaxObjectBytes) return size;
  in.fail();
  return 0;
}

NodeEntry read_node(Decoder& in) {
  NodeEntry entry{.id = NodeId{in.number()},
                  .inode = InodeNumber{in.number()},
                  .unsettled = in.flag(),
                  .modified = in.flag(),
                  .has_link_record = in.flag(),
                  .changed_at = in.time(),
                  .attributes = decode_attributes(in),
                  .size_bytes = read_size(in)};
  for (size_t left = in.count(); left > 0 && in.ok(); --left) entry.links.push_back(read_name(in));
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    entry.stored.push_back({.path = in.string(), .unloaded = in.flag()});
  }
  if (const auto id = Uuid::from_bytes(in.bytes())) entry.parent_version = VersionId{*id};
  return entry;
}

ExtentEntry read_extent(Decoder& in) {
  ExtentEntry entry{.id = NodeId{in.number()}, .offset = read_size(in), .length = read_size(in)};
  const uint64_t source = in.number();
  if (source > static_cast<uint64_t>(ExtentEntry::Source::kEncryptedBytes)) in.fail();
  entry.source = static_cast<ExtentEntry::Source>(source);
  entry.part_offset = read_size(in);
  entry.payload = in.bytes();
  if (entry.source == ExtentEntry::Source::kBytes && entry.payload.size() != entry.length)
    in.fail();
  return entry;
}

SettlingEntry read_settling(Decoder& in) {
  SettlingEntry entry;
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    SettlingEntry::Placement placement{.id = NodeId{in.number()}};
    for (size_t paths = in.count(); paths > 0; --paths) placement.paths.push_back(in.string());
    entry.placements.push_back(std::move(placement));
  }
  return entry;
}

JournalEntry read_entry(Decoder& in) {
  switch (in.number()) {
    case 0:
      return read_node(in);
    case 1:
      return read_extent(in);
    case 2:
      return WriteEntry{NodeId{in.number()}, read_size(in), in.time()};
    case 3:
      return read_settling(in);
    case 4:
      return SettledEntry{in.number()};
    case 5:
      return PartsFlushedEntry{in.number()};
    case 6:
      return EtagEntry{NodeId{in.number()}, in.string()};
    case 7:
      return TokenEntry{in.number()};
    case 8:
      return CarriedEntry{NodeId{in.number()}, decode_metadata(in)};
    case 9:
      return LinkEntry{NodeId{in.number()}, read_name(in), in.time()};
    default:
      in.fail();
      return SettledEntry();
  }
}

}  // namespace

void append_entry(Encoder& record, const JournalEntry& entry) {
  if (record.str().empty()) record.number(kFormat);
  record.number(entry.index());
  std::visit([&record](const auto& kind) { write(record, kind); }, entry);
}

Result<std::vector<JournalEntry>> parse_record(std::string_view record) {
  Decoder in(record);
  if (const uint64_t format = in.number(); format == 0 || format > kFormat) {
    return Error(ErrorCode::kUnsupported, "the journal has format ", format,
                 "; start the xlfs that wrote it");
  }
  std::vector<JournalEntry> entries;
  while (!in.at_end()) entries.push_back(read_entry(in));
  if (!in.ok()) return Error(ErrorCode::kCorrupt, "the journal has a malformed record");
  return entries;
}

}  // namespace xlfs
