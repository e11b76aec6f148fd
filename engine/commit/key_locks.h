#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <string>
#include <unordered_set>

namespace xlfs {

// Excludes other writers from some object paths, or from all. A request gets all of its paths at
// once, and never overtakes an earlier one that wants any of them. Thread-safe.
class KeyLocks {
 private:
  struct Request {
    std::unordered_set<std::string> paths;
    bool everything = false;

    bool conflicts_with(const Request& other) const;
  };

 public:
  class Guard {
   public:
    Guard(KeyLocks& locks, Request request);
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard();

   private:
    KeyLocks& locks_;
    std::list<Request>::iterator request_;
  };

  Guard lock(std::unordered_set<std::string> paths) { return {*this, {std::move(paths)}}; }
  Guard lock_everything() { return {*this, {{}, true}}; }

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  // The requests that are granted or waiting, oldest first.
  std::list<Request> requests_;
};

}  // namespace xlfs
