#include "tests/support/engine/faulty_drive.h"

#include <algorithm>
#include <cerrno>

#include "engine/base/text.h"
#include "engine/drive/drive_paths.h"

namespace xlfs {

using NodePtr = MemoryTree::NodePtr;

void PowerSupply::restore() {
  fails_at_ = UINT64_MAX;
  failed_ = false;
}

bool PowerSupply::pass_write_point() {
  if (passed_ >= fails_at_) failed_ = true;
  if (!failed_) ++passed_;
  return !failed_;
}

class FaultyDrive::File final : public DriveFile {
 public:
  File(FaultyDrive& drive, NodePtr node, std::string path)
      : drive_(drive), node_(std::move(node)), path_(std::move(path)), disk_(drive.disk_) {}

  Result<void> write(uint64_t offset, std::span<const std::string_view> pieces) override {
    // Before a hang, as the kernel would.
    std::string bytes;
    for (const std::string_view piece : pieces) bytes += piece;
    const uint64_t end = offset + bytes.size();
    return change({offset, std::move(bytes)}, end);
  }
  Result<void> write_direct(uint64_t offset, std::string_view bytes) override {
    const uint64_t bits = offset | bytes.size() | reinterpret_cast<uintptr_t>(bytes.data());
    invariant(bits % kDirectAlignment == 0, "a direct write is not aligned");
    return write(offset, {&bytes, 1});
  }
  Result<void> truncate(uint64_t size_bytes) override { return change({size_bytes}, size_bytes); }
  Result<void> allocate(uint64_t size_bytes) override {
    return change({size_bytes, ""}, size_bytes);
  }

  Result<void> sync() override {
    const Lock lock = XLFS_TRY(drive_.enter(Call::kSync, path_));
    if (disk_ != drive_.disk_) return drive_.failure(EIO, path_);
    drive_.tree_.flush(node_);
    return {};
  }

 private:
  Result<void> change(MemoryTree::Node::Write write, uint64_t end) {
    const Lock lock = XLFS_TRY(drive_.enter(Call::kWrite, path_));
    if (disk_ != drive_.disk_) return drive_.failure(EIO, path_);
    const uint64_t size = node_->bytes.size();
    if (end > size && drive_.tree_.used_bytes() + end - size > drive_.total_bytes_) {
      return drive_.failure(ENOSPC, path_);
    }
    drive_.tree_.write(node_, std::move(write));
    return {};
  }

