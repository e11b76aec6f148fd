#pragma once

#include <condition_variable>

#include "fusefs/admin/admin_call.h"

namespace xlfs {

// The daemon's side of `xlfs drill`. Thread-safe.
//
// The daemon mounts a throw-away copy (history/scratch_store.h) in a directory that only its own
// user can enter, and tells the command where. The command runs the operator's program, and then
// calls end(). The daemon records the outcome, which is a failure if the command goes away instead.
class Drills {
 public:
  AdminReply run(const SiteParts& parts, const http::Request& request, std::string_view body);
  AdminReply end(const SiteParts& parts, const http::Request& request, std::string_view body);

 private:
  // Gives the program's exit status, or nothing if the drill was interrupted.
  std::optional<int> await_end(const Uuid& id, const HistoryView& view, ProgressStream& stream,
                               const Json& announcement);

  std::mutex mutex_;
  std::condition_variable ended_;
  // The drills that are under way, each with its exit status once that is known.
  std::map<Uuid, std::optional<int>> running_;
};

}  // namespace xlfs
