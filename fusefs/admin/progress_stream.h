#pragma once

#include <atomic>
#include <functional>

#include "engine/base/clock.h"
#include "fusefs/admin/json.h"
#include "peersync/http/message.h"

namespace xlfs {

// Sends the lines of a long call: {"progress":...} now and then, {"item":...} for each entry of a
// list, and {"result":...} or {"error":...} at the end.
class ProgressStream {
 public:
  using Work = std::function<Result<Json>(ProgressStream&)>;

  static http::Response reply(const http::Request& request, Work work);

  void progress(const std::function<Json()>& describe);
  // Sends one entry of a list. Gives false once nobody is listening.
  bool item(const Json& entry);
  bool abandoned() const { return broken_ || request_.abandoned(); }
  // Fails once nobody is listening.
  Result<void> go_on() const;

 private:
  ProgressStream(const http::Request& request, const http::Sink& sink)
      : request_(request), sink_(sink) {}

  void add(const char* kind, const Json& value);
  Result<void> flush();

  const http::Request& request_;
  const http::Sink& sink_;
  std::string unsent_;
  SteadyTime next_progress_;
  std::atomic<bool> broken_ = false;
};

}  // namespace xlfs
