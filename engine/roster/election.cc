#include "engine/roster/election.h"

#include <algorithm>

#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"
#include "engine/erasure/reed_solomon.h"
#include "engine/meta/packed_versions.h"

namespace xlfs {
namespace {

using State = MetaCopy::State;

constexpr size_t kFirstReadBytes = 4096;

Result<std::string> read_entries(Drive& drive, const std::string& path, Drive::Wait wait) {
  std::array<char, kFirstReadBytes> first;
  const std::array buffers{std::span<char>(first)};
  const std::string_view bytes(first.data(), XLFS_TRY(drive.read(path, 0, buffers, wait)));
  const uint64_t size = XlMeta::size_without_data(bytes);
  if (size > bytes.size()) {
    // The size in the header may be damaged, so never read more than the file has.
    const uint64_t file_size = XLFS_TRY(drive.stat(path, wait)).size_bytes;
    return read_range(drive, path, 0, std::min(size, file_size), wait);
  }
  return std::string(size == 0 ? bytes : bytes.substr(0, size));
}

DriveMask in_state(const MetaCopies& copies, State state) {
  const DriveMask all = DriveMask::all(static_cast<int>(copies.size()));
  return all.where([&](int position) { return copies[position].state == state; });
}

DriveMask lacking_key(const MetaCopies& copies) {
  return in_state(copies, State::kAbsent) | in_state(copies, State::kBlocked);
}

DriveMask agreeing_with(int position, const MetaCopies& copies, DriveMask valid) {
  return valid.where([&](int other) {
    return copies[other].meta.fingerprint() == copies[position].meta.fingerprint();
  });
}

Timestamp newest_stamp(const XlMeta& meta) {
  return meta.size() == 0 ? Timestamp() : meta.header(0).stamp;
}

Error undecided(const std::string& path) {
  return Error(ErrorCode::kNoQuorum, "too few drives agree on ", path,
               "; reconnect the missing ones");
}

Error beyond_repair(const std::string& path) {
  return Error(ErrorCode::kCorrupt, "the metadata of ", path, " is damaged on too many drives; ",
               "restore it from a peer or a backup");
}

Result<Elected> elect_among_current(const std::string& path, const MetaCopies& copies,
                                    DriveMask current, DriveMask absent) {
  const DriveMask valid = in_state(copies, State::kValid) & current;
  const DriveMask damaged = in_state(copies, State::kDamaged) & current;
  if (valid.empty()) {
    if (!damaged.empty()) return beyond_repair(path);
    if ((absent & current).empty()) return undecided(path);
    return Elected();
  }
  // If most drives lack the key, it was deleted, and these copies have come back.
  if ((absent & current).count() > (valid | damaged).count()) return Elected{{}, true};
  const auto rank = [&](int position) {
    return std::pair(agreeing_with(position, copies, valid).count(),
                     newest_stamp(copies[position].meta));
  };
  int best = valid.first();
  for (const int position : valid) best = rank(position) > rank(best) ? position : best;
  const DriveMask others =
      (valid | damaged | (absent & current)) - agreeing_with(best, copies, valid);
  return Elected{copies[best].meta, !others.empty()};
}

// One version, in the forms that the drives have it in.
struct Candidate {
  std::vector<std::pair<StoredVersion, int>> forms;
  int votes = 0;

  void add(StoredVersion version) {
    ++votes;
    for (auto& [form, count] : forms) {
      if (form != version) continue;
      ++count;
      return;
    }
    forms.emplace_back(std::move(version), 1);
  }

