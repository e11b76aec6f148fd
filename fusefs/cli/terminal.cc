#include "fusefs/cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <iostream>
#include <mutex>

#include "engine/base/text.h"

namespace xlfs {
namespace {

constexpr std::string_view kWipeLine = "\r\033[K";
constexpr auto kTick = std::chrono::milliseconds(500);

// A line that wraps cannot be redrawn. No character is wider than its bytes are many.
std::string fit_to_terminal(std::string text) {
  winsize size{};
  const size_t columns =
      ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col : 80;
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

Result<void> check_can_ask(std::string_view command) {
  if (isatty(STDIN_FILENO) != 0) return {};
  return Error{ErrorCode::kNotPermitted,
               concat(command, " asks first, but there is no terminal; add --yes to go ahead")};
}

Result<void> confirm(std::string_view question) {
  std::cerr << printable(question) << " [y/N] ";
  std::string answer;
  std::getline(std::cin, answer);
  answer = to_lower(trim(answer));
  if (answer == "y" || answer == "yes") return {};
  return Error{ErrorCode::kNotPermitted, "cancelled; nothing was changed"};
}

ProgressLine::ProgressLine() : is_terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressLine::ProgressLine(std::function<std::string()> describe) : ProgressLine() {
  if (!is_terminal_) return;
  ticker_ = std::jthread([this, describe = std::move(describe)](const std::stop_token& stop) {
    std::mutex mutex;
    std::condition_variable_any stopped;
    std::unique_lock lock(mutex);
    while (!stopped.wait_for(lock, stop, kTick, [&stop] { return stop.stop_requested(); })) {
      show(describe());
    }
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
