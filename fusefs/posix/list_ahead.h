#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace xlfs {

// Lists the next directories for a program that walks a tree depth first, as find and rsync do.
// The answers are thrown away: what counts is that the store then has them at hand.
// Directories are given as store paths. Thread-safe.
class ListAhead {
 public:
  using Lister = std::function<void(const std::string& directory)>;

  explicit ListAhead(Lister list) : list_(std::move(list)) {}
  ~ListAhead();

  void note_begun(const std::string& directory);
  // Those of a directory that has been listed to its end, in the order that it gave them.
  void note_subdirectories(std::vector<std::string> directories);

  // Of one directory, and of all together.
  static constexpr size_t kMaxUpcoming = 1024;

 private:
  struct Upcoming {
    std::string directory;
    bool is_begun = false;
  };

  // These need mutex_. Null if none is due.
  Upcoming* next_due();
  void call_for_work();
  void work();

  const Lister list_;
  std::mutex mutex_;
  std::condition_variable due_;
  std::deque<Upcoming> upcoming_;
  // How many directories were listed in the order foretold.
  size_t streak_ = 0;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace xlfs
