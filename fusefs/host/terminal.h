#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "engine/base/result.h"

// What commands show to people. Text goes through printable().
namespace xlfs {

void print_line(std::string_view text);
// Prints the document unchanged, since JSON has its own escapes.
void print_json(std::string_view document);
// Prints "xlfs: TEXT" on standard error.
void print_notice(std::string_view text);
// Prints the rows in columns that are as wide as their widest cell.
void print_table(const std::vector<std::vector<std::string>>& rows);
// Prints rows of a label and a text. On a terminal, a long text wraps within its column.
void print_fields(const std::vector<std::vector<std::string>>& rows);
// Clears a terminal. Elsewhere it prints a blank line.
void begin_screen();
// Gives false once the output cannot be written, as when its reader has gone.
bool flush_output();

// Fails unless a person can be asked, so call it before working out the question.
Result<void> check_can_ask(std::string_view command);
// Succeeds if the answer is yes.
Result<void> confirm(std::string_view question);

// One line on standard error that is redrawn in place, and wiped at the end. It shows nothing
// unless that is a terminal. For one thread at a time.
class ProgressLine {
 public:
  ProgressLine();
  // Shows what `describe` gives, called twice a second on another thread.
  explicit ProgressLine(std::function<std::string()> describe);
  ~ProgressLine();

  void show(std::string_view text);

 private:
  const bool is_terminal_;
  bool is_drawn_ = false;
  std::jthread ticker_;
};

}  // namespace xlfs
