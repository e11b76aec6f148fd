#pragma once

#include <condition_variable>
#include <list>
#include <mutex>

#include "engine/base/thread_pool.h"
#include "fusefs/tree/node.h"

namespace xlfs {

// Opens the next files of a directory for a program that reads them in the order of their names,
// as rsync and tar do. Opening a small file reads all of it.
class OpenAhead {
 public:
  // With a null store, nothing is opened ahead.
  explicit OpenAhead(StoreHistory* store) : store_(store) {}
  ~OpenAhead();

  // Call this before a file is opened for reading. Needs the tree's lock.
  void note_open(const Node& file);
  // Gives the version at `name` if it was opened ahead, and otherwise null. May wait, so hold no
  // lock.
  std::shared_ptr<const OpenVersion> take(const StoredName& name);

 private:
  struct Slot {
    std::string path;
    VersionId id;
    bool is_begun = false;
    std::optional<SteadyTime> done_at;
    std::shared_ptr<const OpenVersion> version;
  };

  void request(const std::vector<const StoredName*>& names);
  void open_next();
  void drop_unused();

  StoreHistory* const store_;

  // How many files were opened in order, and the file that would be next, which is kTopNode after
  // the last of a directory. Both are guarded by the tree's lock.
  size_t streak_ = 0;
  NodeId expected_{};

  std::mutex mutex_;
  std::condition_variable opened_;
  std::condition_variable stopped_;
  // Oldest first.
  std::list<std::shared_ptr<Slot>> slots_;
  bool is_watching_ = false;
  // Four threads open files, and one drops those that nobody takes.
  ThreadPool pool_{5};
};

}  // namespace xlfs
