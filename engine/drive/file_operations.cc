#include "engine/drive/file_operations.h"

#include <array>

#include "engine/base/uuid.h"
#include "engine/drive/direct_memory.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/drive_set.h"

namespace xlfs {
namespace {

// For a file that is to be read whole.
Result<uint64_t> size_to_read(Drive& drive, const std::string& path, Drive::Wait wait) {
  constexpr uint64_t kLargestBytes = uint64_t{1} << 30;
  const uint64_t size_bytes = XLFS_TRY(drive.stat(path, wait)).size_bytes;
  if (size_bytes <= kLargestBytes) return size_bytes;
  return Error(ErrorCode::kCorrupt, drive.name(), "/", path, " is impossibly large");
}

}  // namespace

bool is_absent(const Error& error) {
  return error.is(ErrorCode::kNotFound, ErrorCode::kNotDirectory, ErrorCode::kIsDirectory);
}

Result<void> allow_absent(const Result<void>& result) {
  if (!result && is_absent(result.error())) return {};
  return result;
}

Result<std::string> read_range(Drive& drive, const std::string& path, uint64_t offset,
                               size_t size_bytes, Drive::Wait wait) {
  std::string bytes(size_bytes, '\0');
  const std::array buffers{std::span<char>(bytes)};
  bytes.resize(XLFS_TRY(drive.read(path, offset, buffers, wait)));
  return bytes;
}

Result<std::string> read_file(Drive& drive, const std::string& path, Drive::Wait wait) {
  constexpr size_t kUsualBytes = 16 * 1024;
  std::array<char, kUsualBytes> first;
  const std::array buffers{std::span<char>(first)};
  const size_t count = XLFS_TRY(drive.read(path, 0, buffers, wait));
  if (count < first.size()) return std::string(first.data(), count);
  return read_range(drive, path, 0, XLFS_TRY(size_to_read(drive, path, wait)), wait);
}

Result<std::string> read_file_from_disk(Drive& drive, const std::string& path) {
  const size_t size =
      align_for_direct(XLFS_TRY(size_to_read(drive, path, Drive::Wait::kAllowed)) + 1);
  const DirectMemory memory(size);
  const size_t count = XLFS_TRY(drive.read_direct(path, 0, {memory.data(), size}));
  return std::string(memory.data(), count);
}

Result<std::vector<DirectoryEntry>> list_or_empty(Drive& drive, const std::string& path) {
  auto entries = drive.list(path);
  if (!entries && is_absent(entries.error())) return std::vector<DirectoryEntry>();
  return entries;
}

Result<void> write_file(Drive& drive, const std::string& path, std::string_view bytes,
                        Flush flush) {
  const auto file = XLFS_TRY(drive.open(path, Drive::Open::kCreate));
  XLFS_TRY(file->write(0, std::array{bytes}));
  return flush == Flush::kYes ? file->sync() : Result<void>();
}

Result<void> replace_file(Drive& drive, const std::string& path, std::string_view bytes,
                          Flush flush) {
  const std::string temporary = temporary_path();
  Result<void> result = write_file(drive, temporary, bytes, flush);
  if (result) result = move_to(drive, temporary, path);
  if (!result) std::ignore = drive.remove_file(temporary);
  return result;
}

std::string temporary_path() {
  return concat(paths::kPending, "/", Uuid::random().str(), ".tmp");
}

Result<bool> make_directories(Drive& drive, const std::string& path) {
  std::vector<std::string> missing;
  for (std::string next = path; !next.empty(); next = paths::parent_of(next)) {
    const Result<void> made = drive.make_directory(next);
    if (missing.empty() && made.is(ErrorCode::kExists)) return false;
    if (made || made.is(ErrorCode::kExists)) break;
    if (!made.is(ErrorCode::kNotFound)) return made.error();
    missing.push_back(next);
  }
  for (auto next = missing.rbegin(); next != missing.rend(); ++next) {
    const Result<void> made = drive.make_directory(*next);
    if (!made && !made.is(ErrorCode::kExists)) return made.error();
  }
  return true;
}

Result<void> sync_directories(Drive& drive, std::string path) {
  for (; !path.empty(); path = paths::parent_of(path)) XLFS_TRY(drive.sync(path));
  return drive.sync("");
}

Result<void> move_to(Drive& drive, const std::string& from, const std::string& to) {
  Result<void> moved = drive.rename(from, to);
  if (!moved.is(ErrorCode::kNotFound)) return moved;
  XLFS_TRY(drive.stat(from, Drive::Wait::kAllowed));
  XLFS_TRY(make_directories(drive, paths::parent_of(to)));
  return drive.rename(from, to);
}

Result<void> remove_files(Drive& drive, std::span<const std::string> paths) {
  for (const std::string& path : paths) {
    XLFS_TRY(report_progress());
    XLFS_TRY(allow_absent(drive.remove_file(path)));
  }
  return {};
}

Result<void> remove_tree(Drive& drive, const std::string& path) {
  const Result<void> as_file = drive.remove_file(path);
  if (!as_file.is(ErrorCode::kIsDirectory)) return allow_absent(as_file);
  // Each directory is met twice: first to empty it, then to remove it. This is not recursive,
  // because keys may nest without limit.
  std::vector<std::pair<std::string, bool>> stack{{path, false}};
  while (!stack.empty()) {
    XLFS_TRY(report_progress());
    const std::string directory = stack.back().first;
    if (std::exchange(stack.back().second, true)) {
      XLFS_TRY(allow_absent(drive.remove_directory(directory)));
      stack.pop_back();
      continue;
    }
    const auto entries = XLFS_TRY(list_or_empty(drive, directory));
    for (const DirectoryEntry& entry : entries) {
      XLFS_TRY(report_progress());
      std::string child = paths::join(directory, entry.name);
      if (entry.is_directory) {
        stack.emplace_back(std::move(child), false);
      } else {
        XLFS_TRY(allow_absent(drive.remove_file(child)));
      }
    }
  }
  return {};
}

Result<void> prune_directories(Drive& drive, std::string path) {
  for (; path.find('/') != std::string::npos; path = paths::parent_of(path)) {
    const Result<void> removed = drive.remove_directory(path);
    if (removed.is(ErrorCode::kNotEmpty, ErrorCode::kExists)) break;
    XLFS_TRY(allow_absent(removed));
  }
  return {};
}

}  // namespace xlfs
