#include "engine/commit/usage_ledger.h"

#include "engine/api/metadata_keys.h"
#include "engine/drive/checked_file.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"
#include "engine/meta/key_name.h"
#include "engine/meta/version_view.h"
#include "engine/read/listing.h"

namespace xlfs {
namespace {

constexpr std::string_view kLedgerKind = "USED";

// The sums that a drive has, by batch, newest first.
using Saved = std::map<BatchId, UsageLedger::Sums, std::greater<>>;

std::string name_of_base(const Uuid& id) {
  return "base-" + id.str();
}

std::string name_of_difference(BatchId batch) {
  return concat(static_cast<uint64_t>(batch), ".rows");
}

Result<Saved> read_saved(Drive& drive, const std::string& directory, BatchId first, BatchId last) {
  Saved saved;
  for (const DirectoryEntry& entry : XLFS_TRY(list_or_empty(drive, directory))) {
    const auto number = parse_integer<uint64_t>(entry.name);
    const BatchId batch{number.value_or(0)};
    if (!number || batch < first || batch > last) continue;
    const auto bytes = read_file(drive, paths::join(directory, entry.name));
    auto sums = bytes ? UsageLedger::parse_file(*bytes) : bytes.error();
    if (sums) saved.emplace(batch, sums.take());
  }
  if (saved.empty()) return Error(ErrorCode::kNotFound, "no sums are saved");
  return saved;
}

}  // namespace

uint64_t used_bytes_of(std::string_view key, std::span<const StoredVersion> versions,
                       bool has_current) {
  if (key.starts_with(keys::kRecordPrefix)) return 0;
  uint64_t bytes = 0;
  for (const StoredVersion& version : versions) {
    if (!is_visible(version)) continue;
    // Counting each replaced checkpoint of a database in full would exhaust any quota.
    const bool is_passing =
        version.system.contains(keys::kCheckpoint) && version.system.contains(kContentKey);
    if (std::exchange(has_current, false) || !is_passing) bytes += plain_size_of(version);
  }
  return bytes;
}

UsageLedger::UsageLedger(DriveSet& drives, const BucketTable& buckets, const Clock& clock,
                         std::string directory, BatchId flushed, BatchId last)
    : drives_(drives), clock_(clock), directory_(std::move(directory)), rows_(buckets) {
  const auto found = drives_.gather<Saved>(drives_.reachable(),
                                           [path = directory_, flushed, last](Drive& drive, int) {
                                             return read_saved(drive, path, flushed, last);
                                           });
  Saved all;
  for (const int position : found.succeeded)
    all.insert(found.values[position]->begin(), found.values[position]->end());
  if (all.empty()) return;
  const auto load_rows = [&](const Saved::value_type& saved) {
    for (const int position : found.succeeded) {
      const auto read = [&](const std::string& name) {
        return read_file(drives_.drive(position), paths::join(directory_, name));
      };
      const auto read_base = [&](const Uuid& id) { return read(name_of_base(id)); };
      const auto difference = read(name_of_difference(saved.first));
      if (difference && rows_.load(*difference, read_base)) return true;
    }
    return false;
  };
  // A power cut during a flush may have kept the newest sums and lost their rows.
  const auto whole = std::ranges::find_if(all, load_rows);
  const bool has_rows = whole != all.end();
  const auto& [batch, sums] = has_rows ? *whole : *all.begin();
  loaded_ = batch;
  for (const auto& [name, bytes] : sums) {
    if (name.find('/') != std::string::npos) {
      patches_.set(name, bytes);
    } else if (has_rows) {
      accounts_[name].bytes = static_cast<int64_t>(bytes);
    }
  }
}

std::set<std::string> UsageLedger::patched_paths(DriveSet& drives, const std::string& directory,
                                                 BatchId flushed) {
  const auto found =
      drives.gather<Saved>(drives.reachable(), [directory, flushed](Drive& drive, int) {
        return read_saved(drive, directory, flushed, BatchId{UINT64_MAX});
      });
  std::set<std::string> paths;
  for (const int position : found.succeeded) {
    for (const auto& [name, bytes] : found.values[position]->begin()->second) {
      if (name.find('/') != std::string::npos) paths.insert(name);
    }
  }
  return paths;
}

Result<UsageLedger::Sums> UsageLedger::parse_file(std::string_view bytes) {
  Decoder in(XLFS_TRY(unwrap_checked(kLedgerKind, bytes)));
  Sums sums;
  while (!in.at_end()) {
    std::string bucket = in.string();
    sums[std::move(bucket)] = in.number();
  }
  if (!in.ok()) return Error(ErrorCode::kCorrupt, "a file of bucket sizes is malformed");
  return sums;
}

void UsageLedger::add(const CommitRecord& record) {
  if (record.batch.id <= loaded_) return;
  const std::lock_guard lock(mutex_);
  patches_.add(record);
  if (!record.usage) return accounts_.clear();
  for (const RemovedBucket& bucket : record.removed_buckets) {
    accounts_.erase(bucket.name);
    rows_.remove_bucket(bucket.name);
  }
  for (const std::string& bucket : record.made_buckets) {
    accounts_[bucket] = {};
    rows_.remove_bucket(bucket);
  }
  rows_.add(*record.usage);

  for (const auto& [bucket, bytes] : record.growth) {
    if (const auto found = accounts_.find(bucket); found != accounts_.end())
      found->second.bytes += bytes;
  }
  for (const auto& change : record.keys) {
    auto [bucket, key] = split_object_path(change->path);
    const auto found = accounts_.find(bucket);
    if (found == accounts_.end()) continue;
    auto& [bytes, count] = found->second;
    if (count && key > count->passed && count->changed.insert(std::move(key)).second) {
      bytes += static_cast<int64_t>(change->used_bytes_before);
      rows_.add(change->usage_before);
    }
  }
}

void UsageLedger::expect(std::span<const std::string> buckets) {
  const std::lock_guard lock(mutex_);
  // The rows of a bucket without an account are from a count that never ended.
  std::set<std::string> uncounted;
  for (const auto& [name, totals] : rows_.table().buckets) uncounted.insert(name);
  uncounted.insert(buckets.begin(), buckets.end());
  for (const std::string& bucket : uncounted) {
    if (!accounts_.contains(bucket)) rows_.remove_bucket(bucket);
  }
  for (const std::string& bucket : buckets) accounts_.try_emplace(bucket, Account{0, Count()});
}

uint64_t UsageLedger::used_bytes(std::string_view bucket) const {
  const std::lock_guard lock(mutex_);
  const auto found = accounts_.find(bucket);
  return found == accounts_.end() ? 0 : std::max<int64_t>(found->second.bytes, 0);
}

bool UsageLedger::is_known(std::string_view bucket) const {
  const std::lock_guard lock(mutex_);
  const auto found = accounts_.find(bucket);
  return found != accounts_.end() && !found->second.count;
}

uint64_t UsageLedger::reserve(const std::string& bucket, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  const int64_t total = reserved_[bucket] += bytes;
  if (total == 0) reserved_.erase(bucket);
  return total;
}

Result<UsageLedger::Reservation> UsageLedger::reserve(const UsageTable& growth) {
  const std::lock_guard lock(mutex_);
  Reservation wanted;
  for (const auto& [row, amount] : growth.rows) {
    for (const UsageRows::Account* account : rows_.accounts_over(row.directory, row.uid, row.gid))
      wanted[account->use.scope].add(amount);
  }
  // The buckets' settings may change at any time, so this is asked for only once.
  UsageRows::Accounts& accounts = rows_.accounts();
  std::erase_if(wanted, [&](const auto& entry) { return !accounts.contains(entry.first); });
  for (auto& [scope, more] : wanted) {
    more = {.files = std::max<int64_t>(more.all_files(), 0),
            .bytes = std::max<int64_t>(more.all_bytes(), 0)};
    const auto& [use, reserved] = accounts.at(scope);
    XLFS_TRY(use.check_room(more.bytes > 0 ? more.bytes + reserved.bytes : 0,
                            more.files > 0 ? more.files + reserved.files : 0));
  }
  for (const auto& [scope, more] : wanted) accounts.at(scope).reserved.add(more);
  return wanted;
}

void UsageLedger::release(const Reservation& reservation) {
  if (reservation.empty()) return;
  const std::lock_guard lock(mutex_);
  UsageRows::Accounts& accounts = rows_.accounts();
  for (const auto& [scope, more] : reservation) {
    if (const auto found = accounts.find(scope); found != accounts.end())
      found->second.reserved.add(more, -1);
  }
}

std::optional<Usage> UsageLedger::usage() const {
  const std::lock_guard lock(mutex_);
  Usage usage{clock_.now()};
  for (const auto& [name, account] : accounts_) {
    if (account.count) return std::nullopt;
    const auto totals = rows_.table().buckets.find(name);
    if (totals != rows_.table().buckets.end()) usage.buckets.insert(*totals);
  }
  return usage;
}

bool UsageLedger::visit_rows(std::string_view directory, const RowVisitor& visit) const {
  const std::lock_guard lock(mutex_);
  rows_.visit(directory, visit);
  return std::ranges::none_of(accounts_, [directory](const auto& entry) {
    return entry.second.count && (directory.empty() || directory.starts_with(entry.first + '/'));
  });
}

bool UsageLedger::has_quotas() const {
  const std::lock_guard lock(mutex_);
  return !rows_.accounts().empty();
}

std::vector<QuotaUse> UsageLedger::quotas_over(std::string_view directory, uint32_t uid,
                                               uint32_t gid) const {
  const std::lock_guard lock(mutex_);
  std::vector<QuotaUse> found;
  for (const UsageRows::Account* account : rows_.accounts_over(directory, uid, gid))
    found.push_back(account->use);
  return found;
}

std::vector<QuotaUse> UsageLedger::quotas_below(std::string_view directory) const {
  const std::lock_guard lock(mutex_);
  const UsageRows::Accounts& accounts = rows_.accounts();
  std::vector<QuotaUse> found;
  for (auto next = accounts.lower_bound({std::string(directory)});
       next != accounts.end() && next->first.directory.starts_with(directory); ++next)
    found.push_back(next->second.use);
  return found;
}

Result<bool> UsageLedger::count(KeyReader& reader, const std::function<bool()>& cancelled) {
  std::map<std::string, std::string> due;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [bucket, account] : accounts_) {
      if (account.count) due.emplace(bucket, account.count->passed);
    }
  }
  bool ended = false;
  for (const auto& [bucket, passed] : due) {
    if (XLFS_TRY(count_bucket(reader, bucket, passed, cancelled))) ended = true;
  }
  return ended;
}

