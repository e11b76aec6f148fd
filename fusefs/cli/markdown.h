#pragma once

#include <string>
#include <string_view>
#include <vector>

// Writes Markdown to standard output, a block at a time.
namespace xlfs::markdown {

// Escapes text that xlfs did not write, so that Markdown shows it as it is.
std::string literal(std::string_view text);

// A heading or a paragraph.
void print_block(std::string_view text);
// The first row is the header.
void print_rows(const std::vector<std::vector<std::string>>& rows);
void print_steps(const std::vector<std::string>& steps);

}  // namespace xlfs::markdown
