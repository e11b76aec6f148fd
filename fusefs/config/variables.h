#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/base/result.h"

namespace xlfs {

// Named values: the process's environment, or what a file such as /etc/default/minio assigns.
class Variables {
 public:
  static Variables of_process();
  // Reads NAME=VALUE lines as a shell would, with quotes, comments, `export` and $NAME.
  static Result<Variables> of_file(const std::string& path);
  static Result<Variables> parse(std::string_view text, const std::string& origin);

  // Gives "" for a variable that is not set. Fails if only running a shell would give its value.
  Result<std::string> get(std::string_view name) const;
  std::vector<std::string> names() const;
  // The name, with the file that sets it, for an error.
  std::string describe(std::string_view name) const;

 private:
  class Parser;

  // Empty for the environment.
  std::string origin_;
  std::map<std::string, Result<std::string>, std::less<>> values_;
};

}  // namespace xlfs