  const StoredVersion& commonest() const {
    return std::ranges::max_element(forms, {}, [](const auto& form) { return form.second; })->first;
  }
};

int read_quorum(const StoredVersion& version, int drives) {
  if (version.delete_marker || version.size_bytes == 0) return drives - drives / 2;
  return version.layout.data;
}

// `silent` counts the drives that gave no usable answer, and so might have had any version.
Result<Elected> elect_each_version(const std::string& path, const MetaCopies& copies, int drives,
                                   int silent, const Error& unknowable) {
  std::map<std::tuple<VersionId, Timestamp, Uuid>, Candidate> candidates;
  for (const int position : in_state(copies, State::kValid)) {
    for (StoredVersion& version : XLFS_TRY(copies[position].meta.versions())) {
      auto& candidate = candidates[{version.id, version.stamp, version.data_directory}];
      candidate.add(std::move(version));
    }
  }
  // Only the null version can occur with several stamps, and then the latest wins.
  std::map<VersionId, StoredVersion> winners;
  for (const auto& [identity, candidate] : candidates) {
    const StoredVersion& version = candidate.commonest();
    const int quorum = read_quorum(version, drives);
    if (candidate.votes >= quorum) {
      winners.insert_or_assign(version.id, version);
    } else if (candidate.votes + silent >= std::max(quorum, drives / 2 + 1)) {
      // The version may have been acknowledged to its writer, so it must not be dropped.
      return unknowable;
    }
  }
  if (winners.empty()) return Elected{{}, true};
  std::vector<StoredVersion> versions;
  versions.reserve(winners.size());
  for (auto& [id, version] : winners) versions.push_back(std::move(version));
  sort_versions(versions);
  auto merged = XlMeta::parse(PackedVersions(versions).file(0));
  if (!merged) return beyond_repair(path);
  return Elected{merged.take(), true};
}

}  // namespace

Result<MetaCopy> MetaCopy::read(Drive& drive, const std::string& object_path, Extent extent,
                                Drive::Wait wait) {
  const std::string path = paths::join(object_path, paths::kXlMeta);
  auto bytes =
      extent == Extent::kEntries ? read_entries(drive, path, wait) : read_file(drive, path, wait);
  if (bytes.is(ErrorCode::kNotFound)) return MetaCopy{State::kAbsent};
  if (bytes.is(ErrorCode::kCorrupt)) return MetaCopy{State::kDamaged};
  if (!bytes && xlfs::is_absent(bytes.error())) return MetaCopy{State::kBlocked};
  return parse(XLFS_TRY(bytes));
}

MetaCopy MetaCopy::parse(std::string bytes) {
  auto meta = XlMeta::parse(std::move(bytes));
  if (meta) return MetaCopy{State::kValid, meta.take()};
  return MetaCopy{meta.is(ErrorCode::kUnsupported) ? State::kUnsupported : State::kDamaged};
}

bool are_unanimous(const MetaCopies& copies, DriveMask drives) {
  const DriveMask absent = lacking_key(copies);
  const DriveMask valid = in_state(copies, State::kValid) & drives;
  return (drives - absent).empty() ||
         (valid == drives && agreeing_with(valid.first(), copies, valid) == drives);
}

Result<Elected> elect(const std::string& object_path, const MetaCopies& copies,
                      const Electorate& electorate) {
  const DriveMask valid = in_state(copies, State::kValid);
  if (in_state(copies, State::kUnsupported).count() > valid.count()) {
    return Error(ErrorCode::kUnsupported,
                 object_path + " is in a MinIO format that xlfs does not read; copy it over S3");
  }
  const DriveMask absent = lacking_key(copies);
  if (electorate.verified)
    return elect_among_current(object_path, copies, electorate.current, absent);

  const int drives = electorate.drives;
  if (valid.count() == drives && agreeing_with(0, copies, valid) == valid) {
    return Elected{copies[0].meta};
  }
  // Only a current drive's lack of the key counts, since a replaced drive lacks every key.
  const int silent = drives - (valid | (absent & electorate.current)).count();
  const Error unknowable = in_state(copies, State::kUnknown).empty() ? beyond_repair(object_path)
                                                                     : undecided(object_path);
  if (silent > drives / 2 && valid.empty()) return unknowable;
  if (valid.empty()) return Elected{{}, !in_state(copies, State::kDamaged).empty()};
  return elect_each_version(object_path, copies, drives, silent, unknowable);
}

bool has_inline_shard(const StoredVersion& version, const MetaCopies& copies) {
  return std::ranges::any_of(
      copies, [&](const MetaCopy& copy) { return copy.meta.has_inline_shard(version); });
}

std::optional<std::string> decode_inline_data(const StoredVersion& version,
                                              const MetaCopies& copies) {
  std::array<std::string_view, kMaxDrives> files{};
  for (const int position : in_state(copies, State::kValid)) {
    files[position] = copies[position].meta.inline_shard(version, position);
  }
  return decode_shard_files(version.layout, version.size_bytes, files);
}

}  // namespace xlfs
