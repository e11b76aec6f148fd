#pragma once

#include <string>

namespace xlfs {

struct Credentials {
  std::string access_key;
  std::string secret_key;
};

}  // namespace xlfs
