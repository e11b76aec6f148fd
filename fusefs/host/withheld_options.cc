#include "fusefs/host/withheld_options.h"

#include <libmount/libmount.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "fusefs/config/paths.h"
#include "fusefs/kernel/calling_process.h"

namespace xlfs {
namespace {

// The values of a flag that is written as -x VALUE, -axVALUE, --name VALUE or --name=VALUE.
std::vector<std::string> values_of_flag(const std::vector<std::string_view>& words, char letter,
                                        std::string_view name) {
  std::vector<std::string> values;
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string_view word = words[i];
    // The short flags listed here take no value, and so may come before `letter` in the same word.
    const size_t at =
        word.starts_with('-') ? word.find_first_not_of("acfFilnrsvw", 1) : std::string_view::npos;
    const bool is_short = at != std::string_view::npos && word[at] == letter;
    if (word.starts_with(concat(name, '='))) {
      values.emplace_back(word.substr(name.size() + 1));
    } else if (is_short && at + 1 < word.size()) {
      values.emplace_back(word.substr(at + 1));
    } else if ((is_short || word == name) && i + 1 < words.size()) {
      values.emplace_back(words[++i]);
    }
  }
  return values;
}

// `file` is null for /etc/fstab.
std::string options_in_fstab(const char* file, const MountHelperCall& call) {
  const std::unique_ptr<libmnt_table, void (*)(libmnt_table*)> table(mnt_new_table(),
                                                                     mnt_unref_table);
  const std::unique_ptr<libmnt_cache, void (*)(libmnt_cache*)> cache(mnt_new_cache(),
                                                                     mnt_unref_cache);
  if (mnt_table_set_cache(table.get(), cache.get()) != 0 ||
      mnt_table_parse_fstab(table.get(), file) != 0)
    return {};
  libmnt_fs* const line = mnt_table_find_pair(table.get(), call.source.c_str(),
                                              call.mountpoint.c_str(), MNT_ITER_FORWARD);
  const char* const options = line == nullptr ? nullptr : mnt_fs_get_options(line);
  return options == nullptr ? "" : options;
}

}  // namespace

std::string options_withheld_by_mount(const MountHelperCall& call) {
  const std::string command = read_process_file(concat(getppid()), "cmdline");
  const std::vector<std::string_view> words = split(command, '\0');
  if (command.empty() || last_segment_of(words.front()) != "mount") return {};

  std::vector<std::string> lists = values_of_flag(words, 'o', "--options");
  const auto is_named = [&words](const std::string& path) {
    const Result<std::string> wanted = resolve_path(path);
    return std::any_of(words.begin() + 1, words.end(), [&](std::string_view word) {
      const Result<std::string> found = resolve_path(std::string(word));
      return wanted && found && *wanted == *found;
    });
  };
  // mount(8) does not read fstab if it was given both the source and the mountpoint.
  if (!is_named(call.source) || !is_named(call.mountpoint)) {
    const std::vector<std::string> files = values_of_flag(words, 'T', "--fstab");
    lists.push_back(options_in_fstab(files.empty() ? nullptr : files.back().c_str(), call));
  }
  std::string withheld;
  for (const std::string& list : lists) {
    for (const std::string_view option : split(list, ',')) {
      if (option == "suid" || option == "dev") withheld += concat(option, ',');
    }
  }
  return withheld;
}

}  // namespace xlfs
