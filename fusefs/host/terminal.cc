#include "fusefs/host/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "engine/base/sleep.h"

namespace xlfs {
namespace {

constexpr std::string_view kWipeLine = "\r\033[K";
constexpr std::string_view kWipeScreen = "\033[H\033[2J";
constexpr auto kTick = 500ms;

// Gives nothing unless the stream is a terminal that knows its size.
std::optional<size_t> columns_of(int stream) {
  winsize size{};
  if (ioctl(stream, TIOCGWINSZ, &size) != 0 || size.ws_col <= 1) return std::nullopt;
  return size.ws_col;
}

// Shortens a line, since one that wraps cannot be redrawn. No character takes more columns than
// bytes.
std::string fit_to_terminal(std::string text) {
  const size_t columns = columns_of(STDERR_FILENO).value_or(80);
  if (text.size() >= columns) text.resize(columns - 1);
  while (!is_utf8(text)) text.pop_back();
  return text;
}

}  // namespace

void print_line(std::string_view text) {
  std::cout << printable(text) << '\n';
}

void print_json(std::string_view document) {
  std::cout << document << '\n';
}

void print_notice(std::string_view text) {
  std::cerr << concat("xlfs: ", printable(text), '\n');
}

void print_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column + 1 < row.size(); ++column) {
      widths[column] = std::max(widths[column], printable(row[column]).size());
    }
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t column = 0, end = 0; column < row.size(); end += widths[column++] + 2) {
      line.resize(end, ' ');
      line += printable(row[column]);
    }
    std::cout << line.erase(line.find_last_not_of(' ') + 1) << '\n';
  }
}

void print_fields(const std::vector<std::vector<std::string>>& rows) {
  size_t indent = 0;
  for (const auto& row : rows) indent = std::max(indent, row.front().size() + 2);
  const size_t room = std::max(columns_of(STDOUT_FILENO).value_or(SIZE_MAX), 2 * indent) - indent;
  std::vector<std::vector<std::string>> wrapped;
  for (const auto& row : rows) {
    wrapped.push_back({row.front(), ""});
    for (const std::string_view word : split(row.back(), ' ')) {
      if (!wrapped.back()[1].empty() && wrapped.back()[1].size() + 1 + word.size() > room) {
        wrapped.push_back({"", ""});
      }
      std::string& line = wrapped.back()[1];
      line += concat(line.empty() ? "" : " ", word);
    }
  }
  print_table(wrapped);
}

void begin_screen() {
  std::cout << (isatty(STDOUT_FILENO) != 0 ? kWipeScreen : "\n");
}

bool flush_output() {
  return static_cast<bool>(std::cout.flush());
}

Result<void> check_can_ask(std::string_view command) {
  if (isatty(STDIN_FILENO) != 0) return {};
  return Error(ErrorCode::kNotPermitted, command,
               " asks first, but there is no terminal; add --yes to go ahead");
}

Result<void> confirm(std::string_view question) {
  std::cerr << printable(question) << " [y/N] ";
  std::string answer;
  std::getline(std::cin, answer);
  answer = to_lower(trim(answer));
  if (answer == "y" || answer == "yes") return {};
  return Error(ErrorCode::kNotPermitted, "cancelled; nothing was changed");
}

ProgressLine::ProgressLine() : is_terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressLine::ProgressLine(std::function<std::string()> describe) : ProgressLine() {
  if (!is_terminal_) return;
  ticker_ = std::jthread([this, describe = std::move(describe)](const std::stop_token& stop) {
    while (sleep_unless_stopped(stop, kTick)) show(describe());
  });
}

ProgressLine::~ProgressLine() {
  ticker_ = {};
  if (is_drawn_) std::cerr << kWipeLine;
}

void ProgressLine::show(std::string_view text) {
  if (!is_terminal_) return;
  std::cerr << concat(kWipeLine, fit_to_terminal(printable(text)));
  is_drawn_ = true;
}

}  // namespace xlfs
