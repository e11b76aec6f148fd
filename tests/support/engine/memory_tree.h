#pragma once

#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

namespace xlfs {

// Files and directories in memory that know what of them is durable. Not thread-safe.
//
// It promises no more than POSIX file systems do. Unflushed writes survive a power cut in any
// combination, and torn. Unflushed directory changes survive in any combination too, except that
// those which touch the same directory or file keep their order.
class MemoryTree {
 public:
  struct Node;
  using NodePtr = std::shared_ptr<Node>;

  struct Node {
    struct Write {
      uint64_t offset = 0;
      // Absent for a truncation to `offset`.
      std::optional<std::string> bytes;
    };

    bool is_directory = false;
    uint64_t inode = 0;
    // How many names it has.
    uint64_t names = 0;
    std::map<std::string, NodePtr, std::less<>> entries;
    std::map<std::string, NodePtr, std::less<>> durable_entries;
    std::string bytes;
    std::string durable_bytes;
    std::vector<Write> unflushed;
  };

  // Gives `name` to `node`, or takes it away if that is null.
  struct Edit {
    NodePtr directory;
    std::string name;
    NodePtr node;
  };

  MemoryTree();
  // The copy is durable as a whole.
  MemoryTree(const MemoryTree& other);
  MemoryTree& operator=(MemoryTree&&) = default;

  const NodePtr& root() const { return root_; }
  uint64_t used_bytes() const { return used_bytes_; }
  uint64_t used_inodes() const { return used_inodes_; }

  NodePtr make_node(bool is_directory);
  // The edits, which are about `subject`, survive a power cut together or not at all.
  void change(std::vector<Edit> edits, NodePtr subject);
  void write(const NodePtr& file, Node::Write write);

  void flush(const NodePtr& node);
  void flush_all();
  void cut_power(std::mt19937_64& random);

 private:
  struct Change {
    std::vector<Edit> edits;
    NodePtr subject;
  };

  NodePtr copy_of(const NodePtr& node, std::map<const Node*, NodePtr>& copies);
  void restart_from_durable(const NodePtr& directory);

  uint64_t last_inode_ = 0;
  uint64_t used_bytes_ = 0;
  uint64_t used_inodes_ = 0;
  NodePtr root_;
  std::vector<Change> unflushed_changes_;
  std::map<uint64_t, NodePtr> unflushed_files_;
};

}  // namespace xlfs
