#include "fusefs/cli/markdown.h"

#include "fusefs/host/terminal.h"

namespace xlfs::markdown {

std::string literal(std::string_view text) {
  constexpr std::string_view kSpecial = "\\`*_[]<>|&#~$";
  std::string escaped;
  for (const char c : printable(text)) {
    if (kSpecial.find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

void print_block(std::string_view text) {
  print_line(text);
  print_line("");
}

void print_rows(const std::vector<std::vector<std::string>>& rows) {
  for (const auto& row : rows) {
    std::string line = "|";
    std::string rule = "|";
    for (const std::string& cell : row) {
      line += concat(' ', cell, " |");
      rule += "---|";
    }
    print_line(line);
    if (&row == rows.data()) print_line(rule);
  }
  print_line("");
}

void print_steps(const std::vector<std::string>& steps) {
  for (size_t i = 0; i < steps.size(); ++i) print_line(concat(i + 1, ". ", steps[i]));
  print_line("");
}

}  // namespace xlfs::markdown
