#include "engine/index/attribute_index.h"

#include "engine/meta/key_name.h"

namespace xlfs {
namespace {

// Two copies outlast the loss of a drive. After a worse loss the index is built again.
constexpr int kIndexCopies = 2;
constexpr size_t kRowsDueForSaving = 32'768;
// Past either of these limits, rows that cannot be saved are given up, and the index with them.
constexpr int kMaxFailedSaves = 12;
constexpr size_t kMaxUnsavedRows = 4 * kRowsDueForSaving;

void clear_prefix(TreeChanges& changes, const std::string& prefix) {
  changes.cleared.insert(prefix);
  auto& values = changes.values;
  values.erase(values.lower_bound(prefix), values.lower_bound(prefix + '\xff'));
}

}  // namespace

std::string indexed_path(std::string_view object_path) {
  const auto [bucket, key] = split_object_path(object_path);
  return bucket == keys::kSystemBucket ? std::string() : concat(bucket, '/', key);
}

AttributeIndex::AttributeIndex(DriveSet& drives, std::string directory, BatchId batch,
                               const Clock& clock, const Logger& logger)
    : drives_(drives),
      directory_(std::move(directory)),
      logger_(logger),
      durable_(IndexRoot::find(drives, directory_, batch).value_or(IndexRoot())) {
  top_ = durable_.top;
  place_ = durable_.place;
  is_whole_ = place_.is_whole;
  // Numbers go on from the time in microseconds. The files that earlier runs have left behind then
  // have lower ones, which is how a sweep tells them from those of a save that is under way.
  const auto now_us = static_cast<uint64_t>(std::max<int64_t>(unix_ns(clock.now()) / 1000, 0));
  next_file_ = durable_.next_file = std::max(durable_.next_file, now_us);
}

Result<std::optional<AttributeIndex::Entry>> AttributeIndex::seek(std::string_view from,
                                                                  std::string_view end,
                                                                  PageFiles::Reach reach) {
  for (std::string next(from);;) {
    std::optional<std::pair<std::string, Row>> change;
    std::unique_lock lock(mutex_);
    if (!place_.is_whole && end > place_.built_to)
      return Error(ErrorCode::kUnavailable, "the index is being built");
    TreeTop top = top_;
    for (const TreeChanges* const layer : {&recent_, saving_.get()}) {
      if (layer == nullptr) continue;
      const auto first = layer->values.lower_bound(next);
      if (first != layer->values.end() && first->first < (change ? change->first : end))
        change = *first;
      if (!layer->is_cleared(next)) continue;
      top.reset();
      break;
    }
    lock.unlock();

    const auto saved = seek_in_tree(files_, top, next, reach);
    if (!saved) {
      lock.lock();
      // A flush may have removed the page meanwhile.
      if (top_ != top) continue;
      if (saved.is(ErrorCode::kCorrupt)) discard_because(saved.error());
      return saved.error();
    }
    if (*saved && (*saved)->item.key < (change ? change->first : end))
      return Entry{std::string((*saved)->item.key), std::string((*saved)->item.value)};
    if (!change) return std::nullopt;
    if (change->second) return Entry{std::move(change->first), std::move(*change->second)};
    next = change->first + '\0';
  }
}

Result<std::optional<AttributeIndex::Entry>> AttributeIndex::first_between(std::string_view from,
                                                                           std::string_view end) {
  return seek(from, end, PageFiles::Reach::kDrives);
}

Result<Row> AttributeIndex::find(std::string_view path, PageFiles::Reach reach) {
  auto entry = XLFS_TRY(seek(path, concat(path, '\0'), reach));
  return entry ? Row(std::move(entry->row)) : std::nullopt;
}

void AttributeIndex::set_row(std::string path, Row row) {
  if (changed_in_step_) changed_in_step_->insert(path);
  recent_.values.insert_or_assign(std::move(path), std::move(row));
}

void AttributeIndex::remove_bucket(std::string_view bucket) {
  const std::lock_guard lock(mutex_);
  clear_prefix(recent_, concat(bucket, '/'));
  changed_in_step_.reset();
}

void AttributeIndex::make_bucket(std::string_view bucket) {
  remove_bucket(bucket);
  correct(concat(bucket, '/'), "");
}

void AttributeIndex::add(std::span<const std::shared_ptr<KeyChange>> keys) {
  std::vector<std::pair<std::string, Row>> rows;
  for (const auto& key : keys) {
    if (std::string path = indexed_path(key->path); !path.empty())
      rows.emplace_back(std::move(path), row_of(*key));
  }
  const std::lock_guard lock(mutex_);
  for (auto& [path, row] : rows) set_row(std::move(path), std::move(row));
}

bool AttributeIndex::agrees(std::string_view path, const Row& row) {
  const Result<Row> own = find(path);
  return !own || *own == row;
}

void AttributeIndex::correct(const std::string& path, Row row) {
  const std::lock_guard lock(mutex_);
  set_row(path, std::move(row));
}

// A row that is not saved yet may be of a batch that the reader did not see.
void AttributeIndex::cross_check(const std::string& path, std::optional<Timestamp> stamp) {
  const Result<Row> own = find(path, PageFiles::Reach::kMemoryOnly);
  if (!own || *own == Row("") || (*own ? std::optional(stamp_in(**own)) : std::nullopt) == stamp)
    return;
  const std::lock_guard lock(mutex_);
  if (!recent_.values.contains(path) && !(saving_ && saving_->values.contains(path)))
    set_row(path, "");
}

void AttributeIndex::forget_all() {
  has_new_place_ = has_new_place_ || top_ || place_ != BuildPlace();
  is_whole_ = false;
  place_ = {};
  top_.reset();
  saving_.reset();
  recent_ = {};
  changed_in_step_.reset();
  ++generation_;
}

void AttributeIndex::discard_because(const Error& cause) {
  if (place_ != BuildPlace())
    logger_.warn("the index will be built again, and listings are slower until then: ",
                 cause.message);
  forget_all();
}

void AttributeIndex::discard() {
  IndexRoot().remove_others(drives_, DriveMask(), directory_);
  const std::lock_guard lock(mutex_);
  forget_all();
}

BuildPlace AttributeIndex::begin_step() {
  const std::lock_guard lock(mutex_);
  changed_in_step_.emplace();
  return place_;
}

void AttributeIndex::end_step(std::vector<Entry> entries, BuildPlace place) {
  const std::lock_guard lock(mutex_);
  const auto changed = std::exchange(changed_in_step_, std::nullopt);
  if (!changed || place == place_) return;
  for (Entry& entry : entries) {
    if (!changed->contains(entry.path)) set_row(std::move(entry.path), std::move(entry.row));
  }
  place_ = std::move(place);
  has_new_place_ = true;
  is_whole_ = place_.is_whole;
}

bool AttributeIndex::is_due_for_saving() const {
  const std::lock_guard lock(mutex_);
  return failed_saves_ > 0 || recent_.values.size() >= kRowsDueForSaving;
}

bool AttributeIndex::has_news() const {
  const std::lock_guard lock(mutex_);
  return has_new_place_ || saving_ || !recent_.empty();
}

AttributeIndex::Frozen AttributeIndex::freeze(BatchId last) {
  const std::lock_guard lock(mutex_);
  TreeChanges changes = std::exchange(recent_, {});
  if (!saving_) saving_ = std::make_shared<TreeChanges>();
  for (const std::string& prefix : changes.cleared) clear_prefix(*saving_, prefix);
  changes.values.merge(saving_->values);
  saving_->values = std::move(changes.values);
  has_new_place_ = false;
  return {{last, 0, top_, place_}, saving_, generation_};
}

void AttributeIndex::save(Frozen& frozen) {
  frozen.drives = drives_.preferred(drives_.online(), kIndexCopies, next_file_);
  TreeUpdate update{frozen.drives, next_file_};
  const Result<TreeTop> top = update_tree(files_, frozen.root.top, *frozen.changes, update);
  frozen.root.next_file = next_file_ = update.next_number + 1;
  if (top) frozen.root.top = *top;
  const Result<void> saved =
      top ? frozen.root.write(drives_, frozen.drives, directory_) : top.error();
  frozen.is_saved = saved.ok();
  if (saved) dead_files_.merge(update.replaced);
  const bool has_strays = !saved && !files_.remove(update.written);

  const std::lock_guard lock(mutex_);
  has_stray_pages_ = has_stray_pages_ || has_strays;
  failed_saves_ = saved ? 0 : failed_saves_ + 1;
  if (frozen.generation != generation_) return;
  if (saved) {
    top_ = frozen.root.top;
    saving_.reset();
  } else if (saved.is(ErrorCode::kCorrupt) || failed_saves_ >= kMaxFailedSaves ||
             saving_->values.size() > kMaxUnsavedRows) {
    discard_because(saved.error());
  }
}

void AttributeIndex::prune(const Frozen& frozen) {
  if (!frozen.is_saved) return;
  frozen.root.remove_others(drives_, frozen.drives, directory_);
  const bool are_gone = files_.remove(std::exchange(dead_files_, {}));
  const std::lock_guard lock(mutex_);
  // The pages of a discarded tree are not among the dead ones.
  const bool is_new_tree =
      std::exchange(durable_generation_, frozen.generation) != frozen.generation;
  has_stray_pages_ = has_stray_pages_ || !are_gone || is_new_tree;
  durable_ = frozen.root;
}

void AttributeIndex::sweep_if_due() {
  const DriveSet::Admissions admissions = drives_.admissions();
  std::unique_lock lock(mutex_);
  if (!std::exchange(has_stray_pages_, false) && admissions == admissions_at_sweep_) return;
  admissions_at_sweep_ = admissions;
  const IndexRoot root = durable_;
  lock.unlock();
  auto live = files_of_tree(files_, root.top);
  if (live) return void(files_.remove_others(live.take(), root.next_file));
  lock.lock();
  // A flush may have removed a page meanwhile.
  has_stray_pages_ = has_stray_pages_ || durable_.top != root.top;
}

}  // namespace xlfs
