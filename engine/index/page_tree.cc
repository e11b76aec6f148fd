#include "engine/index/page_tree.h"

#include <xxhash.h>

#include <algorithm>

#include "engine/api/object.h"

namespace xlfs {
namespace {

// Before compression. Larger pages make a walk quicker, and a lookup or a lone change slower.
constexpr uint64_t kUsualPageBytes = 16 * kKiB;
// The pages of one run share a file. Larger files make a cold lookup quicker, and the first change
// to one of their pages slower.
constexpr uint64_t kMaxRunBytes = 64 * kUsualPageBytes;
// Bounds the memory of an update.
constexpr uint64_t kBytesPerWrite = kMiB;

using Items = std::span<const Page::Item>;
using Values = decltype(TreeChanges::values);

// Items of one height that follow each other, on their way into new pages.
struct Run {
  std::vector<std::pair<std::string, std::string>> items;
  uint64_t bytes = 0;

  void add(std::string_view key, std::string_view value) {
    items.emplace_back(key, value);
    bytes += key.size() + value.size();
  }
};

struct StoredPage {
  std::string last_key;
  std::string bytes;
};

bool share_a_file(std::string_view ref, std::string_view other) {
  return Page::child_of({.value = ref}).file == Page::child_of({.value = other}).file;
}

// One update. It goes over the touched pages in the order of their keys, and has a Run for each
// height. Touched pages that are neighbours share a run, so they merge when they shrink.
class TreeUpdater {
 public:
  TreeUpdater(PageFiles& files, const TreeChanges& changes, TreeUpdate& update)
      : files_(files), changes_(changes), next_(changes.values.begin()), update_(update) {}

  Result<TreeTop> run(const TreeTop& top) {
    if (top) XLFS_TRY(rewrite(*top, "", std::nullopt));
    XLFS_TRY(add_changes_before(changes_.values.end()));
    TreeTop result;
    for (size_t height = 0; height < runs_.size() && !result; ++height) {
      const auto is_empty = [](const Run& run) { return run.items.empty(); };
      const bool is_highest = std::ranges::all_of(std::span(runs_).subspan(height + 1), is_empty);
      if (height > 0 && is_highest && runs_[height].items.size() == 1) {
        result = Page::child_of({.value = runs_[height].items[0].second});
      } else {
        XLFS_TRY(end_run(height));
      }
    }
    XLFS_TRY(write_files());
    return result;
  }

 private:
  // The page holds the keys above `after`, up to and including `last`. The last page of each height
  // has no such limit.
  Result<void> rewrite(const PageRef& ref, std::string_view after,
                       std::optional<std::string_view> last) {
    const auto page = XLFS_TRY(files_.read(ref));
    update_.replaced.emplace(ref.file, ref.drives);
    if (page->height() == 0) return rewrite_leaf(*page, last);
    for (Items rest = page->items(); !rest.empty();) {
      size_t count = 1;
      while (count < rest.size() && share_a_file(rest[0].value, rest[count].value)) ++count;
      const Items items = rest.first(count);
      rest = rest.subspan(count);
      const auto own_last = rest.empty() ? last : items.back().key;
      XLFS_TRY(is_touched(after, own_last) ? rewrite_file(page->height(), items, after, own_last)
                                           : keep_file(page->height(), items));
      after = items.back().key;
    }
    return {};
  }

  // In the next three, `items` have that height, and name pages of one file.
  Result<void> keep_file(size_t height, Items items) {
    XLFS_TRY(end_runs_below(height));
    for (const Page::Item& item : items) run_at(height).add(item.key, item.value);
    return end_run_if_long(height);
  }

  Result<void> rewrite_file(size_t height, Items items, std::string_view after,
                            std::optional<std::string_view> last) {
    auto untouched = items.begin();
    for (auto item = items.begin(); item != items.end(); ++item) {
      const auto own_last = item + 1 == items.end() ? last : item->key;
      if (is_touched(after, own_last)) {
        XLFS_TRY(copy_to_new_file(height, {untouched, item}));
        XLFS_TRY(rewrite(Page::child_of(*item), after, own_last));
        untouched = item + 1;
      }
      after = item->key;
    }
    return copy_to_new_file(height, {untouched, items.end()});
  }

  Result<void> copy_to_new_file(size_t height, Items items) {
    if (items.empty()) return {};
    XLFS_TRY(end_runs_below(height));
    std::vector<StoredPage> pages;
    for (const Page::Item& item : items) {
      const PageRef ref = Page::child_of(item);
      update_.replaced.emplace(ref.file, ref.drives);
      std::string bytes = XLFS_TRY(files_.read_stored(ref));
      pages.push_back({std::string(item.key), std::move(bytes)});
    }
    return add_file(height, pages);
  }

  Result<void> rewrite_leaf(const Page& leaf, std::optional<std::string_view> last) {
    const Values& values = changes_.values;
    for (const Page::Item& item : leaf.items()) {
      auto change = next_;
      while (change != values.end() && change->first < item.key) ++change;
      XLFS_TRY(add_changes_before(change));
      const bool is_changed = change != values.end() && change->first == item.key;
      if (!is_changed && !changes_.is_cleared(item.key)) XLFS_TRY(add_row(item.key, item.value));
    }
    return add_changes_before(last ? values.upper_bound(*last) : values.end());
  }

