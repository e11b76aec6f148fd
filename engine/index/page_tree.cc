#include "engine/index/page_tree.h"

#include <xxhash.h>

#include <algorithm>

#include "engine/api/object.h"

namespace xlfs {
namespace {

// Before compression. Larger pages make a walk quicker, and a lookup or a lone change slower.
constexpr uint64_t kUsualPageBytes = 32 * kKiB;
// These two bound the memory of an update.
constexpr uint64_t kMaxRunBytes = 16 * kUsualPageBytes;
constexpr size_t kPagesPerWrite = 128;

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
    XLFS_TRY(write_pages());
    return result;
  }

 private:
  // The page holds the keys above `after`, up to and including `last`. The last page of each height
  // has no such limit.
  Result<void> rewrite(const PageRef& ref, std::string_view after,
                       std::optional<std::string_view> last) {
    const auto page = XLFS_TRY(files_.read(ref));
    update_.replaced.push_back(ref);
    if (page->height() == 0) return rewrite_leaf(*page, last);
    for (const Page::Item& item : page->items()) {
      const auto own_last = &item == &page->items().back() ? last : item.key;
      if (is_touched(after, own_last)) {
        XLFS_TRY(rewrite(Page::child_of(item), after, own_last));
      } else {
        for (int below = 0; below < page->height(); ++below) XLFS_TRY(end_run(below));
        XLFS_TRY(add(page->height(), item.key, item.value));
      }
      after = item.key;
    }
    return {};
  }

  Result<void> rewrite_leaf(const Page& leaf, std::optional<std::string_view> last) {
    const Values& values = changes_.values;
    for (const Page::Item& item : leaf.items()) {
      auto change = next_;
      while (change != values.end() && change->first < item.key) ++change;
      XLFS_TRY(add_changes_before(change));
      const bool is_changed = change != values.end() && change->first == item.key;
      if (!is_changed && !changes_.is_cleared(item.key)) XLFS_TRY(add(0, item.key, item.value));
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
      if (next_->second) XLFS_TRY(add(0, next_->first, *next_->second));
    }
    return {};
  }

  Result<void> add(size_t height, std::string_view key, std::string_view value) {
    if (runs_.size() <= height) runs_.resize(height + 1);
    runs_[height].add(key, value);
    const bool is_long = runs_[height].bytes >= kMaxRunBytes && runs_[height].items.size() > 1;
    return is_long ? end_run(height) : Result<void>();
  }

  // Cuts the run into pages of about equal size, and adds those to the run above.
  Result<void> end_run(size_t height) {
    if (height >= runs_.size()) return {};
    const Run run = std::exchange(runs_[height], {});
    const uint64_t page_bytes = run.bytes / (run.bytes / kUsualPageBytes + 1);
    std::vector<Page::Item> items;
    uint64_t bytes = 0;
    for (const auto& item : run.items) {
      items.push_back({item.first, item.second});
      bytes += item.first.size() + item.second.size();
      // With two items to a page, each height has fewer pages than the one below it.
      if ((bytes <= page_bytes || items.size() < 2) && &item != &run.items.back()) continue;
      XLFS_TRY(add_page(height, items));
      items.clear();
      bytes = 0;
    }
    return {};
  }

  Result<void> add_page(size_t height, std::span<const Page::Item> items) {
    std::string file = Page::to_file(Page::encode(static_cast<int>(height), items));
    const PageRef ref{update_.next_number++, XXH3_64bits(file.data(), file.size()), file.size(),
                      update_.drives};
    update_.written.push_back(ref);
    unwritten_.push_back({ref.number, std::move(file)});
    if (unwritten_.size() == kPagesPerWrite) XLFS_TRY(write_pages());
    Encoder value;
    ref.encode(value);
    return add(height + 1, items.back().key, value.str());
  }

  Result<void> write_pages() { return files_.write(update_.drives, std::exchange(unwritten_, {})); }

  PageFiles& files_;
  const TreeChanges& changes_;
  // The first change that is in no run yet.
  Values::const_iterator next_;
  TreeUpdate& update_;
  // By height.
  std::vector<Run> runs_;
  std::vector<PageFiles::NewFile> unwritten_;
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

Result<PageFiles::Places> pages_of_tree(PageFiles& files, const TreeTop& top) {
  PageFiles::Places places;
  if (!top) return places;
  places.emplace(top->number, top->drives);
  for (std::vector<PageRef> unread{*top}; !unread.empty();) {
    const auto page = XLFS_TRY(files.read(unread.back()));
    unread.pop_back();
    if (page->height() == 0) continue;
    for (const Page::Item& item : page->items()) {
      const PageRef child = Page::child_of(item);
      places.emplace(child.number, child.drives);
      if (page->height() > 1) unread.push_back(child);
    }
  }
  return places;
}

}  // namespace xlfs
