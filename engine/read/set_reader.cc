#include "engine/read/set_reader.h"

#include <algorithm>
#include <set>

#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"
#include "engine/meta/key_name.h"

namespace xlfs {
namespace {

using Extent = MetaCopy::Extent;

constexpr size_t kMaxWarmingJobs = 8;
constexpr size_t kPathsPerWarmingJob = 16;
// Beyond this, listing the directory is cheaper than decoding the versions.
constexpr size_t kMaxVersionsCounted = 64;

// Most file systems give a directory two links, and one more for each subdirectory.
bool may_have_children(const FileStatus& status, const MetaCopy& object) {
  if (!status.is_directory || status.links == 2) return false;
  if (!object.is_valid() || object.meta.size() > kMaxVersionsCounted) return true;
  const auto versions = object.meta.versions();
  if (!versions) return true;
  std::set<Uuid> data_directories;
  for (const StoredVersion& version : *versions) {
    if (version.has_part_files()) data_directories.insert(version.data_directory);
  }
  return status.links != 2 + data_directories.size();
}

// False if the drive would have to wait. The kernel then starts the read anyway, if it can.
bool touch_entries(Drive& drive, const std::string& path, Drive::Wait wait) {
  return !read_range(drive, paths::join(path, paths::kXlMeta), 0, 1, wait).is(ErrorCode::kBusy);
}

Result<void> warm_entries(Drive& drive, std::span<const std::string> paths) {
  std::vector<const std::string*> cold;
  for (const std::string& path : paths) {
    XLFS_TRY(report_progress());
    if (!touch_entries(drive, path, Drive::Wait::kNever)) cold.push_back(&path);
  }
  for (const std::string* path : cold) {
    XLFS_TRY(report_progress());
    touch_entries(drive, *path, Drive::Wait::kAllowed);
  }
  return {};
}

}  // namespace

struct SetReader::Probe {
  MetaCopy object{MetaCopy::State::kAbsent};
  MetaCopy marker{MetaCopy::State::kAbsent};
  bool may_have_children = false;

