#include "fusefs/host/helper_arguments.h"

#include <getopt.h>

#include <map>

namespace xlfs {
namespace {

struct HelperWords {
  std::multimap<char, std::string> flags;
  std::vector<std::string> operands;
};

// `letters` is as for getopt(3).
Result<HelperWords> split_helper_words(std::vector<std::string> words, std::string_view letters,
                                       size_t operand_count, std::string_view usage) {
  words.insert(words.begin(), "xlfs");
  std::vector<char*> argv;
  argv.reserve(words.size());
  for (std::string& word : words) argv.push_back(word.data());
  // The dash makes operands come back in order, as the value of flag 1.
  const std::string specification = concat('-', letters, "N:t:");
  const int count = static_cast<int>(argv.size());

  HelperWords split;
  opterr = 0;
  optind = 0;
  for (int flag = 0; (flag = getopt(count, argv.data(), specification.c_str())) != -1;) {
    if (flag == '?') return invalid("usage: ", usage);
    if (flag == 'N') return invalid("--namespace is not supported; run this with nsenter instead");
    if (flag == 1) {
      split.operands.emplace_back(optarg);
    } else {
      split.flags.emplace(flag, optarg == nullptr ? "" : optarg);
    }
  }
  split.operands.insert(split.operands.end(), argv.begin() + optind, argv.end());
  if (split.operands.size() != operand_count) return invalid("usage: ", usage);
  return split;
}

}  // namespace

ProgramRole role_of_program(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  if (name.starts_with("mount.")) return ProgramRole::kMountHelper;
  return name.starts_with("umount.") ? ProgramRole::kUmountHelper : ProgramRole::kCommands;
}

Result<MountHelperCall> parse_mount_helper(const std::vector<std::string>& words) {
  const HelperWords split = XLFS_TRY(
      split_helper_words(words, "fno:sv", 2, "mount -t xlfs SOURCE MOUNTPOINT [-o OPTION,...]"));
  MountHelperCall call{split.operands[0], split.operands[1], {}, split.flags.contains('f')};
  for (const auto& [flag, value] : split.flags) {
    if (flag == 'o') call.options.push_back(value);
  }
  return call;
}

Result<std::vector<std::string>> translate_umount_helper(const std::vector<std::string>& words) {
  const HelperWords split =
      XLFS_TRY(split_helper_words(words, "cflnrv", 1, "umount [-l] [-f] MOUNTPOINT"));
  // Only these two flags change how the mount is unmounted, so the others are dropped.
  std::vector<std::string> translated = {"umount"};
  if (split.flags.contains('f')) translated.emplace_back("--force");
  if (split.flags.contains('l')) translated.emplace_back("--lazy");
  translated.insert(translated.end(), {"--", split.operands[0]});
  return translated;
}

}  // namespace xlfs
