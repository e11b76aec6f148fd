#include "peersync/remote/site_wire.h"

#include "engine/meta/metadata_codec.h"

namespace xlfs::site_wire {
namespace {

constexpr uint64_t kFormat = 1;

template <typename Fill>
std::string document(const Fill& fill) {
  Encoder out;
  fill(out.number(kFormat));
  return out.take();
}

template <typename Read>
auto parse(std::string_view bytes, const Read& read)
    -> Result<decltype(read(std::declval<Decoder&>()))> {
  Decoder in(bytes);
  if (in.number() != kFormat) in.fail();
  auto value = read(in);
  if (in.ok() && in.at_end()) return value;
  return invalid("the site and the mount of its URL do not understand each other; check that the ",
                 "URL is that of an xlfs site, and upgrade the older of the two");
}

template <typename Item, typename Read>
std::vector<Item> list_in(Decoder& in, const Read& read) {
  std::vector<Item> items;
  for (size_t left = in.count(); left > 0 && in.ok(); --left) items.push_back(read(in));
  return items;
}

void encode_entry(Encoder& out, const Entry& entry) {
  out.bytes(entry.name).bytes(entry.fault).flag(entry.version.has_value());
  if (!entry.version) return;
  const ObjectVersion& version = *entry.version;
  out.bytes(version.id.bytes()).time(version.stamp).flag(version.delete_marker);
  encode_metadata(out.number(version.size_bytes), version.user);
  encode_metadata(out, version.system);
}

Entry decode_entry(Decoder& in) {
  Entry entry{.name = in.string(), .fault = in.string()};
  if (!in.flag()) return entry;
  entry.version = {.id = {in.uuid()},
                   .stamp = in.time(),
                   .delete_marker = in.flag(),
                   .size_bytes = in.up_to(INT64_MAX),
                   .user = decode_metadata(in),
                   .system = decode_metadata(in)};
  return entry;
}

void encode_write(Encoder& out, const Write& write) {
  encode_metadata(out.bytes(write.key).flag(write.is_removal), write.user);
  encode_metadata(out, write.system);
  out.number(write.sources.size());
  for (const Source& source : write.sources)
    out.bytes(source.key).bytes(source.etag).bytes(source.version_id);
  out.flag(write.is_copy).number(write.runs.size());
  for (const Run& run : write.runs)
    out.number(static_cast<uint64_t>(run.kind))
        .number(run.length)
        .number(run.origin)
        .number(run.offset);
  out.bytes(write.inline_bytes);
}

Source decode_source(Decoder& in) {
  return {in.string(), in.string(), in.string()};
}

Run decode_run(Decoder& in) {
  return {in.up_to(Run::Kind::kStored), in.up_to(kMaxObjectBytes), in.number(),
          in.up_to(kMaxObjectBytes)};
}

Write decode_write(Decoder& in) {
  return {.key = in.string(),
          .is_removal = in.flag(),
          .user = decode_metadata(in),
          .system = decode_metadata(in),
          .sources = list_in<Source>(in, decode_source),
          .is_copy = in.flag(),
          .runs = list_in<Run>(in, decode_run),
          .inline_bytes = in.string()};
}

}  // namespace

std::string encode(const Page& page) {
  return document([&](Encoder& out) {
    out.number(page.entries.size());
    for (const Entry& entry : page.entries) encode_entry(out, entry);
    out.bytes(page.next);
  });
}

Result<Page> decode_page(std::string_view bytes) {
  return parse(bytes, [](Decoder& in) {
    return Page{list_in<Entry>(in, decode_entry), in.string()};
  });
}

std::string encode(const WriteBatch& batch) {
  return document([&](Encoder& out) {
    out.bytes(batch.id.bytes()).number(batch.writes.size());
    for (const Write& write : batch.writes) encode_write(out, write);
  });
}

Result<WriteBatch> decode_batch(std::string_view bytes) {
  return parse(bytes, [](Decoder& in) {
    WriteBatch batch{in.uuid()};
    const size_t count = in.up_to(kMaxWrites);
    while (batch.writes.size() < count && in.ok()) batch.writes.push_back(decode_write(in));
    return batch;
  });
}

std::string encode(const DirectoryMove& move) {
  return document([&](Encoder& out) {
    out.bytes(move.bucket).bytes(move.from).bytes(move.to).bytes(move.name);
    out.number(static_cast<uint64_t>(move.inode));
  });
}

Result<DirectoryMove> decode_move(std::string_view bytes) {
  return parse(bytes, [](Decoder& in) {
    return DirectoryMove{in.string(), in.string(), in.string(), in.string(),
                         InodeNumber{in.number()}};
  });
}

std::string encode(const DirectoryMover::Verdict& verdict) {
  return document([&](Encoder& out) {
    out.number(static_cast<uint64_t>(verdict.outcome)).bytes(verdict.cause);
  });
}

Result<DirectoryMover::Verdict> decode_verdict(std::string_view bytes) {
  return parse(bytes, [](Decoder& in) {
    return DirectoryMover::Verdict{in.up_to(DirectoryMover::Outcome::kRefused), in.string()};
  });
}

std::string encode(const Capacity& capacity) {
  return document([&](Encoder& out) {
    out.number(capacity.total_bytes).number(capacity.free_bytes);
    out.number(capacity.total_files).number(capacity.free_files);
  });
}

Result<Capacity> decode_capacity(std::string_view bytes) {
  return parse(bytes, [](Decoder& in) {
    return Capacity{in.number(), in.number(), in.number(), in.number()};
  });
}

}  // namespace xlfs::site_wire