Result<bool> UsageLedger::count_bucket(KeyReader& reader, const std::string& bucket,
                                       const std::string& after,
                                       const std::function<bool()>& cancelled) {
  bool is_whole = true;
  KeyWalk walk(reader, bucket, "", after);
  XLFS_TRY(walk.run([&](const std::string& key, const XlMeta& meta) -> Result<bool> {
    const std::vector<StoredVersion> versions = XLFS_TRY(meta.versions());
    const std::lock_guard lock(mutex_);
    const auto found = accounts_.find(bucket);
    if (found == accounts_.end()) return is_whole = false;
    auto& [bytes, count] = found->second;
    if (!count) return is_whole = false;
    if (count->changed.erase(key) == 0) {
      bytes += static_cast<int64_t>(used_bytes_of(key, versions));
      rows_.add(UsageTable::of(bucket, key, versions));
      patches_.set(object_path(bucket, key), unfolded_bytes_of(key, versions));
    }
    count->passed = key;
    return is_whole = !cancelled();
  }));
  const std::lock_guard lock(mutex_);
  const auto found = accounts_.find(bucket);
  if (is_whole && found != accounts_.end()) found->second.count.reset();
  return is_whole;
}

UsageLedger::State UsageLedger::state() {
  const std::lock_guard lock(mutex_);
  Sums sums = patches_.keys();
  for (const auto& [bucket, account] : accounts_) {
    if (!account.count) sums.emplace(bucket, std::max<int64_t>(account.bytes, 0));
  }
  return {std::move(sums), rows_.save()};
}

