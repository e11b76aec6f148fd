#include "tests/support/fusefs/reference_tree.h"

#include <array>

#include "engine/base/text.h"

namespace xlfs {
namespace {

bool is_below(const std::string& path, const std::string& directory) {
  return path.starts_with(directory + '/');
}

}  // namespace

std::string Step::str() const {
  constexpr std::array kNames = {"create", "mkdir",  "write",  "truncate", "chmod",
                                 "link",   "remove", "rename", "exchange"};
  return printable(concat(kNames.at(static_cast<size_t>(kind)), ' ', path, ' ', other, ' ', number,
                          '+', bytes.size()));
}

std::string image_of_file(unsigned mode, size_t links, std::string_view bytes) {
  return concat("file mode ", mode, " links ", links, " size ", bytes.size(), " hash ",
                std::hash<std::string_view>()(bytes));
}

std::string image_of_directory(unsigned mode) {
  return concat("directory mode ", mode);
}

std::string first_difference(const TreeImage& expected, const TreeImage& actual) {
  const auto [a, b] = std::mismatch(expected.begin(), expected.end(), actual.begin(), actual.end());
  if (a == expected.end() && b == actual.end()) return "";
  return printable(concat("expected ",
                          a == expected.end() ? "nothing" : a->first + ": " + a->second, ", found ",
                          b == actual.end() ? "nothing" : b->first + ": " + b->second));
}

ReferenceTree::Inode* ReferenceTree::find(const std::string& path) const {
  const auto found = entries_.find(path);
  return found == entries_.end() ? nullptr : found->second.get();
}

bool ReferenceTree::has_parent(const std::string& path) const {
  const size_t slash = path.rfind('/');
  if (slash == std::string::npos) return true;
  const Inode* parent = find(path.substr(0, slash));
  return parent != nullptr && parent->is_directory;
}

bool ReferenceTree::has_children(const std::string& path) const {
  const auto next = entries_.lower_bound(path + '/');
  return next != entries_.end() && is_below(next->first, path);
}

ReferenceTree::Entries ReferenceTree::take_subtree(const std::string& path) {
  Entries subtree;
  std::erase_if(entries_, [&](const auto& entry) {
    if (entry.first != path && !is_below(entry.first, path)) return false;
    subtree.emplace(entry.first.substr(path.size()), entry.second);
    return true;
  });
  return subtree;
}

void ReferenceTree::put_subtree(const std::string& path, const Entries& subtree) {
  for (const auto& [suffix, inode] : subtree) entries_.emplace(path + suffix, inode);
}

bool ReferenceTree::rename(const Step& step) {
  const Inode* moved = find(step.path);
  const Inode* replaced = find(step.other);
  const bool exchanges = step.kind == Step::Kind::kExchange;
  if (moved == nullptr || !has_parent(step.other) || (exchanges && replaced == nullptr))
    return false;
  if (moved == replaced) return true;
  if (is_below(step.other, step.path) || is_below(step.path, step.other)) return false;
  if (replaced != nullptr && !exchanges &&
      (moved->is_directory != replaced->is_directory || has_children(step.other))) {
    return false;
  }
  const Entries from = take_subtree(step.path);
  const Entries to = take_subtree(step.other);
  put_subtree(step.other, from);
  if (exchanges) put_subtree(step.path, to);
  return true;
}

bool ReferenceTree::apply(const Step& step) {
  Inode* const inode = find(step.path);
  const bool is_file = inode != nullptr && !inode->is_directory;
  switch (step.kind) {
    case Step::Kind::kCreate:
    case Step::Kind::kMkdir:
      if (inode != nullptr || !has_parent(step.path)) return false;
      entries_[step.path] = std::make_shared<Inode>(Inode{step.kind == Step::Kind::kMkdir, 0750});
      return true;
    case Step::Kind::kWrite:
      if (!is_file) return false;
      inode->bytes.resize(std::max(inode->bytes.size(), step.number + step.bytes.size()));
      inode->bytes.replace(step.number, step.bytes.size(), step.bytes);
      return true;
    case Step::Kind::kTruncate:
      if (is_file) inode->bytes.resize(step.number);
      return is_file;
    case Step::Kind::kChmod:
      if (inode != nullptr) inode->mode = static_cast<unsigned>(step.number);
      return inode != nullptr;
    case Step::Kind::kLink:
      return is_file && has_parent(step.other) &&
             entries_.emplace(step.other, entries_.at(step.path)).second;
    case Step::Kind::kRemove:
      return !has_children(step.path) && entries_.erase(step.path) > 0;
    case Step::Kind::kRename:
    case Step::Kind::kExchange:
      break;
  }
  return rename(step);
}

TreeImage ReferenceTree::image() const {
  TreeImage image;
  for (const auto& [path, inode] : entries_) {
    image[path] = inode->is_directory ? image_of_directory(inode->mode)
                                      : image_of_file(inode->mode, inode.use_count(), inode->bytes);
  }
  return image;
}

std::string ReferenceTree::random_path(std::mt19937_64& random) const {
  if (entries_.empty()) return "a";
  return std::next(entries_.begin(), static_cast<long>(random() % entries_.size()))->first;
}

Step ReferenceTree::random_step(std::mt19937_64& random) const {
  using Kind = Step::Kind;
  const auto new_path = [&] {
    static const std::array<std::string, 8> kNames = {"a", "b", "c",       "a",
                                                      "b", "c", "xl.meta", std::string(250, 'n')};
    std::string parent = random() % 4 == 0 ? "" : random_path(random);
    const Inode* inode = find(parent);
    if (inode == nullptr || !inode->is_directory) {
      parent.resize(parent.find('/') == std::string::npos ? 0 : parent.rfind('/'));
    }
    return concat(parent, parent.empty() ? "" : "/", kNames.at(random() % kNames.size()));
  };
  static constexpr std::array kKinds = {
      Kind::kCreate, Kind::kCreate,   Kind::kMkdir,  Kind::kMkdir,  Kind::kWrite,   Kind::kWrite,
      Kind::kWrite,  Kind::kTruncate, Kind::kChmod,  Kind::kLink,   Kind::kRemove,  Kind::kRemove,
      Kind::kRemove, Kind::kRename,   Kind::kRename, Kind::kRename, Kind::kExchange};
  Step step{.kind = kKinds.at(random() % kKinds.size())};
  const bool makes = step.kind == Kind::kCreate || step.kind == Kind::kMkdir;
  step.path = makes ? new_path() : random_path(random);
  step.other = step.kind == Kind::kExchange ? random_path(random) : new_path();
  step.number = step.kind == Kind::kChmod ? random() % 01000 : random() % 3000;
  if (step.kind == Kind::kWrite) {
    const size_t size = random() % 60 == 0 ? 1200000 : 1 + random() % 2000;
    step.bytes.assign(size, static_cast<char>('a' + random() % 26));
  }
  return step;
}

}  // namespace xlfs
