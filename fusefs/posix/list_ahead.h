#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "engine/base/thread_pool.h"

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
  // Takes the subdirectories of a directory that has been listed to its end, in the listing's
  // order.
  void note_subdirectories(std::vector<std::string> directories);

  // The most subdirectories that are remembered, both for one directory and in all.
  static constexpr size_t kMaxUpcoming = 1024;

 private:
  static constexpr size_t kListingThreads = 2;

  struct Upcoming {
    std::string directory;
    bool is_begun = false;
  };

  // The caller of these two must hold mutex_. next_due() gives null if no directory is due.
  Upcoming* next_due();
  void start_lister_if_due();
  void list_while_due();

  const Lister list_;
  std::mutex mutex_;

  std::deque<Upcoming> upcoming_;
  // Grows while directories are listed in the predicted order, and says how many to list ahead.
  size_t streak_ = 0;
  size_t listers_ = 0;
  ThreadPool pool_{kListingThreads};
};

}  // namespace xlfs
