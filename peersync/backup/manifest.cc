#include "peersync/backup/manifest.h"

#include "engine/base/codec.h"
#include "engine/base/digest.h"
#include "peersync/replication/wire/compression.h"

namespace xlfs::backup {
namespace {

constexpr uint64_t kBackupFormat = 1;
constexpr size_t kDigestBytes = 32;
constexpr size_t kFullPageBytes = 2 * kMiB;
constexpr size_t kMaxPageBytes = 256 * kMiB;
constexpr size_t kNumberWidth = 10;
constexpr size_t kUuidWidth = 36;

// A manifest and a page start with the format, and end with the SHA-256 of all before it.
std::string with_checksum(Encoder& out) {
  std::string bytes = out.take();
  return bytes += sha256(bytes);
}

Error damaged_document() {
  return Error(ErrorCode::kCorrupt, "it is damaged");
}

Result<Decoder> open_checked(std::string_view bytes) {
  const std::string_view body =
      bytes.substr(0, bytes.size() - std::min(bytes.size(), kDigestBytes));
  if (sha256(body) != bytes.substr(body.size())) return damaged_document();
  Decoder in(body);
  if (in.number() == kBackupFormat) return in;
  return Error(ErrorCode::kUnsupported, "a newer xlfs wrote it; use that release");
}

}  // namespace

void apply(Record record, Records& tree) {
  const std::string id = record.id;
  if (!record.details.empty()) {
    tree.insert_or_assign(id, std::move(record));
  } else if (record.removes_bucket()) {
    auto next = tree.lower_bound(id);
    while (next != tree.end() && next->first.starts_with(id)) next = tree.erase(next);
  } else {
    tree.erase(id);
  }
}

std::string Position::name() const {
  return concat(chain.str(), '/', zero_padded(number, kNumberWidth), '-',
                zero_padded(base, kNumberWidth));
}

std::optional<Position> Position::parse(std::string_view text) {
  if (text.size() < kUuidWidth + 2 * (kNumberWidth + 1)) return std::nullopt;
  const Position position{
      Uuid::parse(text.substr(0, kUuidWidth)).value_or(Uuid()),
      parse_integer<uint64_t>(text.substr(kUuidWidth + 1, kNumberWidth)).value_or(0),
      parse_integer<uint64_t>(text.substr(kUuidWidth + kNumberWidth + 2, kNumberWidth))
          .value_or(0)};
  return position.base < position.number && text.starts_with(position.name())
             ? std::optional(position)
             : std::nullopt;
}

std::string encode(const Details& details) {
  Encoder out;
  out.bytes(details.path).bytes(details.name).bytes(details.attributes).number(details.inode);
  out.number(details.size_bytes).bytes(details.digest).number(details.holes.size());
  for (const ByteRange& hole : details.holes) out.number(hole.first).number(hole.last);
  out.bytes(details.failure);
  // A release that knows nothing of SSE-C refuses just these records.
  if (details.customer_seal.empty()) return out.take();
  out.bytes(details.customer_seal).number(details.parts.size());
  for (const PartInfo& part : details.parts) out.number(part.number).number(part.size_bytes);
  return out.take();
}

Result<Details> decode_details(std::string_view bytes) {
  Decoder in(bytes);
  Details details{in.string(), in.string(), in.string(), in.number(), in.up_to(kMaxObjectBytes),
                  in.string()};
  uint64_t reached = 0;
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    const ByteRange hole{in.number(), in.up_to(details.size_bytes)};
    if (hole.first < std::exchange(reached, hole.last) || hole.first >= hole.last) in.fail();
    details.holes.push_back(hole);
  }
  details.failure = in.bytes();
  if (!in.at_end()) {
    details.customer_seal = in.bytes();
    uint64_t left_bytes = details.size_bytes;
    for (size_t left = in.up_to(kMaxParts); left > 0 && in.ok(); --left) {
      details.parts.push_back({static_cast<uint32_t>(in.up_to(UINT32_MAX)), in.up_to(left_bytes)});
      left_bytes -= details.parts.back().size_bytes;
    }
    if (left_bytes > 0 || details.customer_seal.empty()) in.fail();
  }
  return in.ok() && in.at_end() ? Result<Details>(std::move(details)) : damaged_document();
}

std::string encode(const Manifest& manifest) {
  Encoder out;
  out.number(kBackupFormat)
      .bytes(manifest.site.bytes())
      .bytes(manifest.snapshot.bytes())
      .bytes(manifest.name);
  out.time(manifest.taken_at).time(manifest.first_stored_at).number(manifest.pages.size());
  for (const Manifest::Page& page : manifest.pages)
    out.bytes(page.object.key).bytes(page.object.version).bytes(page.digest);
  return with_checksum(out);
}

Result<Manifest> decode_manifest(std::string_view bytes) {
  Decoder in = XLFS_TRY(open_checked(bytes));
  Manifest manifest{in.uuid(), in.uuid(), in.string(), in.time(), in.time()};
  for (size_t left = in.count(); left > 0 && in.ok(); --left)
    manifest.pages.push_back({{in.string(), in.string()}, in.string()});
  if (manifest.taken_at < Timestamp()) in.fail();
  return in.ok() && in.at_end() ? Result<Manifest>(std::move(manifest)) : damaged_document();
}

std::string encode_page(std::span<const Record> records) {
  Encoder plain;
  for (const Record& record : records)
    plain.bytes(record.id)
        .bytes(record.details)
        .flag(record.is_sealed)
        .bytes(record.object.key)
        .bytes(record.object.version);
  Encoder out;
  return with_checksum(
      out.number(kBackupFormat).number(plain.str().size()).bytes(wire::compress(plain.str())));
}

Result<std::vector<Record>> decode_page(std::string_view bytes) {
  Decoder outer = XLFS_TRY(open_checked(bytes));
  const uint64_t plain_bytes = outer.up_to(kMaxPageBytes);
  const auto plain = wire::expand(outer.bytes(), plain_bytes);
  if (!plain || !outer.ok() || !outer.at_end()) return damaged_document();
  std::vector<Record> records;
  Decoder in(*plain);
  while (in.ok() && !in.at_end())
    records.push_back({in.string(), in.string(), in.flag(), {in.string(), in.string()}});
  return in.ok() ? Result<std::vector<Record>>(std::move(records)) : damaged_document();
}

Result<void> ManifestWriter::add(const Record& record) {
  page_.push_back(record);
  page_bytes_ += record.id.size() + record.details.size() + record.object.key.size();
  return page_bytes_ < kFullPageBytes ? Result<void>() : store_page();
}

Result<void> ManifestWriter::store_page() {
  std::string bytes = encode_page(std::exchange(page_, {}));
  page_bytes_ = 0;
  std::string digest = sha256(bytes);
  const std::string key = concat(kPages, position_.name(), '-', attempt_.str(), '-',
                                 zero_padded(manifest_.pages.size(), kNumberWidth));
  StoredObject stored = XLFS_TRY(destination_.put(key, Body::of(std::move(bytes))));
  manifest_.pages.push_back({std::move(stored), std::move(digest)});
  return {};
}

Result<void> ManifestWriter::finish(std::string_view directory) {
  if (!page_.empty()) XLFS_TRY(store_page());
  XLFS_TRY(destination_.put(concat(directory, position_.name()), Body::of(encode(manifest_))));
  return {};
}

}  // namespace xlfs::backup
