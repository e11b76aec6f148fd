#pragma once

#include <map>
#include <memory>
#include <random>
#include <string>

namespace xlfs {

// One atomic call that a program makes. Paths are below the bucket.
struct Step {
  enum class Kind {
    kCreate,
    kMkdir,
    kWrite,
    kTruncate,
    kChmod,
    kLink,
    kRemove,
    kRename,
    kExchange,
  };

  Kind kind;
  std::string path;
  std::string other;
  // The offset, size or mode.
  uint64_t number = 0;
  std::string bytes;

  std::string str() const;
};

// By path: the mode, and for a file its link count, size and a hash of its bytes.
using TreeImage = std::map<std::string, std::string>;
std::string image_of_file(unsigned mode, size_t links, std::string_view bytes);
std::string image_of_directory(unsigned mode);
// Empty if they are the same.
std::string first_difference(const TreeImage& expected, const TreeImage& actual);

// What POSIX says that the steps do.
class ReferenceTree {
 public:
  ReferenceTree() = default;
  ReferenceTree(const ReferenceTree&) = delete;
  ReferenceTree& operator=(const ReferenceTree&) = delete;

  // False if the step must be refused.
  bool apply(const Step& step);
  TreeImage image() const;
  // Few names, so that steps collide. It is not always valid.
  Step random_step(std::mt19937_64& random) const;
  std::string random_path(std::mt19937_64& random) const;

 private:
  struct Inode {
    bool is_directory = false;
    unsigned mode = 0;
    std::string bytes;
  };
  using Entries = std::map<std::string, std::shared_ptr<Inode>>;

  Inode* find(const std::string& path) const;
  bool has_parent(const std::string& path) const;
  bool has_children(const std::string& path) const;
  Entries take_subtree(const std::string& path);
  void put_subtree(const std::string& path, const Entries& subtree);
  bool rename(const Step& step);

  Entries entries_;
};

}  // namespace xlfs
