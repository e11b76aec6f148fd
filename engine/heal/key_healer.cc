#include "engine/heal/key_healer.h"

#include <xxhash.h>

#include <algorithm>

#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"
#include "engine/erasure/bitrot.h"
#include "engine/heal/meta_remains.h"
#include "engine/meta/key_name.h"
#include "engine/parts/shard_checks.h"
#include "engine/parts/shard_writer.h"
#include "engine/read/listing.h"

namespace xlfs {
namespace {

constexpr size_t kMaxSharedFilesRemembered = 100'000;
constexpr int kMaxFetchRounds = 3;

bool has_data_directory(std::span<const StoredVersion> versions, std::string_view name) {
  return std::ranges::any_of(
      versions, [&](const StoredVersion& version) { return version.data_directory.str() == name; });
}

// A batch may remove an empty directory that `put` has just made, before the file is in it.
Result<void> despite_pruning(const std::function<Result<void>()>& put) {
  constexpr int kMaxAttempts = 100;
  Result<void> result = put();
  for (int attempt = 1; attempt < kMaxAttempts && result.is(ErrorCode::kNotFound); ++attempt)
    result = put();
  return result;
}

DriveMask with_bad_inline_shard(const StoredVersion& version, const MetaCopies& copies) {
  return DriveMask::all(static_cast<int>(copies.size())).where([&](int position) {
    if (!copies[position].is_valid()) return false;
    const std::string_view shard = copies[position].meta.inline_shard(version, position);
    return !shard.empty() && !is_sound_file(shard, version.layout, version.size_bytes);
  });
}

// The kernel's cache may have a sound copy of a file that has rotted on the disk.
Result<MetaCopy> read_copy_from_disk(Drive& drive, const std::string& path) {
  auto bytes = read_file_from_disk(drive, paths::join(path, paths::kXlMeta));
  if (!bytes && is_absent(bytes.error()))
    return MetaCopy::read(drive, path, MetaCopy::Extent::kWithInlineData, Drive::Wait::kAllowed);
  return MetaCopy::parse(XLFS_TRY(bytes));
}

}  // namespace

void KeyHealer::note_mended(DriveMask drives) {
  changed_ = changed_ || !drives.empty();
  for (const int position : drives) report_.mended_drives.insert(drives_.drive(position).name());
}

void KeyHealer::note_lost(const std::string& path, const VersionId& id, const Error& why) {
  ++report_.counts.versions_lost;
  if (report_.lost.size() == HealReport::kMaxListed) return;
  auto [bucket, key] = split_object_path(path);
  report_.lost.push_back({std::move(bucket), std::move(key), id, why.message});
}

MetaCopies KeyHealer::read_copies(const std::string& path, MetaCopy::Extent extent) {
  auto found = drives_.gather<MetaCopy>(
      drives_.reachable(),
      [path, extent, deep = options_.deep](Drive& drive, int) -> Result<MetaCopy> {
        auto copy = deep ? read_copy_from_disk(drive, path)
                         : MetaCopy::read(drive, path, extent, Drive::Wait::kAllowed);
        if (copy && copy->is_valid()) return copy;
        XLFS_TRY(check_present(drive));
        // The drive works, so a file that it cannot read is a bad sector.
        return copy ? copy.take() : MetaCopy{MetaCopy::State::kDamaged};
      });
  for (const auto& [position, error] : found.failures) drives_.set_unreachable(position, error);
  MetaCopies copies(drives_.size());
  for (const int position : found.succeeded) copies[position] = std::move(*found.values[position]);
  return copies;
}

DriveMask KeyHealer::salvage(const std::string& path, MetaCopies& copies) {
  auto found = drives_.gather<std::string>(
      wiring_.reader.voters(), [file = paths::join(path, paths::kXlMeta)](Drive& drive, int) {
        return read_file(drive, file);
      });
  std::vector<std::string> files(drives_.size());
  for (const int position : found.succeeded) files[position] = std::move(*found.values[position]);
  loss_.newest_entries = newest_entries_in(files);
  MetaCopies mended = mend_by_majority(files);
  const DriveMask salvaged = found.succeeded.where(
      [&](int position) { return mended[position].is_valid() && !copies[position].is_valid(); });
  for (const int position : salvaged) copies[position] = std::move(mended[position]);
  return salvaged;
}

// A drive that is healing may have files that a power cut has torn, which is no fault of the disk.
void KeyHealer::note_damaged_meta(const std::string& path, DriveMask drives) {
  drives = drives & drives_.current();
  if (drives.empty()) return;
  // If the file cannot be read at all, this job fails, and that counts as an I/O error instead.
  const auto examine = [file = paths::join(path, paths::kXlMeta)](Drive& drive,
                                                                  int) -> Result<FileStatus> {
    XLFS_TRY(read_file_from_disk(drive, file));
    return drive.stat(file, Drive::Wait::kAllowed);
  };
  const auto found = drives_.gather<FileStatus>(drives, examine);
  for (const int position : found.succeeded)
    drives_.health(position).note_bad_checksum(*found.values[position]);
}

void KeyHealer::discard(DriveMask drives, const std::string& path) {
  if (drives.empty()) return;
  const Electorate electorate = wiring_.reader.electorate();
  const DriveMask stale = electorate.verified ? drives - electorate.current : DriveMask();
  const auto move = [path, stale, name = Uuid::random().str()](Drive& drive,
                                                               int position) -> Result<void> {
    const std::string target = stale.has(position)
                                   ? paths::join(paths::kTrash, name)
                                   : concat(paths::kSetAside, "/debris-", name, "/", path);
    XLFS_TRY(allow_absent(move_to(drive, path, target)));
    return prune_directories(drive, paths::parent_of(path));
  };
  const auto paused = wiring_.log.pause();
  drives_.write(drives, move);
  ++report_.counts.debris_removed;
}

// MinIO goes by where the bytes are, and its flag can be wrong either way.
bool KeyHealer::correct_inline_flag(const std::string& path, StoredVersion& version,
                                    const MetaCopies& copies) {
  if (!version.may_have_part_files() || version.is_inline() == has_inline_shard(version, copies)) {
    return false;
  }
  const auto has_files = [directory = paths::join(path, version.data_directory.str())](
                             Drive& drive, int) -> Result<bool> {
    return !XLFS_TRY(list_or_empty(drive, directory)).empty();
  };
  const auto found = drives_.gather<bool>(drives_.reachable(), has_files);
  const auto holders = std::ranges::count(found.values, true);
  if (version.is_inline() && holders >= version.layout.data) {
    return version.system.erase(std::string(kInlineDataKey)) > 0;
  }
  return !version.is_inline() && decode_inline_data(version, copies) &&
         version.system.emplace(kInlineDataKey, "true").second;
}

void KeyHealer::rewrite(const std::shared_ptr<KeyChange>& key, const MetaCopies& copies,
                        uint64_t fingerprint, bool is_corrected, DriveMask salvaged) {
  const DriveMask alike = drives_.online().where([&](int position) {
    return copies[position].is_valid() && copies[position].meta.fingerprint() == fingerprint;
  });
  const DriveMask rotten = alike.where([&](int position) {
    return std::ranges::any_of(key->versions, [&](const StoredVersion& version) {
      return key->payloads.contains(version.id) &&
             !is_sound_file(copies[position].meta.inline_shard(version, position), version.layout,
                            version.size_bytes);
    });
  });
  // MinIO's copy of an object may lack its inline shards, with no fault of the disk.
  if (!is_corrected) note_damaged_meta(key->path, rotten);
  DriveMask wrong = (drives_.online() - alike) | rotten | (salvaged & drives_.online());
  if (wrong.empty() && !is_corrected) return;
  key->pack();
  // What MinIO wrote may pack to other headers than it had, and all drives must have the same.
  const auto repacked = XlMeta::parse(key->packed->file(0));
  if (!repacked || repacked->fingerprint() != fingerprint) wrong = drives_.online();

  const auto write = [key, copies, current = drives_.current()](Drive& drive,
                                                                int position) -> Result<void> {
    const std::string path = paths::join(key->path, paths::kXlMeta);
    const MetaCopy& old = copies[position];
    // Only a stale drive can have a file, or the files of other keys, in the way.
    for (std::string above = path; old.state == MetaCopy::State::kBlocked && !above.empty();
         above = paths::parent_of(above)) {
      const auto status = drive.stat(above, Drive::Wait::kAllowed);
      if (status && status->is_directory == (above == path)) {
        XLFS_TRY(move_to(drive, above, concat(paths::kSetAside, "/debris-", Uuid::random().str())));
      }
    }
    // After a power cut, a heal goes over all that it had not flushed, and so finds a torn new
    // file.
    const bool must_be_whole = current.has(position) || !old.is_absent();
    const std::string file = key->file_for(position, old.meta);
    return despite_pruning([&]() -> Result<void> {
      if (must_be_whole) return replace_file(drive, path, file, Flush::kYes);
      XLFS_TRY(make_directories(drive, key->path));
      return write_file(drive, path, file);
    });
  };
  const DriveMask written = drives_.write(wrong, write);
  report_.counts.bytes_healed += key->file_for(0).size() * written.count();
  note_mended(written);
  for (const auto& [id, bytes] : key->payloads) restored_bytes_ += bytes->size();
}

Result<std::vector<StoredVersion>> KeyHealer::heal_metadata(const std::string& path) {
  XLFS_TRY(wiring_.log.check_not_stalled());
  MetaCopies copies = read_copies(path, MetaCopy::Extent::kWithInlineData);
  for (const MetaCopy& copy : copies)
    meta_bytes_read_ += copy.is_valid() ? copy.meta.size_bytes() : 0;
  note_damaged_meta(path, drives_.all().where([&](int position) {
    return copies[position].state == MetaCopy::State::kDamaged;
  }));
  auto election = elect(path, copies, wiring_.reader.electorate());
  const DriveMask salvaged = election.is(ErrorCode::kCorrupt) ? salvage(path, copies) : DriveMask();
  if (!salvaged.empty()) election = elect(path, copies, wiring_.reader.electorate());
  const Elected elected = XLFS_TRY(election);
  if (elected.meta.size() == 0) {
    DriveMask holders =
        drives_.online().where([&](int position) { return !copies[position].is_absent(); });
    // An unreachable drive might side with the drives that have the key, so current ones keep it.
    if (drives_.reachable() != drives_.all()) holders = holders - drives_.current();
    discard(holders, paths::join(path, paths::kXlMeta));
    return std::vector<StoredVersion>();
  }
  const auto key = std::make_shared<KeyChange>();
  key->path = path;
  key->versions = XLFS_TRY(elected.meta.versions());
  bool is_corrected = false;
  for (StoredVersion& version : key->versions) {
    is_corrected = correct_inline_flag(path, version, copies) || is_corrected;
    if (!version.has_inline_data()) continue;
    if (auto bytes = decode_inline_data(version, copies)) {
      key->payloads[version.id] = std::make_shared<const std::string>(std::move(*bytes));
    } else {
      note_damaged_meta(path, with_bad_inline_shard(version, copies));
      loss_.directories.insert(version.data_directory);
      note_lost(path, version.id, {ErrorCode::kCorrupt, "too few drives have a good shard of it"});
    }
  }
  rewrite(key, copies, elected.meta.fingerprint(), is_corrected, salvaged);
  return key->versions;
}

void KeyHealer::check_index(const std::string& path,
                            const Result<std::vector<StoredVersion>>& versions) {
  AttributeIndex& index = wiring_.log.index();
  const std::string indexed = indexed_path(path);
  if (indexed.empty() || (!versions && !is_beyond_repair(versions.error()))) return;
  if (index.agrees(indexed, versions ? row_of(*versions) : Row(""))) return;
  // Another set may have the key, or more of it.
  const auto key = wiring_.keys.read(path);
  Row row = key ? row_of(key->meta) : Row("");
  // That it is absent may be the word of drives that have gone, so the drives are asked each time.
  if (!row && key->meta.size() == 0) row = "";
  if (!index.agrees(indexed, row)) index.correct(indexed, std::move(row));
}

Result<std::set<std::string>> KeyHealer::heal(const std::string& path) {
  changed_ = false;
  own_memory_.done.reset();
  const uint64_t lost_before = report_.counts.versions_lost;
  const size_t listed_before = report_.lost.size();
  std::set<std::string> directories = XLFS_TRY(heal_from_drives(path));
  for (int round = 0; round < kMaxFetchRounds && !loss_.empty(); ++round) {
    const uint64_t fetched = wiring_.fetch_lost(path, loss_, options_.cancelled);
    // A reader may have had some or all of the key mended meanwhile.
    if (fetched == 0 && is_still_lost(path)) break;
    changed_ = changed_ || fetched > 0;
    report_.counts.versions_fetched += fetched;
    report_.counts.versions_lost = lost_before;
    report_.lost.resize(listed_before);
    directories = XLFS_TRY(heal_from_drives(path));
  }
  ++report_.counts.keys_checked;
  if (changed_) ++report_.counts.keys_healed;
  return directories;
}

bool KeyHealer::is_still_lost(const std::string& path) {
  const auto key = wiring_.keys.read(path);
  const auto entries = key ? key->meta.versions() : key.error();
  return !entries || std::ranges::any_of(*entries, [this](const StoredVersion& entry) {
    return loss_.directories.contains(entry.data_directory);
  });
}

Result<void> KeyHealer::check_not_cancelled() const {
  if (!options_.cancelled || !options_.cancelled()) return {};
  return Error(ErrorCode::kUnavailable, "the heal was stopped");
}

Result<void> KeyHealer::note_read(uint64_t bytes) {
  report_.counts.bytes_checked += bytes;
  XLFS_TRY(check_not_cancelled());
  return options_.on_read ? options_.on_read(bytes) : Result<void>();
}

Result<std::set<std::string>> KeyHealer::heal_from_drives(const std::string& path) {
  loss_ = {};
  meta_bytes_read_ = 0;
  std::set<std::string> directories;
  std::vector<std::pair<StoredVersion, std::vector<std::shared_ptr<const VersionPart>>>> with_files;
  {
    const auto locked = wiring_.locks.lock({path});
    const auto bucket = wiring_.buckets.find(split_object_path(path).first);
    if (!bucket) return directories;
    auto versions = heal_metadata(path);
    check_index(path, versions);
    if (versions.is(ErrorCode::kCorrupt)) {
      loss_.has_lost_metadata = true;
      note_lost(path, {}, versions.error());
      // An old copy on a stale drive must not become the truth when that drive turns current.
      if (wiring_.reader.electorate().verified) {
        discard(drives_.online() - drives_.current(), paths::join(path, paths::kXlMeta));
      } else {
        all_decided_ = false;
      }
    }
    if (versions.is(ErrorCode::kCorrupt, ErrorCode::kUnsupported)) return directories;
    for (StoredVersion& version : XLFS_TRY(versions)) {
      if (!version.has_part_files() || !directories.insert(version.data_directory.str()).second) {
        continue;
      }
      auto parts = wiring_.opener.part_files(wiring_.set.id(), **bucket, path, version);
      with_files.emplace_back(std::move(version), std::move(parts));
    }
  }
  if (options_.deep) XLFS_TRY(note_read(meta_bytes_read_));
  const bool can_resume = memory_.done && directories.contains(memory_.done->directory.str());
  skipping_to_ = can_resume ? memory_.done : std::nullopt;
  // A drive that is behind is likelier to have the older versions, whose files the newer may share.
  if (!options_.deep) std::ranges::reverse(with_files);
  for (const auto& [version, parts] : with_files) XLFS_TRY(heal_parts(path, version, parts));
  return directories;
}

Result<DriveMask> KeyHealer::verify(const ShardFiles& files, DriveMask present,
                                    const std::array<FileStatus, kMaxDrives>& statuses) {
  Encoder identity;
  bool is_shared = false;
  for (const int position : present) {
    const FileStatus& status = statuses[position];
    identity.number(position).number(status.inode).signed_number(status.modified_ns);
    is_shared = is_shared || status.links > 1;
  }
  const uint64_t name = XXH3_64bits(identity.str().data(), identity.str().size());
  if (is_shared && memory_.sound_files.contains(name)) return present;

  const ShardVerdicts verdicts = XLFS_TRY(
      verify_shards(drives_, present, files, [this](uint64_t bytes) { return note_read(bytes); }));
  for (const int position : verdicts.rotten& drives_.current())
    drives_.health(position).note_bad_checksum(statuses[position]);
  if (memory_.sound_files.size() == kMaxSharedFilesRemembered) memory_.sound_files.clear();
  if (is_shared && verdicts.sound == present) memory_.sound_files.insert(name);
  return verdicts.sound;
}

Result<KeyHealer::PartFiles> KeyHealer::examine_parts(Drive& drive,
                                                      std::span<const ShardFiles> parts,
                                                      bool may_be_torn) {
  PartFiles found;
  std::map<uint64_t, bool> sound_by_inode;
  for (const ShardFiles& part : parts) {
    XLFS_TRY(report_progress());
    const auto status = drive.stat(part.paths.front(), Drive::Wait::kAllowed);
    PartFile& file = found.emplace_back();
    file.gives_io_error = status.is(ErrorCode::kIo);
    if (!status || status->size_bytes != part.layout.file_size(part.size_bytes)) continue;
    const bool must_read = may_be_torn && may_be_unflushed(part.size_bytes);
    if (must_read && !sound_by_inode.contains(status->inode)) {
      const auto bytes = read_file(drive, part.paths.front());
      sound_by_inode[status->inode] = bytes && is_sound_file(*bytes, part.layout, part.size_bytes);
    }
    file = {!must_read || sound_by_inode[status->inode], *status};
  }
  return found;
}

Result<void> KeyHealer::heal_parts(const std::string& path, const StoredVersion& version,
                                   std::span<const std::shared_ptr<const VersionPart>> parts) {
  std::vector<ShardFiles> files;
  for (const auto& part : parts) files.push_back(part->files());
  // A deep heal reads every file below, so it need not look for torn ones here.
  const DriveMask may_be_torn = options_.deep ? DriveMask() : drives_.all() - drives_.current();
  const auto found = drives_.gather<PartFiles>(
      drives_.reachable(), [files, may_be_torn](Drive& drive, int position) {
        return examine_parts(drive, files, may_be_torn.has(position));
      });

  std::optional<Error> loss;
  for (size_t i = 0; i < parts.size(); ++i) {
    const auto file_on = [&](int position) { return (*found.values[position])[i]; };
    if (skipping_to_) {
      if (skipping_to_->directory == version.data_directory && skipping_to_->index == i)
        skipping_to_.reset();
      continue;
    }
    DriveMask sound = found.succeeded.where([&](int position) { return file_on(position).sound; });
    for (const int position : found.succeeded) {
      if (file_on(position).gives_io_error) drives_.health(position).note_io_error();
    }
    if (options_.deep) {
      std::array<FileStatus, kMaxDrives> statuses;
      for (const int position : sound) statuses[position] = file_on(position).status;
      sound = XLFS_TRY(verify(files[i], sound, statuses));
    }
    // A heal that resumes must meet a loss again, in order to report it.
    const auto note_done = [&] {
      if (loss_.empty()) memory_.done = {version.data_directory, i};
    };
    const std::string& target = files[i].paths.front();
    const DriveMask trusted =
        (sound & drives_.current()).empty() ? sound : sound & drives_.current();
    std::string sharing;
    std::optional<int> witness;
    if (parts[i]->id().is_nil()) {
      sharing = concat("zeros ", version.layout.data, " ", version.layout.block_bytes, " ",
                       parts[i]->size_bytes());
    } else if (!trusted.empty() && file_on(trusted.first()).status.links > 1) {
      witness = trusted.first();
      sharing = concat(*witness, " ", file_on(*witness).status.inode);
    }
    const DriveMask lacking = drives_.online() - sound;
    if (lacking.empty()) {
      if (witness && trusted != sound) rebuilt_->add(sharing, {target, sound - trusted});
      note_done();
      continue;
    }
    if (put_off_spare_ && sound.count() - version.layout.data >= *put_off_spare_ &&
        parts[i]->size_bytes() > kBlockBytes) {
      has_put_off_ = true;
      continue;
    }
    XLFS_TRY(check_not_cancelled());

    const auto turn = sharing.empty() ? std::unique_lock<std::mutex>() : rebuilt_->lock(sharing);
    const std::string temporary = temporary_path();
    const Pin pin = wiring_.pins.pin(temporary);
    const auto rebuilt = rebuild(*parts[i], temporary, sound, lacking, sharing, witness);
    if (!rebuilt) {
      loss = rebuilt.error();
      loss_.directories.insert(version.data_directory);
      continue;
    }
    XLFS_TRY(install(path, version, *rebuilt, temporary, target));
    restored_bytes_ += parts[i]->size_bytes();
    if (!sharing.empty()) rebuilt_->add(sharing, {target, *rebuilt});
    note_done();
  }
  if (loss) note_lost(path, version.id, *loss);
  return {};
}

Result<DriveMask> KeyHealer::rebuild(const VersionPart& part, const std::string& temporary,
                                     DriveMask sources, DriveMask targets,
                                     const std::string& sharing, std::optional<int> witness) {
  DriveMask linked;
  if (const auto earlier = rebuilt_->find(sharing)) {
    const std::string& source = earlier->path;
    // The earlier file may have been deleted since, and its inode number given to this one.
    const auto is_same_file = [source, own = part.files().paths.front()](Drive& drive,
                                                                         int) -> Result<void> {
      const uint64_t inode = XLFS_TRY(drive.stat(source, Drive::Wait::kAllowed)).inode;
      if (inode == XLFS_TRY(drive.stat(own, Drive::Wait::kAllowed)).inode) return {};
      return Error(ErrorCode::kStale, "another file");
    };
    if (!witness || !drives_.run(DriveMask::only(*witness), is_same_file).succeeded.empty()) {
      const auto link = [source, temporary](Drive& drive, int) {
        return drive.link(source, temporary);
      };
      linked = drives_.run(targets & earlier->drives, link).succeeded;
    }
  }
  if (linked == targets) return linked;

  ShardWriter writer(drives_, part.layout(), temporary, targets - linked, false);
  XLFS_TRY(part.id().is_nil() ? writer.copy(ZeroPart(part.size_bytes()))
                              : writer.rebuild(part, part.files(), sources));
  for (const int position : (targets - linked - writer.targets()) & drives_.online()) {
    drives_.set_offline(position,
                        {ErrorCode::kNoSpace, drives_.drive(position).name() + " is full"});
  }
  const DriveMask written = drives_.write(
      writer.targets(), [temporary](Drive& drive, int) { return drive.sync(temporary); });
  report_.counts.bytes_healed += part.layout().file_size(part.size_bytes()) * written.count();
  return linked | written;
}

Result<void> KeyHealer::install(const std::string& path, const StoredVersion& version,
                                DriveMask drives, const std::string& temporary,
                                const std::string& target) {
  const auto locked = wiring_.locks.lock({path});
  const XlMeta meta = XLFS_TRY(wiring_.keys.read(path)).meta;
  if (!has_data_directory(XLFS_TRY(meta.versions()), version.data_directory.str())) return {};
  const auto move = [temporary, target](Drive& drive, int) {
    return despite_pruning([&] { return move_to(drive, temporary, target); });
  };
  note_mended(drives_.write(drives & drives_.online(), move));
  return {};
}

Result<void> KeyHealer::remove_if_orphaned(const std::string& path, const std::string& name) {
  const std::string directory = paths::join(path, name);
  const auto locked = wiring_.locks.lock({path, directory});
  XLFS_TRY(wiring_.log.check_not_stalled());
  const MetaCopies copies = read_copies(path, MetaCopy::Extent::kEntries);
  const auto elected = elect(path, copies, wiring_.reader.electorate());
  if (!elected || has_data_directory(XLFS_TRY(elected->meta.versions()), name)) return {};
  DriveMask holders = drives_.online();
  for (const int position : drives_.online()) {
    // An xl.meta that is still there may name the directory, all the more if it cannot be read.
    const MetaCopy& copy = copies[position];
    const auto own = copy.meta.versions();
    if ((!copy.is_valid() && !copy.is_absent()) || !own || has_data_directory(*own, name)) {
      holders.remove(position);
    }
  }
  const auto holds_only_parts = [directory](Drive& drive, int) -> Result<void> {
    const auto entries = XLFS_TRY(drive.list(directory));
    const auto is_part = [](const auto& entry) {
      return !entry.is_directory && entry.name.starts_with("part.");
    };
    if (!entries.empty() && std::ranges::all_of(entries, is_part)) return {};
    return Error(ErrorCode::kNotEmpty, "it holds keys");
  };
  discard(drives_.run(holders, holds_only_parts).succeeded, directory);
  return {};
}

}  // namespace xlfs
