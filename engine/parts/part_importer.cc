#include "engine/parts/part_importer.h"

#include "engine/base/digest.h"
#include "engine/drive/file_operations.h"
#include "engine/parts/shard_writer.h"

namespace xlfs {
namespace {

// A part keeps its id when it is encrypted anew, but two ciphertexts differ within this many bytes.
constexpr uint64_t kIdentifyingBytes = 64;

// Where a shared copy would be, and where any other.
Result<std::vector<std::string>> paths_of_copy(const PartImporter::Wanted& wanted) {
  Encoder out;
  wanted.layout.encode(out.bytes(XLFS_TRY(PartImporter::identity_of(*wanted.source))));
  const std::string name = to_hex(sha256(out.str()));
  return std::vector{paths::join(paths::kShared, name), paths::join(paths::kPending, name)};
}

DriveMask holders_of_copy(DriveSet& drives, const std::vector<std::string>& paths) {
  const auto has_it = [paths](Drive& drive, int) -> Result<void> {
    XLFS_TRY(at_any_path(
        paths, [&](const std::string& path) { return drive.stat(path, Drive::Wait::kAllowed); }));
    return {};
  };
  return drives.run(drives.online(), has_it).succeeded;
}

}  // namespace

Layout PartImporter::layout_on(SetId target, const Layout& source) const {
  const DriveSet& drives = staging_.of(target).drives;
  return Layout::rotated(drives.size(), drives.parity(), source.shard_at[0]);
}

Result<std::string> PartImporter::identity_of(const Part& part) {
  std::string head(std::min(part.size_bytes(), kIdentifyingBytes), '\0');
  XLFS_TRY(part.read(0, head));
  return Encoder().bytes(part.id().bytes()).number(part.size_bytes()).bytes(head).take();
}

bool PartImporter::has_shared_copy(SetId target, const Wanted& wanted) const {
  const auto paths = paths_of_copy(wanted);
  return paths && !holders_of_copy(staging_.of(target).drives, {paths->front()}).empty();
}

bool PartImporter::is_shared(const Part& part) const {
  const std::optional<SetId> home = staging_.set_of(part);
  if (!home) return false;
  SetParts& set = staging_.of(*home);
  const auto has_links = [files = set.staging.as_file_part(&part)->files()](Drive& drive,
                                                                            int) -> Result<void> {
    const auto stat = [&](const std::string& path) {
      return drive.stat(path, Drive::Wait::kAllowed);
    };
    if (XLFS_TRY(at_any_path(files.paths, stat)).links > 1) return {};
    return Error(ErrorCode::kNotFound, "no other version has it");
  };
  return !set.drives.run(set.drives.current(), has_links).succeeded.empty();
}

Result<std::vector<PartPtr>> PartImporter::import(SetId target, std::span<const Wanted> wanted,
                                                  const std::function<bool()>& cancelled) const {
  struct Copy {
    std::string temporary;
    std::string path;
    DriveMask drives;
  };
  SetParts& set = staging_.of(target);
  std::vector<PartPtr> imported;
  std::set<std::string> seen;
  std::vector<Copy> copies;
  std::vector<Pin> temporaries;
  FlushList unflushed;
  for (const Wanted& one : wanted) {
    if (cancelled && cancelled()) return Error(ErrorCode::kUnavailable, "the copy was stopped");
    const std::vector<std::string> paths = XLFS_TRY(paths_of_copy(one));
    imported.push_back(std::make_shared<ImportedPart>(
        one.source, paths, std::vector{pins_.pin(paths.front()), pins_.pin(paths.back())}));
    if (!seen.insert(paths.front()).second) continue;
    const DriveMask lacking = set.drives.online() - holders_of_copy(set.drives, paths);
    if (lacking.empty()) continue;

    const SpaceMeter::Need need = set.space.need_for(one.source->size_bytes(), 1);
    XLFS_TRY(set.space.check(need, SpaceMeter::UseReserve::kYes));
    set.space.note_written(need);
    const std::string temporary = temporary_path();
    temporaries.push_back(pins_.pin(temporary));
    ShardWriter writer(set.drives, one.layout, temporary, lacking, false);
    XLFS_TRY(writer.copy(*one.source));
    unflushed.add(temporary);
    copies.push_back(
        {temporary, is_shared(*one.source) ? paths.front() : paths.back(), writer.targets()});
  }
  if (copies.empty()) return imported;
  // A copy gets its name only when it is durable, so whoever finds the name may trust the file.
  const DriveMask flushed = unflushed.flush(set.drives, set.drives.online());
  set.drives.write(flushed, [copies](Drive& drive, int position) -> Result<void> {
    bool has_shared = false;
    for (const Copy& copy : copies) {
      XLFS_TRY(report_progress());
      if (!copy.drives.has(position)) continue;
      XLFS_TRY(allow_absent(move_to(drive, copy.temporary, copy.path)));
      has_shared = has_shared || copy.path.starts_with(paths::kShared);
    }
    return has_shared ? allow_absent(sync_directories(drive, paths::kShared)) : Result<void>();
  });
  return imported;
}

}  // namespace xlfs
