#include "peersync/backup/backup_check.h"

#include <mutex>

#include "peersync/backup/file_fetch.h"
#include "peersync/remote/waiting.h"

namespace xlfs::backup {
namespace {

constexpr size_t kChecksAtOnce = 16;

}  // namespace

Result<CheckReport> check_backup(Destination& destination, const BackupCatalog& catalog,
                                 const BackupCipher* cipher, const ProblemSink& on_problem,
                                 const std::function<void(const CheckReport&)>& progress) {
  CheckReport report;
  std::mutex mutex;
  std::set<StoredObject> seen;
  const auto check = [&](const Record& record) -> Result<void> {
    const auto details = details_of(record, cipher);
    const Result<void> fetched =
        !details ? details.error()
        : details->size_bytes == 0 && !XLFS_TRY(destination.head(record.object))
            ? Error(ErrorCode::kNotFound, "its object ", record.object.key, " is missing")
            : fetch_file(destination, cipher, record, *details, 0, Digest(Digest::Kind::kSha256),
                         [](std::string_view) { return Result<void>(); });
    if (details && !fetched && !is_lost_object(fetched.error())) return fetched;
    const std::lock_guard lock(mutex);
    ++report.objects;
    if (fetched) {
      report.bytes += details->size_bytes;
    } else {
      ++report.problems;
      if (details) report.lost.insert(record.object);
      on_problem(details ? details->path : record.id, fetched.error().message);
    }
    progress(report);
    return {};
  };
  const auto on_lost_manifest = [&](const std::string& what, const std::string& cause) {
    ++report.problems;
    on_problem(what, cause);
  };
  for (const FoundManifest* found : catalog.snapshots()) {
    std::vector<Record> records;
    const auto note = [&](Record record) {
      if (!record.object.key.empty() && seen.insert(record.object).second)
        records.push_back(std::move(record));
    };
    // A manifest of which only pages are left is not among the snapshots.
    for (const FoundManifest* lost = found->previous;
         lost != nullptr && lost->object.version.empty(); lost = lost->previous)
      XLFS_TRY(catalog.read_records(*lost, note, on_lost_manifest));
    XLFS_TRY(catalog.read_records(*found, note, on_lost_manifest));
    XLFS_TRY(remote::run_in_parallel(records.size(), kChecksAtOnce,
                                     [&](size_t i) { return check(records[i]); }));
    ++report.snapshots;
  }
  return report;
}

}  // namespace xlfs::backup
