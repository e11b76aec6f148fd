#pragma once

#include "engine/drive/drive.h"

// What the engine does with files, in terms of a Drive's single calls.
namespace xlfs {

// Whether the error says only that there is no such file.
bool is_absent(const Error& error);
// Turns "no such file" into success, and passes on any other failure.
Result<void> allow_absent(const Result<void>& result);

Result<std::string> read_range(Drive& drive, const std::string& path, uint64_t offset,
                               size_t size_bytes, Drive::Wait wait = Drive::Wait::kAllowed);
Result<std::string> read_file(Drive& drive, const std::string& path,
                              Drive::Wait wait = Drive::Wait::kAllowed);
// As read_file(), but from the disk itself. The kernel's cache is neither used nor filled.
Result<std::string> read_file_from_disk(Drive& drive, const std::string& path);
// Empty for a directory that is not there.
Result<std::vector<DirectoryEntry>> list_or_empty(Drive& drive, const std::string& path);

enum class Flush { kNo, kYes };
Result<void> write_file(Drive& drive, const std::string& path, std::string_view bytes,
                        Flush flush = Flush::kNo);
// Puts a new file in the place of `path` in one step.
Result<void> replace_file(Drive& drive, const std::string& path, std::string_view bytes,
                          Flush flush);
// A name in the pending directory that nothing else has.
std::string temporary_path();

// Makes the directory and any missing parents. True if `path` itself was not there before.
Result<bool> make_directories(Drive& drive, const std::string& path);
// Flushes the directory and all above it.
Result<void> sync_directories(Drive& drive, std::string path);
// Renames, and makes the parents of `to` if they are missing.
Result<void> move_to(Drive& drive, const std::string& from, const std::string& to);
// Removes the files. An absent file is no error.
Result<void> remove_files(Drive& drive, std::span<const std::string> paths);
// Removes a file, or a directory with all that is in it. An absent path is no error.
Result<void> remove_tree(Drive& drive, const std::string& path);
// Removes `path` and its parents while they are empty, but never a bucket.
Result<void> prune_directories(Drive& drive, std::string path);

}  // namespace xlfs
