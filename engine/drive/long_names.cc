#include "engine/drive/long_names.h"

#include <mutex>

#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"

namespace xlfs {
namespace {

constexpr size_t kMaxStoredNameBytes = 255;
constexpr std::string_view kLinkSuffix = "__XLMORE__";
// A link is shorter by up to this much, so that it ends with a whole character.
constexpr size_t kMaxContinuationBytes = 3;

// A path as the file system has it.
struct StoredPath {
  std::string path;
  // The paths of the links of its last name, from the top down.
  std::vector<std::string> links;
};

StoredPath split_long_names(const std::string& path) {
  StoredPath stored;
  for (std::string_view name : split(path, '/')) {
    if (name.data() != path.data()) stored.path += '/';
    stored.links.clear();
    while (name.size() > kMaxStoredNameBytes) {
      size_t length = kMaxStoredNameBytes - kLinkSuffix.size();
      for (size_t i = 0; i < kMaxContinuationBytes && (name[length] & 0xc0) == 0x80; ++i) --length;
      stored.links.push_back(stored.path.append(name.substr(0, length)).append(kLinkSuffix));
      stored.path += '/';
      name.remove_prefix(length);
    }
    stored.path += name;
  }
  return stored;
}

// Gives `use` the stored form of a path. Most paths are short, and are not copied.
auto at_stored(const std::string& path, const auto& use) {
  return path.size() <= kMaxStoredNameBytes ? use(path) : use(split_long_names(path).path);
}

class LongNameDrive final : public Drive {
 public:
  explicit LongNameDrive(std::shared_ptr<Drive> drive) : drive_(std::move(drive)) {}

  const std::string& name() const override { return drive_->name(); }
  Result<std::string> attach(bool create) override { return drive_->attach(create); }
  Result<void> check_attached() override { return drive_->check_attached(); }
  bool is_mountpoint() override { return drive_->is_mountpoint(); }
  Result<void> lock(std::chrono::milliseconds patience) override { return drive_->lock(patience); }
  void announce_closing() override { drive_->announce_closing(); }
  void unlock() override { drive_->unlock(); }
  Result<DriveSpace> space() override { return drive_->space(); }
  Result<void> sync_all() override { return drive_->sync_all(); }

  Result<size_t> read(const std::string& path, uint64_t offset,
                      std::span<const std::span<char>> buffers, Wait wait) override {
    return at_stored(path, [&](const auto& at) { return drive_->read(at, offset, buffers, wait); });
  }
  Result<size_t> read_direct(const std::string& path, uint64_t offset,
                             std::span<char> buffer) override {
    return at_stored(path, [&](const auto& at) { return drive_->read_direct(at, offset, buffer); });
  }
  Result<FileStatus> stat(const std::string& path, Wait wait) override {
    return at_stored(path, [&](const auto& at) { return drive_->stat(at, wait); });
  }
  Result<std::unique_ptr<DriveFile>> open(const std::string& path, Open how) override {
    return at_stored(path, [&](const auto& at) { return drive_->open(at, how); });
  }
  Result<void> remove_file(const std::string& path) override {
    return at_stored(path, [&](const auto& at) { return drive_->remove_file(at); });
  }
  Result<void> link(const std::string& from, const std::string& to) override {
    return at_stored(from, [&](const auto& source) {
      return at_stored(to, [&](const auto& target) { return drive_->link(source, target); });
    });
  }

  Result<std::vector<DirectoryEntry>> list(const std::string& path) override {
    return at_stored(path, [&](const auto& at) { return list_joined(at); });
  }

  Result<void> make_directory(const std::string& path) override {
    return in_new_links(path, [&](const std::string& at) { return drive_->make_directory(at); });
  }

  Result<void> rename(const std::string& from, const std::string& to) override {
    const StoredPath source = split_long_names(from);
    XLFS_TRY(
        in_new_links(to, [&](const std::string& at) { return drive_->rename(source.path, at); }));
    remove_unused_links(source);
    return {};
  }

  Result<void> remove_directory(const std::string& path) override {
    const StoredPath stored = split_long_names(path);
    Result<void> removed = drive_->remove_directory(stored.path);
    remove_unused_links(stored);
    return removed;
  }

  Result<void> sync(const std::string& path) override {
    const StoredPath stored = split_long_names(path);
    XLFS_TRY(drive_->sync(stored.path));
    for (const std::string& link : stored.links) XLFS_TRY(drive_->sync(link));
    return {};
  }

 private:
  Result<std::vector<DirectoryEntry>> list_joined(const std::string& directory) {
    std::vector<DirectoryEntry> entries = XLFS_TRY(drive_->list(directory));
    for (size_t i = 0, count = entries.size(); i < count; ++i) {
      if (!entries[i].is_directory || !is_start_of_long_name(entries[i].name)) continue;
      auto ends = list_joined(paths::join(directory, entries[i].name));
      if (!ends && !is_absent(ends.error())) return ends.error();
      if (!ends || ends->empty()) continue;
      const std::string start =
          entries[i].name.substr(0, entries[i].name.size() - kLinkSuffix.size());
      for (DirectoryEntry& end : *ends) end.name.insert(0, start);
      entries[i] = ends->front();
      entries.insert(entries.end(), ends->begin() + 1, ends->end());
    }
    return entries;
  }

  // Makes the links of the last name, and then has `make` make its end.
  Result<void> in_new_links(const std::string& path, const auto& make) {
    const StoredPath stored = split_long_names(path);
    if (stored.links.empty()) return make(stored.path);
    // Names that start alike share links, which the removal of one may take away meanwhile.
    const std::lock_guard lock(links_mutex_);
    for (const std::string& link : stored.links) {
      if (Result<void> made = drive_->make_directory(link); !made.is(ErrorCode::kExists))
        XLFS_TRY(made);
    }
    return make(stored.path);
  }

  void remove_unused_links(const StoredPath& stored) {
    for (auto link = stored.links.rbegin(); link != stored.links.rend(); ++link) {
      const std::lock_guard lock(links_mutex_);
      if (!allow_absent(drive_->remove_directory(*link))) return;
    }
  }

  const std::shared_ptr<Drive> drive_;
  std::mutex links_mutex_;
};

}  // namespace

bool is_start_of_long_name(std::string_view name) {
  return name.size() >= kMaxStoredNameBytes - kMaxContinuationBytes && name.ends_with(kLinkSuffix);
}

std::shared_ptr<Drive> with_long_names(std::shared_ptr<Drive> drive) {
  return std::make_shared<LongNameDrive>(std::move(drive));
}

}  // namespace xlfs
