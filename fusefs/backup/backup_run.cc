#include "fusefs/backup/backup_run.h"

#include <algorithm>

#include "engine/base/interruption.h"
#include "engine/past/shadows.h"
#include "engine/read/ciphertext.h"
#include "fusefs/history/tree_state.h"
#include "fusefs/mapping/content.h"
#include "fusefs/mapping/store_path.h"
#include "peersync/backup/file_objects.h"
#include "peersync/backup/file_sender.h"
#include "peersync/remote/waiting.h"

namespace xlfs {
namespace {

using backup::Record;

constexpr size_t kPathsAtOnce = 2048;
constexpr uint64_t kMaxTransfers = 16;
// Under a bandwidth limit, each transfer gets at least this many bytes a second.
constexpr uint64_t kLeastTransferRate = 256 * kKiB;

std::vector<ByteRange> holes_of(const OpenVersion& open) {
  std::vector<ByteRange> holes;
  for (const Extent& extent : Content(open.parts).slice()) {
    if (!extent.is_hole() || extent.length == 0) continue;
    if (holes.empty() || holes.back().last != extent.offset) holes.push_back({extent.offset});
    holes.back().last = extent.end();
  }
  return holes;
}

// With these a plain object keeps its mode, owner and times, as on any store that xlfs mounts.
http::Headers plain_metadata(const ObjectVersion& version, Attributes attributes) {
  Metadata user;
  Metadata system;
  write_attributes(attributes, user, system);
  copy_value(version.user, user, keys::kContentType);
  http::Headers headers;
  for (const auto& [name, value] : user) {
    if (http::is_valid_field(name, value) && !value.empty()) headers.set(name, value);
  }
  return headers;
}

// Whether an error in reading concerns one file, and not the site or the snapshot as a whole.
bool is_bad_file(const Error& error) {
  return error.is(ErrorCode::kCorrupt, ErrorCode::kIo, ErrorCode::kUnsupported);
}

class BackupRun {
 public:
  BackupRun(const BackupWiring& wiring, const std::string& name, const backup::BackupState& state,
            backup::Destination& destination, const std::shared_ptr<const Snapshot>& snapshot,
            std::atomic<uint64_t>& paths_done)
      : wiring_(wiring),
        state_(state),
        destination_(destination),
        snapshot_(snapshot),
        paths_done_(paths_done),
        sender_({store_, destination, wiring.cipher ? &*wiring.cipher : nullptr, wiring.clock,
                 upload_notes_of(name), state.progress.lost}) {}

  Result<backup::Progress> run() {
    XLFS_TRY(destination_.check_versioned());
    XLFS_TRY(choose_buckets());
    const std::optional<std::vector<std::string>> changed = XLFS_TRY(choose_position());
    writer_.emplace(destination_, next_.position,
                    backup::Manifest{store_.deployment_id(), snapshot_->id, snapshot_->name,
                                     snapshot_->taken_at});
    const auto& had = changed ? state_.progress.buckets : decltype(next_.buckets)();
    const auto is_same = [&](const std::string& name) {
      return had.contains(name) && next_.buckets.contains(name) &&
             had.at(name) == next_.buckets.at(name);
    };
    for (const auto& [name, bucket] : had) {
      if (!is_same(name)) XLFS_TRY(writer_->add({name + '/'}));
    }
    if (changed) XLFS_TRY(send_changed(*changed, is_same));
    for (const auto& [name, bucket] : next_.buckets) {
      if (!is_same(name)) XLFS_TRY(send_tree(name + '/'));
    }
    // What was read after the snapshot's deletion may be wrong.
    XLFS_TRY(still_whole(store_, *snapshot_));
    XLFS_TRY(sender_.abort_leftovers());
    XLFS_TRY(writer_->finish(backup::kSentManifests));
    next_.snapshot = *snapshot_;
    next_.stored_at = wiring_.clock.now();
    return std::move(next_);
  }

 private:
  struct Item {
    std::string path;
    TreeState::Found found;
  };

  Result<void> choose_buckets() {
    for (const std::string& name : snapshot_->buckets) {
      if (!state_.settings.buckets.empty() && !state_.settings.buckets.contains(name)) continue;
      const BucketInfo bucket = XLFS_TRY(store_.bucket(name));
      if (bucket.has_lost_settings)
        return Error(ErrorCode::kCorrupt, "the bucket ", name,
                     " has lost its settings, so it may be one that is encrypted; set them again");
      if (bucket.encrypts && !wiring_.cipher)
        return Error(ErrorCode::kUnsupported, "the bucket ", name,
                     " is encrypted; start the site with its master key");
      next_.buckets[name] = {bucket.created_at, bucket.encrypts};
    }
    return {};
  }

