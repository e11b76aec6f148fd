#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "fusefs/tree/node.h"

namespace xlfs {

// Opens the next files of a directory for a program that reads them in the order of their names,
// as rsync and tar do. Opening a small file reads all of it.
class OpenAhead {
 public:
  explicit OpenAhead(ObjectStore& store) : store_(store) {}
  ~OpenAhead();

  // For a file that is about to be opened for reading. Needs the tree's lock.
  void note_open(const Node& file);
  // That version, if it was opened ahead. Otherwise null. May wait, so hold no lock.
  std::shared_ptr<const OpenVersion> take(const StoredName& name);

 private:
  struct Slot {
    std::string path;
    bool is_begun = false;
    bool is_done = false;
    std::shared_ptr<const OpenVersion> version;
  };

  void request(const std::vector<const std::string*>& paths);
  void work();

  ObjectStore& store_;

  // Guarded by the tree's lock: how many files were opened in order, and the one that would be
  // next. It is kTopNode after the last of a directory.
  size_t streak_ = 0;
  NodeId expected_{};

  std::mutex mutex_;
  std::condition_variable requested_;
  std::condition_variable opened_;
  // Oldest first.
  std::list<std::shared_ptr<Slot>> slots_;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace xlfs
