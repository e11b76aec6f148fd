#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

namespace xlfs {

// A command's grammar, as far as a shell's completion needs it.
struct CommandShape {
  // The words that a value may be. Empty if it may be anything, such as a path.
  using Choices = std::vector<std::string>;

  std::string name;
  std::vector<CommandShape> subcommands;
  std::vector<std::string> plain_flags;
  std::map<std::string, Choices> flags_with_value;
  std::vector<Choices> operands;
};

// The completions of the last of `words`, which follow the program's name. A value may be a list
// with commas. If there is no completion, the shell offers file names.
std::vector<std::string> complete(const CommandShape& program, std::span<const std::string> words);

}  // namespace xlfs