// Failures are ignored: such a drive is full or fails the next flush. At worst a count is redone.
void UsageLedger::save(const State& state, BatchId last, DriveMask drives) {
  Encoder out;
  for (const auto& [bucket, bytes] : state.sums) out.bytes(bucket).number(bytes);
  drives_.run(drives,
              [directory = directory_, last, sums = wrap_checked(kLedgerKind, out.str()),
               rows = state.rows](Drive& drive, int) -> Result<void> {
                const auto write = [&](const std::string& name,
                                       const std::string& bytes) -> Result<void> {
                  const std::string path = paths::join(directory, name);
                  if (const auto old = read_file(drive, path); old && *old == bytes) return {};
                  return replace_file(drive, path, bytes, Flush::kNo);
                };
                const std::string base = name_of_base(rows.base_id);
                if (std::ranges::count(XLFS_TRY(list_or_empty(drive, directory)), base,
                                       &DirectoryEntry::name) == 0)
                  XLFS_TRY(write(base, *rows.base));
                XLFS_TRY(write(name_of_difference(last), rows.difference));
                return write(concat(static_cast<uint64_t>(last)), sums);
              });
}

void UsageLedger::prune(const State& state, BatchId last, DriveMask drives) {
  const std::array kept = {concat(static_cast<uint64_t>(last)), name_of_difference(last),
                           name_of_base(state.rows.base_id)};
  drives_.run(drives, [directory = directory_, kept](Drive& drive, int) -> Result<void> {
    for (const DirectoryEntry& entry : XLFS_TRY(list_or_empty(drive, directory))) {
      if (!contains(kept, entry.name))
        XLFS_TRY(drive.remove_file(paths::join(directory, entry.name)));
    }
    return {};
  });
}

}  // namespace xlfs
