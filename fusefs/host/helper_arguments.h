#pragma once

#include <string>
#include <vector>

#include "engine/base/result.h"

// mount(8) and umount(8) run the program under other names, with arguments of their own.
namespace xlfs {

enum class ProgramRole { kCommands, kMountHelper, kUmountHelper };
ProgramRole role_of_program(std::string_view path);

struct MountHelperCall {
  std::string source;
  std::string mountpoint;
  std::vector<std::string> options;
  // `mount --fake`: nothing is to be mounted.
  bool is_fake = false;
};

// "SOURCE DIRECTORY [-sfnv] [-N NAMESPACE] [-o OPTIONS] [-t TYPE]"
Result<MountHelperCall> parse_mount_helper(const std::vector<std::string>& words);

// Turns "DIRECTORY [-flnrv] [-N NAMESPACE] [-t TYPE]" into the words of `xlfs umount`.
Result<std::vector<std::string>> translate_umount_helper(const std::vector<std::string>& words);

}  // namespace xlfs