  Result<bool> has_manifest(uint64_t number) {
    const std::string name = backup::Position{state_.progress.position.chain, number}.name();
    bool is_there = false;
    const auto note = [&](const backup::ListedVersion& listed) {
      is_there = is_there || !listed.is_delete_marker;
    };
    for (const std::string_view directory : {backup::kSentManifests, backup::kMergedManifests}) {
      if (!is_there)
        XLFS_TRY(destination_.list(concat(directory, name.substr(0, name.rfind('-'))), note));
    }
    return is_there;
  }

  // Gives the paths that may have changed, or nothing if the manifest is to have the whole tree.
  Result<std::optional<std::vector<std::string>>> choose_position() {
    const backup::Progress& last = state_.progress;
    std::optional<std::vector<std::string>> changed;
    // The destination may have been emptied. Or a crash may have kept the site from noting its last
    // manifest, and then the two no longer agree on where the chain ends.
    if (last.snapshot && !last.starts_over && XLFS_TRY(has_manifest(last.position.number)) &&
        !XLFS_TRY(has_manifest(last.position.number + 1))) {
      const HistoryView before(std::make_shared<Snapshot>(*last.snapshot));
      changed =
          wiring_.index.changed(changes_between(store_.deployment_id(), before, tree_.view()), "");
    }
    next_.position = changed ? backup::Position{last.position.chain, last.position.number + 1,
                                                last.position.number}
                             : backup::Position{Uuid::random(), 1, 0};
    return changed;
  }

  Result<void> send_changed(std::vector<std::string> paths,
                            const std::function<bool(const std::string& bucket)>& is_covered) {
    std::set<std::string> unread = state_.progress.unread;
    for (const Gap& gap : snapshot_->exceptions) unread.insert(gap.path);
    std::vector<std::string> trees;
    for (const std::string& path : unread) {
      if (path.empty()) {
        for (const auto& [name, bucket] : next_.buckets) trees.push_back(name + '/');
        continue;
      }
      trees.push_back(path.ends_with('/') ? path : path + '/');
      paths.push_back(trees.back().substr(0, trees.back().size() - 1));
    }
    const auto is_other = [&](const std::string& path) {
      return path.find('/') == path.npos || !is_covered(std::string(bucket_of(path)));
    };
    std::erase_if(paths, is_other);
    std::erase_if(trees, is_other);
    paths = with_directories_above(std::move(paths), "");
    // All old names are looked at first, since a file may have moved to any new one.
    XLFS_TRY(in_parallel(paths.size(), [&](size_t i) { return survey(paths[i]); }));
    for (size_t first = 0; first < paths.size(); first += kPathsAtOnce) {
      std::vector<Item> items;
      for (size_t i = first; i < std::min(paths.size(), first + kPathsAtOnce); ++i)
        items.push_back({paths[i], tree_.find(paths[i])});
      XLFS_TRY(send_items(items));
    }
    for (const std::string& directory : trees) XLFS_TRY(send_tree(directory));
    return {};
  }

  Result<void> send_tree(const std::string& directory) {
    // An earlier run, finished or not, may have stored these files already.
    const bool may_be_there = XLFS_TRY(destination_.has_any(key_for(directory, true)));
    std::vector<Item> items{{directory, tree_.find(directory)}};
    const auto flush = [&]() -> Result<void> {
      if (may_be_there)
        XLFS_TRY(in_parallel(items.size(), [&](size_t i) { return survey(items[i].path); }));
      XLFS_TRY(send_items(std::exchange(items, {})));
      if (may_be_there) sender_.forget_surveys();
      return {};
    };
    if (!items[0].found || *items[0].found) {
      XLFS_TRY(tree_.walk(directory, [&](const std::string& path,
                                         const Result<TreeState::Entry>& entry) {
        items.push_back({path, entry ? TreeState::Found(std::optional(*entry)) : entry.error()});
        return items.size() < kPathsAtOnce ? Result<void>() : flush();
      }));
    }
    return flush();
  }

  Result<void> send_items(const std::vector<Item>& items) {
    std::vector<Record> records(items.size());
    XLFS_TRY(in_parallel(items.size(), [&](size_t i) -> Result<void> {
      records[i] = XLFS_TRY(send_item(items[i]));
      ++paths_done_;
      return {};
    }));
    for (const Record& record : records) XLFS_TRY(writer_->add(record));
    return {};
  }

