#include "fusefs/cli/completion.h"

#include <algorithm>

namespace xlfs {
namespace {

// Everything that may follow `before`, given how the word at the cursor starts.
std::vector<std::string> candidates(const CommandShape& program,
                                    std::span<const std::string> before, bool starts_with_dash) {
  const CommandShape* command = &program;
  const CommandShape::Choices* awaited_value = nullptr;
  size_t operand_count = 0;
  for (const std::string& word : before) {
    const auto flag = command->flags_with_value.find(word);
    const auto subcommand = std::ranges::find_if(
        command->subcommands, [&word](const auto& it) { return it.name == word; });
    if (awaited_value != nullptr) {
      awaited_value = nullptr;
    } else if (flag != command->flags_with_value.end()) {
      awaited_value = &flag->second;
    } else if (subcommand != command->subcommands.end()) {
      command = &*subcommand;
    } else if (!word.starts_with('-')) {
      ++operand_count;
    }
  }

  if (awaited_value != nullptr) return *awaited_value;
  std::vector<std::string> words;
  if (starts_with_dash) {
    words = command->plain_flags;
    for (const auto& [flag, choices] : command->flags_with_value) words.push_back(flag);
    return words;
  }
  if (operand_count < command->operands.size()) words = command->operands[operand_count];
  if (operand_count == 0) {
    for (const CommandShape& subcommand : command->subcommands) words.push_back(subcommand.name);
  }
  return words;
}

}  // namespace

std::vector<std::string> complete(const CommandShape& program, std::span<const std::string> words) {
  if (words.empty()) return candidates(program, {}, false);
  const std::string& typed = words.back();
  const std::string earlier_items = typed.substr(0, typed.rfind(',') + 1);
  std::vector<std::string> matches;
  for (const std::string& candidate :
       candidates(program, words.first(words.size() - 1), typed.starts_with('-'))) {
    std::string whole = earlier_items + candidate;
    if (whole.starts_with(typed)) matches.push_back(std::move(whole));
  }
  std::ranges::sort(matches);
  return matches;
}

}  // namespace xlfs