  FaultyDrive& drive_;
  const NodePtr node_;
  const std::string path_;
  const uint64_t disk_;
};

FaultyDrive::FaultyDrive(std::string name, std::shared_ptr<PowerSupply> power)
    : name_(std::move(name)), power_(std::move(power)) {}

void FaultyDrive::set_fault(Fault fault) {
  const Lock lock(mutex_);
  fault_ = std::move(fault);
}

void FaultyDrive::fail_all(Call call) {
  set_fault([call](Call made, const std::string&) { return made == call ? EIO : 0; });
}

void FaultyDrive::limit(uint64_t total_bytes, uint64_t total_inodes) {
  const Lock lock(mutex_);
  total_bytes_ = total_bytes;
  total_inodes_ = total_inodes;
}

void FaultyDrive::fill_bytes() {
  const Lock lock(mutex_);
  total_bytes_ = tree_.used_bytes();
}

void FaultyDrive::fill_inodes() {
  const Lock lock(mutex_);
  total_inodes_ = tree_.used_inodes();
}

void FaultyDrive::limit_links(uint64_t links) {
  const Lock lock(mutex_);
  max_links_ = links;
}

void FaultyDrive::hang(bool hung) {
  const Lock lock(mutex_);
  hung_ = hung;
  released_.notify_all();
}

void FaultyDrive::vanish(bool gone) {
  const Lock lock(mutex_);
  gone_ = gone;
}

void FaultyDrive::cut_power(uint64_t seed) {
  const Lock lock(mutex_);
  std::mt19937_64 random(seed);
  tree_.cut_power(random);
  ++disk_;
}

void FaultyDrive::replace(const MemoryTree& contents) {
  const Lock lock(mutex_);
  tree_ = MemoryTree(contents);
  gone_ = false;
  ++disk_;
}

MemoryTree FaultyDrive::snapshot() {
  const Lock lock(mutex_);
  return tree_;
}

void FaultyDrive::flip_bit(const std::string& path, uint64_t offset) {
  const Lock lock(mutex_);
  const NodePtr file = find(path).take();
  file->bytes.at(offset) ^= 4;
  if (offset < file->durable_bytes.size()) file->durable_bytes[offset] ^= 4;
}

void FaultyDrive::erase(const std::string& path) {
  const Lock lock(mutex_);
  const MemoryTree::Edit place = locate(path).take();
  tree_.change({{place.directory, place.name}}, find(path).take());
  tree_.flush(place.directory);
}

std::string FaultyDrive::contents(const std::string& path) {
  const Lock lock(mutex_);
  return find(path).take()->bytes;
}

std::vector<std::string> FaultyDrive::files(const std::string& directory) {
  const Lock lock(mutex_);
  std::vector<std::string> found;
  std::vector<std::pair<std::string, NodePtr>> unvisited;
  if (const auto top = find(directory)) unvisited.emplace_back(directory, *top);
  while (!unvisited.empty()) {
    const auto [path, node] = std::move(unvisited.back());
    unvisited.pop_back();
    if (!node->is_directory) found.push_back(path);
    for (const auto& [name, child] : node->entries)
      unvisited.emplace_back(paths::join(path, name), child);
  }
  std::sort(found.begin(), found.end());
  return found;
}

std::string FaultyDrive::file_named(const std::string& directory, std::string_view name) {
  for (const std::string& path : files(directory)) {
    if (last_segment_of(path) == name) return path;
  }
  broken_invariant(concat("there is no ", name, " below ", directory).c_str());
}

uint64_t FaultyDrive::used_bytes() {
  const Lock lock(mutex_);
  return tree_.used_bytes();
}

Error FaultyDrive::failure(int error_number, const std::string& path) const {
  return system_error(error_number, concat(name_, "/", path));
}

Result<FaultyDrive::Lock> FaultyDrive::enter(Call call, const std::string& path, Wait wait) {
  Lock lock(mutex_);
  if ((hung_ || is_cold_) && wait == Wait::kNever) return Error{ErrorCode::kBusy, ""};
  released_.wait(lock, [this] { return !hung_; });
  const bool powered = call == Call::kRead ? !power_->has_failed() : power_->pass_write_point();
  if (!powered || gone_ || attached_disk_ != disk_) return failure(EIO, path);
  if (const int error_number = fault_ ? fault_(call, path) : 0) return failure(error_number, path);
  return lock;
}

Result<MemoryTree::Edit> FaultyDrive::locate(const std::string& path) const {
  MemoryTree::Edit place{nullptr, "", tree_.root()};
  if (path.empty()) return place;
  for (const std::string_view name : split(path, '/')) {
    if (!place.node) return failure(ENOENT, path);
    if (!place.node->is_directory) return failure(ENOTDIR, path);
    const auto found = place.node->entries.find(name);
    place = {place.node, std::string(name),
             found == place.node->entries.end() ? nullptr : found->second};
  }
  return place;
}

Result<NodePtr> FaultyDrive::find(const std::string& path) const {
  NodePtr node = XLFS_TRY(locate(path)).node;
  if (!node) return failure(ENOENT, path);
  return node;
}

Result<NodePtr> FaultyDrive::create(MemoryTree::Edit place, bool is_directory) {
  if (tree_.used_inodes() >= total_inodes_) return failure(ENOSPC, place.name);
  NodePtr node = place.node = tree_.make_node(is_directory);
  tree_.change({std::move(place)}, node);
  return node;
}

Result<std::string> FaultyDrive::attach(bool /*create*/) {
  Lock lock(mutex_);
  released_.wait(lock, [this] { return !hung_; });
  if (gone_) return failure(ENOENT, "");
  attached_disk_ = disk_;
  return concat(reinterpret_cast<uintptr_t>(this));
}

Result<void> FaultyDrive::check_attached() {
  XLFS_TRY(enter(Call::kRead, ""));
  return {};
}

Result<size_t> FaultyDrive::read(const std::string& path, uint64_t offset,
                                 std::span<const std::span<char>> buffers, Wait wait) {
  const Lock lock = XLFS_TRY(enter(Call::kRead, path, wait));
  const NodePtr file = XLFS_TRY(find(path));
  if (file->is_directory) return failure(EISDIR, path);
  size_t total = 0;
  for (const std::span<char> buffer : buffers) {
    if (offset + total < file->bytes.size())
      total += file->bytes.copy(buffer.data(), buffer.size(), offset + total);
  }
  return total;
}

Result<size_t> FaultyDrive::read_direct(const std::string& path, uint64_t offset,
                                        std::span<char> buffer) {
  const uint64_t bits = offset | buffer.size() | reinterpret_cast<uintptr_t>(buffer.data());
  invariant(bits % kDirectAlignment == 0, "a direct read is not aligned");
  const size_t count = XLFS_TRY(read(path, offset, {&buffer, 1}, Wait::kAllowed));
  bytes_read_direct_ += count;
  return count;
}

Result<FileStatus> FaultyDrive::stat(const std::string& path, Wait wait) {
  const Lock lock = XLFS_TRY(enter(Call::kRead, path, wait));
  const NodePtr node = XLFS_TRY(find(path));
  uint64_t links = node->is_directory ? 2 : node->names;
  for (const auto& [name, child] : node->entries) links += child->is_directory ? 1 : 0;
  return FileStatus{node->is_directory, node->bytes.size(), links, node->inode};
}

Result<std::vector<DirectoryEntry>> FaultyDrive::list(const std::string& path) {
  const Lock lock = XLFS_TRY(enter(Call::kRead, path));
  const NodePtr node = XLFS_TRY(find(path));
  if (!node->is_directory) return failure(ENOTDIR, path);
  std::vector<DirectoryEntry> entries;
  for (const auto& [name, child] : node->entries) entries.push_back({name, child->is_directory});
  return entries;
}

Result<DriveSpace> FaultyDrive::space() {
  const Lock lock = XLFS_TRY(enter(Call::kRead, ""));
  return DriveSpace{total_bytes_, total_bytes_ - std::min(total_bytes_, tree_.used_bytes()),
                    total_inodes_, total_inodes_ - std::min(total_inodes_, tree_.used_inodes()),
                    reinterpret_cast<uintptr_t>(this)};
}

Result<std::unique_ptr<DriveFile>> FaultyDrive::open(const std::string& path, Open how) {
  const Lock lock = XLFS_TRY(enter(how == Open::kCreate ? Call::kWrite : Call::kRead, path));
  const MemoryTree::Edit place = XLFS_TRY(locate(path));
  NodePtr file = place.node;
  if (!file && how == Open::kExisting) return failure(ENOENT, path);
  if (file && file->is_directory) return failure(EISDIR, path);
  if (file && how == Open::kCreate) tree_.write(file, {0});
  if (!file) file = XLFS_TRY(create(place, false));
  return std::make_unique<File>(*this, file, path);
}

Result<void> FaultyDrive::make_directory(const std::string& path) {
  const Lock lock = XLFS_TRY(enter(Call::kWrite, path));
  const MemoryTree::Edit place = XLFS_TRY(locate(path));
  if (place.node) return failure(EEXIST, path);
  XLFS_TRY(create(place, true));
  return {};
}

Result<void> FaultyDrive::link(const std::string& from, const std::string& to) {
  const Lock lock = XLFS_TRY(enter(Call::kWrite, to));
  const NodePtr file = XLFS_TRY(find(from));
  const MemoryTree::Edit place = XLFS_TRY(locate(to));
  if (place.node) return failure(EEXIST, to);
  if (file->is_directory) return failure(EPERM, from);
  if (file->names >= max_links_) return failure(EMLINK, from);
  tree_.change({{place.directory, place.name, file}}, file);
  return {};
}

Result<void> FaultyDrive::rename(const std::string& from, const std::string& to) {
  const Lock lock = XLFS_TRY(enter(Call::kWrite, to));
  const MemoryTree::Edit source = XLFS_TRY(locate(from));
  const MemoryTree::Edit target = XLFS_TRY(locate(to));
  if (!source.node) return failure(ENOENT, from);
  if (source.node == target.node) return {};
  if (target.node && target.node->is_directory != source.node->is_directory) {
    return failure(target.node->is_directory ? EISDIR : ENOTDIR, to);
  }
  if (target.node && !target.node->entries.empty()) return failure(ENOTEMPTY, to);
  tree_.change({{target.directory, target.name, source.node}, {source.directory, source.name}},
               source.node);
  return {};
}

Result<void> FaultyDrive::remove_file(const std::string& path) {
  const Lock lock = XLFS_TRY(enter(Call::kWrite, path));
  const MemoryTree::Edit place = XLFS_TRY(locate(path));
  if (!place.node || place.node->is_directory) return failure(place.node ? EISDIR : ENOENT, path);
  tree_.change({{place.directory, place.name}}, place.node);
  return {};
}

Result<void> FaultyDrive::remove_directory(const std::string& path) {
  const Lock lock = XLFS_TRY(enter(Call::kWrite, path));
  const MemoryTree::Edit place = XLFS_TRY(locate(path));
  if (!place.node || !place.node->is_directory) return failure(place.node ? ENOTDIR : ENOENT, path);
  if (!place.node->entries.empty()) return failure(ENOTEMPTY, path);
  tree_.change({{place.directory, place.name}}, place.node);
  return {};
}

Result<void> FaultyDrive::sync(const std::string& path) {
  const Lock lock = XLFS_TRY(enter(Call::kSync, path));
  tree_.flush(XLFS_TRY(find(path)));
  return {};
}

Result<void> FaultyDrive::sync_all() {
  const Lock lock = XLFS_TRY(enter(Call::kSync, ""));
  tree_.flush_all();
  return {};
}

}  // namespace xlfs