  Result<Record> send_item(const Item& item) {
    const std::string& path = item.path;
    if (Interruption::requested()) return remote::interrupted();
    Record record{.id = id_of(path), .is_sealed = is_hidden(path)};
    if (item.found && !*item.found) {
      if (!path.ends_with('/')) XLFS_TRY(sender_.mark_removed(key_for(path)));
      return Record{record.id};
    }
    backup::Details details{path};
    if (!item.found && !is_bad_file(item.found.error())) return item.found.error();
    const Result<void> sent = item.found ? describe_and_send(**item.found, details, record)
                                         : Error(ErrorCode::kCorrupt, item.found.error().message);
    if (!sent.is(ErrorCode::kCorrupt)) XLFS_TRY(sent);
    if (!sent) {
      details = {.path = path, .name = details.name, .failure = sent.error().message};
      wiring_.logger.warn("the backup lacks ", path, ": ", details.failure);
      const std::lock_guard lock(mutex_);
      next_.unread.insert(path);
    }
    record.details =
        record.is_sealed ? wiring_.cipher->seal(record.id, encode(details)) : encode(details);
    return record;
  }

  // A failure to read the file is kCorrupt.
  Result<void> describe_and_send(const TreeState::Entry& entry, backup::Details& details,
                                 Record& record) {
    const std::string& path = details.path;
    DefaultOwner defaults = wiring_.defaults;
    defaults.time = FileTime::of(next_.buckets.at(std::string(bucket_of(path))).created_at);
    const Attributes attributes = read_attributes(entry.get(), path.ends_with('/'), defaults);
    Encoder encoded;
    encode(encoded, attributes);
    details.attributes = encoded.take();
    if (entry.version) details.name = value_of(entry.version->system, keys::kName);
    if (path.ends_with('/')) return {};

    const ObjectVersion version = as_ciphertext(bucket_of(path), key_of(path), *entry.version);
    if (is_encrypted(version) && !wiring_.cipher)
      return Error(ErrorCode::kCorrupt, "it is encrypted, and the site has no master key");
    record.is_sealed = record.is_sealed || is_encrypted(version);
    auto open = store_.open(bucket_of(path), key_of(path), version.id);
    if (!open)
      return is_bad_file(open.error()) ? Error(ErrorCode::kCorrupt, open.error().message)
                                       : open.error();
    details.inode = parse_integer<uint64_t>(value_of(version.system, keys::kInode)).value_or(0);
    *open = as_ciphertext(*open);
    details.size_bytes = version.size_bytes;
    details.customer_seal = value_of(version.system, kAsCiphertext);
    if (!details.customer_seal.empty()) details.parts = version.parts;
    details.holes = holes_of(**open);
    backup::FileSender::Sent sent = XLFS_TRY(
        sender_.send({key_for(path), *open, details.holes, record.is_sealed,
                      record.is_sealed ? http::Headers() : plain_metadata(version, attributes)}));
    details.digest = std::move(sent.digest);
    record.object = std::move(sent.object);
    return {};
  }

  // Whether the path is in an encrypted bucket, whose names the destination must not see.
  bool is_hidden(std::string_view path) const {
    return next_.buckets.at(std::string(bucket_of(path))).encrypts;
  }

  std::string id_of(const std::string& path) const {
    if (!is_hidden(path) || key_of(path).empty()) return path;
    return backup::hidden_id(*wiring_.cipher, path);
  }

  // With `is_prefix`, what the keys of all files below a directory start with.
  std::string key_for(const std::string& path, bool is_prefix = false) const {
    if (!is_hidden(path)) return path;
    return backup::sealed_key(is_prefix ? concat(bucket_of(path), '/') : id_of(path));
  }

  Result<void> survey(const std::string& path) {
    return path.ends_with('/') ? Result<void>() : sender_.survey(key_for(path));
  }

  Result<void> in_parallel(size_t count, const std::function<Result<void>(size_t)>& job) const {
    const uint64_t limit = destination_.bandwidth().bytes_per_s();
    return remote::run_in_parallel(
        count,
        limit == 0 ? kMaxTransfers
                   : std::clamp<uint64_t>(limit / kLeastTransferRate, 1, kMaxTransfers),
        job);
  }

  const BackupWiring& wiring_;
  LocalStore& store_ = wiring_.store;
  const backup::BackupState& state_;
  backup::Destination& destination_;
  const std::shared_ptr<const Snapshot> snapshot_;
  std::atomic<uint64_t>& paths_done_;
  const TreeState tree_{store_, HistoryView(snapshot_)};
  backup::FileSender sender_;
  std::optional<backup::ManifestWriter> writer_;
  // Guards `next_.unread`.
  std::mutex mutex_;
  backup::Progress next_;
};

}  // namespace

Result<backup::Progress> store_snapshot(const BackupWiring& wiring, const std::string& name,
                                        const backup::BackupState& state,
                                        backup::Destination& destination,
                                        const std::shared_ptr<const Snapshot>& snapshot,
                                        std::atomic<uint64_t>& paths_done) {
  return BackupRun(wiring, name, state, destination, snapshot, paths_done).run();
}

}  // namespace xlfs
