#include "peersync/failover/conflicts.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/base/codec.h"
#include "engine/base/digest.h"
#include "engine/meta/replication_marks.h"
#include "engine/meta/version_name.h"
#include "engine/past/shadows.h"
#include "peersync/failover/lineage.h"
#include "peersync/state/state_batch.h"

namespace xlfs {
namespace {

constexpr uint64_t kFormatVersion = 1;
constexpr std::string_view kIndexPrefix = "conflicts/";
// In the bucket, followed by "DIGEST-VERSION": an empty record that says a loser is resolved.
constexpr std::string_view kResolvedPrefix = ".xlfs.sys/settled/";
constexpr size_t kDigestLength = 32;

std::string digest_of(std::string_view bucket, std::string_view key) {
  return to_hex(sha256(concat(bucket, '/', key))).substr(0, kDigestLength);
}

std::string resolution_key(std::string_view bucket, std::string_view key,
                           const ObjectVersion& loser) {
  // All states of a directory have the null id.
  return concat(kResolvedPrefix, digest_of(bucket, key), '-',
                key.ends_with('/') ? concat(unix_ns(loser.stamp)) : version_name(loser.id));
}

bool can_conflict(std::string_view bucket, std::string_view key) {
  return bucket != keys::kSystemBucket && !key.empty() && !key.starts_with(keys::kRecordPrefix);
}

// Gives the stranded versions that the key itself does not have. Gives none if the last version
// that each site wrote in each term has the same outcome as the current one.
std::vector<ObjectVersion> stranded_among(std::vector<ObjectVersion> shadowed,
                                          std::span<const ObjectVersion> entries,
                                          const ObjectVersion& current) {
  std::erase_if(shadowed, [&](const ObjectVersion& version) {
    const auto is_same = [&](const ObjectVersion& own) {
      return own.id == version.id && own.stamp == version.stamp;
    };
    return marks::is_hidden(version) || std::ranges::any_of(entries, is_same);
  });
  std::set<std::pair<std::string_view, TermId>> writers;
  const auto differs = [&](const ObjectVersion& version) {
    return writers.emplace(value_of(version.system, keys::kOrigin), term_in(version.system))
               .second &&
           outcome_of(version) != outcome_of(current);
  };
  if (std::ranges::none_of(shadowed, differs)) shadowed.clear();
  return shadowed;
}

}  // namespace

Conflicts::Conflicts(LocalStore& store, const Clock& clock, const Logger& logger)
    : store_(store), clock_(clock), logger_(logger), follower_("conflicts", *this, store, logger) {
  if (const auto names = state_names(store_, kIndexPrefix)) {
    indexed_.insert(names->begin(), names->end());
  } else {
    logger_.warn("conflicts are listed again after the next scan: ", names.error().message);
  }
  store.set_dispute_check([this](std::string_view bucket, std::string_view key,
                                 std::span<const ObjectVersion> entries) {
    const bool may_be = key.starts_with(keys::kStrandedPrefix) ||
                        (!is_shadow(key) && !losers_among(entries).empty());
    const auto conflict = may_be ? of(bucket, real_key_of(key)) : Conflict();
    return !conflict || !conflict->losers.empty();
  });
}

Conflicts::~Conflicts() {
  stop();
  store_.set_dispute_check({});
}

size_t Conflicts::count() {
  const std::lock_guard lock(mutex_);
  return indexed_.size();
}

bool Conflicts::is_indexed(std::string_view digest) {
  const std::lock_guard lock(mutex_);
  return indexed_.contains(digest);
}

std::set<std::string, std::less<>> Conflicts::indexed() {
  const std::lock_guard lock(mutex_);
  return indexed_;
}

Result<Conflict> Conflicts::of(std::string_view bucket, std::string_view key) {
  Conflict conflict{std::string(bucket), std::string(key)};
  if (!can_conflict(bucket, key)) return conflict;
  const auto entries = store_.entries(bucket, key);
  if (entries.is(ErrorCode::kNoSuchBucket)) return conflict;
  if (!entries) return entries.error();
  const auto current =
      std::ranges::find_if_not(*entries, [](const auto& one) { return marks::is_hidden(one); });
  conflict.current = current != entries->end() ? *current : ObjectVersion{.delete_marker = true};
  std::vector<ObjectVersion> losers =
      stranded_among(XLFS_TRY(store_.entries(bucket, concat(keys::kStrandedPrefix, key))), *entries,
                     conflict.current);
  for (const ObjectVersion* loser : losers_among(*entries)) losers.push_back(*loser);
  std::ranges::stable_sort(losers, std::greater(), &ObjectVersion::stamp);
  for (ObjectVersion& loser : losers) {
    const auto resolution = store_.stat(bucket, resolution_key(bucket, key, loser));
    if (!resolution && !resolution.is(ErrorCode::kNotFound)) return resolution.error();
    if (!resolution) conflict.losers.push_back(std::move(loser));
  }
  return conflict;
}

Result<Conflict> Conflicts::review(std::string_view bucket, std::string_view key) {
  const std::lock_guard reviewing(review_mutex_);
  Conflict conflict = XLFS_TRY(of(bucket, key));
  const bool is_open = !conflict.losers.empty();
  if (!is_open && count() == 0) return conflict;
  const std::string digest = digest_of(bucket, key);
  if (is_open == is_indexed(digest)) return conflict;

  StateBatch batch(store_, clock_);
  if (is_open) {
    batch.save(concat(kIndexPrefix, digest),
               Encoder().number(kFormatVersion).bytes(bucket).bytes(key).take());
  } else {
    batch.remove(concat(kIndexPrefix, digest));
  }
  XLFS_TRY(batch.commit());
  const std::lock_guard lock(mutex_);
  if (is_open) {
    indexed_.insert(digest);
    logger_.warn("conflict: ", bucket, '/', key, " was changed on two sites; see `xlfs conflicts`");
  } else {
    indexed_.erase(digest);
  }
  return conflict;
}

Result<Conflict> Conflicts::review_indexed(const std::string& digest) {
  const auto stored = store_.load_state(concat(kIndexPrefix, digest));
  if (stored.is(ErrorCode::kNotFound)) return Conflict();
  if (!stored) return stored.error();
  Decoder in(*stored);
  const bool is_known = in.number() == kFormatVersion;
  const std::string_view bucket = in.bytes();
  const std::string_view key = in.bytes();
  if (is_known && in.ok()) return review(bucket, key);
  return Error(ErrorCode::kUnsupported, "a newer xlfs wrote the list of conflicts; run that one");
}

bool Conflicts::wants_changes() {
  return !store_.peers().empty() || count() > 0;
}

Result<void> Conflicts::consume(std::span<const CommittedBatch> batches) {
  std::set<std::pair<std::string_view, std::string_view>> written;
  std::set<std::string, std::less<>> doubted;
  const bool has_any = count() > 0;
  for (const CommittedBatch& batch : batches) {
    for (const Change& change : batch.changes) {
      const bool is_added = change.kind == Change::Kind::kVersionAdded ||
                            change.kind == Change::Kind::kDeleteMarkerAdded;
      if (change.kind == Change::Kind::kBucketRemoved) {
        doubted.merge(indexed());
      } else if (change.key.starts_with(kResolvedPrefix)) {
        doubted.insert(change.key.substr(kResolvedPrefix.size(), kDigestLength));
      } else if (change.key.starts_with(keys::kStrandedPrefix)) {
        written.emplace(change.bucket, real_key_of(change.key));
      } else if (is_added && batch.writer != Writer::kClient && !store_.peers().empty() &&
                 !change.key.ends_with('/')) {
        // An S3 write here descends from the current version, so it starts no conflict.
        written.emplace(change.bucket, change.key);
      } else if (has_any) {
        doubted.insert(digest_of(change.bucket, change.key));
      }
    }
  }
  // One key that cannot be read must not hold up the rest. The scanner comes back to it.
  const auto passes = [](const Result<Conflict>& result) {
    return result || result.is(ErrorCode::kCorrupt, ErrorCode::kUnsupported);
  };
  for (const auto& [bucket, key] : written) {
    if (const auto result = review(bucket, key); !passes(result)) return result.error();
  }
  for (const std::string& digest : doubted) {
    if (!is_indexed(digest)) continue;
    if (const auto result = review_indexed(digest); !passes(result)) return result.error();
  }
  return {};
}

Result<void> Conflicts::list(const std::function<bool(Conflict)>& visit) {
  XLFS_TRY(follower_.catch_up());
  for (const std::string& digest : indexed()) {
    Conflict conflict = XLFS_TRY(review_indexed(digest));
    if (!conflict.losers.empty() && !visit(std::move(conflict))) break;
  }
  return {};
}

Result<void> Conflicts::resolve(const Conflict& conflict) {
  if (conflict.losers.empty()) return {};
  Batch batch;
  for (const ObjectVersion& loser : conflict.losers) {
    PutVersion record{conflict.bucket, resolution_key(conflict.bucket, conflict.key, loser),
                      clock_.now()};
    record.user.emplace(keys::kEtag, to_hex(md5("")));
    batch.operations.emplace_back(std::move(record));
  }
  XLFS_TRY(store_.commit(std::move(batch)));
  XLFS_TRY(review(conflict.bucket, conflict.key));
  return {};
}

void Conflicts::visit(std::string_view bucket, std::string_view key,
                      std::span<const ObjectVersion> versions) {
  if (key.starts_with(keys::kStrandedPrefix)) {
    key = real_key_of(key);
  } else if (losers_among(versions).empty() &&
             (count() == 0 || !is_indexed(digest_of(bucket, key)))) {
    return;
  }
  if (const auto reviewed = review(bucket, key); !reviewed) {
    logger_.debug("cannot check ", bucket, '/', key, ": ", reviewed.error().message);
  }
}

}  // namespace xlfs