  bool is_touched(std::string_view after, std::optional<std::string_view> last) const {
    if (next_ != changes_.values.end() && (!last || next_->first <= *last)) return true;
    return std::ranges::any_of(changes_.cleared, [&](const std::string& prefix) {
      return (!last || prefix <= *last) && after.substr(0, prefix.size()) <= prefix;
    });
  }

  Result<void> add_changes_before(Values::const_iterator end) {
    for (; next_ != end; ++next_) {
      if (next_->second) XLFS_TRY(add_row(next_->first, *next_->second));
    }
    return {};
  }

  Result<void> add_row(std::string_view key, std::string_view row) {
    run_at(0).add(key, row);
    return end_run_if_long(0);
  }

  Run& run_at(size_t height) {
    if (runs_.size() <= height) runs_.resize(height + 1);
    return runs_[height];
  }

  Result<void> end_run_if_long(size_t height) {
    const bool is_long = runs_[height].bytes >= kMaxRunBytes && runs_[height].items.size() > 1;
    return is_long ? end_run(height) : Result<void>();
  }

  Result<void> end_runs_below(size_t height) {
    for (size_t below = 0; below < height; ++below) XLFS_TRY(end_run(below));
    return {};
  }

  // Cuts the run into pages of about equal size, and adds those to the run above.
  Result<void> end_run(size_t height) {
    const Run run = std::exchange(run_at(height), {});
    if (run.items.empty()) return {};
    const uint64_t page_bytes = run.bytes / (run.bytes / kUsualPageBytes + 1);
    std::vector<StoredPage> pages;
    std::vector<Page::Item> items;
    uint64_t bytes = 0;
    for (auto item = run.items.begin(); item != run.items.end(); ++item) {
      items.push_back({item->first, item->second});
      bytes += item->first.size() + item->second.size();
      if (const auto next = item + 1; next != run.items.end()) {
        // With two items to a page, each height has fewer pages than the one below it.
        if (bytes <= page_bytes || items.size() < 2) continue;
        if (height > 0 && share_a_file(item->second, next->second)) continue;
      }
      pages.push_back(
          {item->first, Page::to_stored(Page::encode(static_cast<int>(height), items))});
      items.clear();
      bytes = 0;
    }
    return add_file(height + 1, pages);
  }

  // Puts the pages in a new file, and their refs in the run of that height.
  Result<void> add_file(size_t height, std::span<const StoredPage> pages) {
    PageFiles::NewFile file{update_.next_number++};
    for (const auto& [last_key, bytes] : pages) {
      Encoder ref;
      PageRef{file.number, update_.drives, file.bytes.size(), bytes.size(),
              XXH3_64bits(bytes.data(), bytes.size())}
          .encode(ref);
      run_at(height).add(last_key, ref.str());
      file.bytes += bytes;
    }
    update_.written.emplace(file.number, update_.drives);
    unwritten_bytes_ += file.bytes.size();
    unwritten_.push_back(std::move(file));
    if (unwritten_bytes_ >= kBytesPerWrite) XLFS_TRY(write_files());
    return end_run_if_long(height);
  }

  Result<void> write_files() {
    unwritten_bytes_ = 0;
    return files_.write(update_.drives, std::exchange(unwritten_, {}));
  }

  PageFiles& files_;
  const TreeChanges& changes_;
  // The first change that is in no run yet.
  Values::const_iterator next_;
  TreeUpdate& update_;
  // By height.
  std::vector<Run> runs_;
  std::vector<PageFiles::NewFile> unwritten_;
  uint64_t unwritten_bytes_ = 0;
};

}  // namespace

bool TreeChanges::is_cleared(std::string_view key) const {
  return std::ranges::any_of(cleared,
                             [key](const auto& prefix) { return key.starts_with(prefix); });
}

Result<std::optional<TreeItem>> seek_in_tree(PageFiles& files, const TreeTop& top,
                                             std::string_view key, PageFiles::Reach reach) {
  for (TreeTop next = top; next;) {
    auto page = XLFS_TRY(files.read(*next, reach));
    const auto found = std::ranges::lower_bound(page->items(), key, {}, &Page::Item::key);
    if (found == page->items().end()) break;
    if (page->height() == 0) return TreeItem{page, *found};
    next = Page::child_of(*found);
  }
  return std::nullopt;
}

Result<TreeTop> update_tree(PageFiles& files, const TreeTop& top, const TreeChanges& changes,
                            TreeUpdate& update) {
  return changes.empty() ? top : TreeUpdater(files, changes, update).run(top);
}

Result<PageFiles::Places> files_of_tree(PageFiles& files, const TreeTop& top) {
  PageFiles::Places places;
  if (!top) return places;
  places.emplace(top->file, top->drives);
  for (std::vector<PageRef> unread{*top}; !unread.empty();) {
    const auto page = XLFS_TRY(files.read(unread.back()));
    unread.pop_back();
    if (page->height() == 0) continue;
    for (const Page::Item& item : page->items()) {
      const PageRef child = Page::child_of(item);
      places.emplace(child.file, child.drives);
      if (page->height() > 1) unread.push_back(child);
    }
  }
  return places;
}

}  // namespace xlfs
