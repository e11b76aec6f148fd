#include "catalog/records/record_store.h"

#include <algorithm>

namespace xlfs::catalog {
namespace {

// Every key is a directory on the drives, so records are filed by the thousand.
constexpr uint64_t kRecordsPerFolder = 1000;

std::optional<Epoch> parse_epoch(std::string_view name) {
  const size_t dash = name.find('-');
  const auto number = parse_integer<uint64_t>(name.substr(0, dash));
  const auto site = Uuid::parse(name.substr(dash + 1));
  return number && site ? std::optional(Epoch{*number, *site}) : std::nullopt;
}

}  // namespace

RecordStore::RecordStore(const BucketFiles& files, const Uuid& warehouse)
    : files_(files), warehouse_(warehouse), prefix_(concat(kCatalogPrefix, warehouse.str(), '/')) {}

std::string RecordStore::prefix_of(const Epoch& epoch) const {
  return concat(prefix_, zero_padded(epoch.number, 6), '-', epoch.site.str(), '/');
}

std::string RecordStore::key_of(const Position& position) const {
  return concat(prefix_of(position.epoch), zero_padded(position.sequence / kRecordsPerFolder, 10),
                '/', zero_padded(position.sequence % kRecordsPerFolder, 3));
}

std::optional<Position> RecordStore::position_of(std::string_view key) const {
  if (!key.starts_with(prefix_)) return std::nullopt;
  const auto segments = split(key.substr(prefix_.size()), '/');
  if (segments.size() != 3) return std::nullopt;
  const auto epoch = parse_epoch(segments[0]);
  const auto sequence = parse_integer<uint64_t>(concat(segments[1], segments[2]));
  return epoch && sequence ? std::optional(Position{*epoch, *sequence}) : std::nullopt;
}

Result<std::vector<Epoch>> RecordStore::epochs() const {
  std::vector<Epoch> epochs;
  for (const std::string& name : XLFS_TRY(files_.store().child_names(files_.bucket(), prefix_))) {
    if (const auto epoch = parse_epoch(name)) epochs.push_back(*epoch);
  }
  std::ranges::sort(epochs);
  return epochs;
}

Result<Epoch> RecordStore::newest_epoch() const {
  const Uuid own_site = files_.store().deployment_id();
  Epoch newest;
  for (const Epoch& epoch : XLFS_TRY(epochs())) {
    if (epoch.number == newest.number && epoch.site == own_site) continue;
    const auto opening = files_.stat(key_of({epoch, 0}));
    if (opening.is(ErrorCode::kNotFound)) continue;
    if (!opening) return opening.error();
    newest = epoch;
  }
  return newest;
}

Result<std::vector<uint64_t>> RecordStore::sequences(const Epoch& epoch, uint64_t first) const {
  ListQuery query{.bucket = files_.bucket(), .prefix = prefix_of(epoch)};
  if (first > 0) query.after_key = key_of({epoch, first - 1});
  std::vector<uint64_t> sequences;
  for (bool more = true; more;) {
    const ListPage page = XLFS_TRY(files_.store().list(query));
    for (const ListEntry& entry : page.entries) {
      if (const auto position = position_of(entry.key)) sequences.push_back(position->sequence);
      query.after_key = entry.key;
    }
    more = page.truncated && !page.entries.empty();
  }
  return sequences;
}

Result<Record> RecordStore::read(const Position& position) const {
  const auto bytes = files_.read(key_of(position));
  auto record = bytes ? decode_record(*bytes) : bytes.error();
  if (record) return record;
  return Error(record.error().code, "the catalog record ", files_.uri_of(key_of(position)),
               " cannot be read: ", record.error().message);
}

Result<std::optional<ReplicaProgress>> RecordStore::load_progress() const {
  const auto bytes = files_.store().load_state("catalog-" + files_.bucket());
  auto progress = bytes ? decode_progress(*bytes) : bytes.error();
  if (progress && progress->warehouse == warehouse_) return std::optional(progress.take());
  if (progress || progress.is(ErrorCode::kNotFound, ErrorCode::kCorrupt)) {
    return std::optional<ReplicaProgress>();
  }
  return Error(progress.error().code, "the catalog of ", files_.bucket(),
               " cannot be read: ", progress.error().message);
}

Result<void> RecordStore::save(ReplicaProgress progress) const {
  progress.warehouse = warehouse_;
  return files_.store().save_state("catalog-" + files_.bucket(), encode(progress));
}

}  // namespace xlfs::catalog