  static Result<Probe> read(Drive& drive, const std::string& path, bool may_have_marker,
                            Drive::Wait wait) {
    Probe probe;
    const auto status = drive.stat(path, wait);
    if (!status && !is_absent(status.error())) return status.error();
    if (status) {
      probe.object = XLFS_TRY(MetaCopy::read(drive, path, Extent::kEntries, wait));
      probe.may_have_children = xlfs::may_have_children(*status, probe.object);
    }
    if (may_have_marker) {
      probe.marker =
          XLFS_TRY(MetaCopy::read(drive, concat(path, kMarkerSuffix), Extent::kEntries, wait));
    }
    return probe;
  }
};

template <typename T, typename Question>
std::vector<std::optional<T>> SetReader::ask(DriveMask drives, const Question& question,
                                             bool* waited) {
  std::vector<std::optional<T>> answers(drives_.size());
  DriveMask slow;
  for (const int position : drives) {
    Result<T> answer = question(drives_.drive(position), Drive::Wait::kNever);
    if (answer) {
      answers[position] = answer.take();
    } else {
      slow.add(position);
    }
  }
  if (slow.empty()) return answers;
  if (waited != nullptr) *waited = true;
  auto late = drives_.gather<T>(
      slow, [question](Drive& drive, int) { return question(drive, Drive::Wait::kAllowed); });
  for (const int position : late.succeeded) answers[position] = std::move(late.values[position]);
  return answers;
}

// The keys of one directory get the same ones, so that each drive reads whole directories.
DriveMask SetReader::some_voters(std::string_view path, int count) const {
  const size_t spread = std::hash<std::string_view>()(path.substr(0, path.rfind('/')));
  return drives_.preferred(voters(), count, spread);
}

DriveMask SetReader::witnesses(std::string_view path) const {
  return verified_ ? some_voters(path, std::max(drives_.parity() + 1, 2)) : voters();
}

std::optional<std::pair<StoredVersion, std::string>> SetReader::read_small(
    const std::string& path) {
  const DriveMask asked = some_voters(path, drives_.data_shards());
  MetaCopies copies;
  read_copies(path, asked, Extent::kWithInlineData, copies);
  if (asked.empty() || !are_unanimous(copies, asked)) return std::nullopt;
  const XlMeta& meta = copies[asked.first()].meta;
  auto newest = meta.size() > 0 ? meta.version(0) : Error(ErrorCode::kNotFound, "");
  if (!newest || !newest->has_inline_data() || newest->parts.size() != 1) return std::nullopt;
  auto bytes = decode_inline_data(*newest, copies);
  if (!bytes) return std::nullopt;
  return std::pair(newest.take(), std::move(*bytes));
}

void SetReader::read_copies(const std::string& path, DriveMask drives, Extent extent,
                            MetaCopies& copies) {
  auto answers = ask<MetaCopy>(drives, [path, extent](Drive& drive, Drive::Wait wait) {
    return MetaCopy::read(drive, path, extent, wait);
  });
  copies.resize(drives_.size());
  for (const int position : drives)
    copies[position] = std::move(answers[position]).value_or(MetaCopy());
}

Result<XlMeta> SetReader::decide(const std::string& path, const MetaCopies& copies) {
  Elected elected = XLFS_TRY(elect(path, copies, electorate()));
  if (elected.disputed && drives_.reachable() == drives_.all()) report_damage_(path);
  return std::move(elected.meta);
}

Result<XlMeta> SetReader::read(const std::string& path) {
  MetaCopies copies;
  const DriveMask asked = witnesses(path);
  read_copies(path, asked, Extent::kEntries, copies);
  if (!are_unanimous(copies, asked)) read_copies(path, voters() - asked, Extent::kEntries, copies);
  return decide(path, copies);
}

Result<SetReader::Name> SetReader::read_name(const std::string& path, bool may_have_marker) {
  MetaCopies objects(drives_.size());
  MetaCopies markers(drives_.size());
  Name name;
  const auto probe = [&](DriveMask drives) {
    const auto question = [path, may_have_marker](Drive& drive, Drive::Wait wait) {
      return Probe::read(drive, path, may_have_marker, wait);
    };
    auto probes = ask<Probe>(drives, question, &name.was_cold);
    for (const int position : drives) {
      std::optional<Probe>& found = probes[position];
      if (!found) continue;
      name.may_have_children = name.may_have_children || found->may_have_children;
      objects[position] = std::move(found->object);
      markers[position] = std::move(found->marker);
    }
  };
  const DriveMask asked = witnesses(path);
  probe(asked);
  if (!are_unanimous(objects, asked) || !are_unanimous(markers, asked)) probe(voters() - asked);
  name.object = XLFS_TRY(decide(path, objects));
  name.marker = XLFS_TRY(decide(concat(path, kMarkerSuffix), markers));
  return name;
}

void SetReader::warm(std::vector<std::string> paths) {
  const size_t count = paths.size();
  const size_t jobs =
      std::min((count + kPathsPerWarmingJob - 1) / kPathsPerWarmingJob, kMaxWarmingJobs);
  const auto shared = std::make_shared<const std::vector<std::string>>(std::move(paths));
  std::vector<std::shared_ptr<DriveSet::Call>> calls;
  for (size_t i = 0; i < jobs; ++i) {
    const auto job = [shared, first = count * i / jobs, end = count * (i + 1) / jobs](Drive& drive,
                                                                                      int) {
      return warm_entries(drive, std::span(*shared).subspan(first, end - first));
    };
    calls.push_back(drives_.start(witnesses(shared->front()), job));
  }
  for (const auto& call : calls) drives_.wait(*call);
}

Result<std::vector<std::string>> SetReader::subdirectories(const std::string& path,
                                                           std::vector<std::string> names) {
  const auto list = [path](Drive& drive, int) -> Result<std::vector<std::string>> {
    std::vector<std::string> found;
    for (DirectoryEntry& entry : XLFS_TRY(list_or_empty(drive, path))) {
      if (entry.is_directory) found.push_back(std::move(entry.name));
    }
    std::ranges::sort(found);
    return found;
  };
  DriveMask asked;
  DriveMask answered;
  for (DriveMask next = witnesses(path + "/"); !next.empty(); next = voters() - asked) {
    auto listed = drives_.gather<std::vector<std::string>>(next, list);
    asked = asked | next;
    answered = answered | listed.succeeded;
    for (const int position : listed.succeeded) {
      std::vector<std::string>& more = *listed.values[position];
      if (more == names) continue;
      std::vector<std::string> merged;
      std::set_union(names.begin(), names.end(), more.begin(), more.end(),
                     std::back_inserter(merged));
      names.swap(merged);
    }
    if (listed.failures.empty()) break;
  }
  // A drive that has since missed a batch may have left a name out.
  if ((answered & voters()).count() < (verified_ ? 1 : drives_.data_shards())) {
    return Error(ErrorCode::kNoQuorum, "too few drives can list ", path,
                 "; reconnect the missing ones");
  }
  return names;
}

Result<std::optional<std::string>> SetReader::inline_bytes(const std::string& path,
                                                           const StoredVersion& version) {
  if (version.size_bytes == 0) return std::string();
  const DriveMask reachable = drives_.reachable();
  const DriveMask with_data = version.layout.positions_of(DriveMask::all(version.layout.data));
  MetaCopies copies;
  read_copies(path, with_data & reachable, Extent::kWithInlineData, copies);
  if (auto bytes = decode_inline_data(version, copies)) return bytes;

  if ((with_data - drives_.online()).empty()) report_damage_(path);
  read_copies(path, reachable - with_data, Extent::kWithInlineData, copies);
  if (auto bytes = decode_inline_data(version, copies)) return bytes;
  if (version.may_have_part_files() && !has_inline_shard(version, copies)) return std::nullopt;
  const bool all_asked = std::ranges::none_of(
      copies, [](const MetaCopy& copy) { return copy.state == MetaCopy::State::kUnknown; });
  return Error(all_asked ? ErrorCode::kCorrupt : ErrorCode::kNoQuorum, path,
               " has too few good shards; ",
               all_asked ? "restore it from a peer or a backup" : "reconnect the missing drives");
}

}  // namespace xlfs
