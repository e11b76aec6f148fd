#include "fusefs/config/variables.h"

#include <unistd.h>

#include <algorithm>

#include "fusefs/config/config_file.h"

namespace xlfs {

// No error quotes a value, since any may be a secret.
class Variables::Parser {
 public:
  Parser(std::string_view text, Variables& found) : text_(text), found_(found) {}

  Result<void> run() {
    for (skip(" \t\r\n;"); at_ < text_.size(); skip(" \t\r\n;")) {
      if (text_[at_] == '#') {
        at_ = std::min(text_.find('\n', at_), text_.size());
        continue;
      }
      const std::string name(take_name());
      skip(" \t");
      if (name == "export" && !text_.substr(at_).starts_with('=')) continue;
      // `export NAME` passes on what was assigned before.
      if (found_.values_.contains(name) && is_at_end_of_line()) continue;
      if (name.empty() || !take('=')) return failure("expected NAME=VALUE");
      XLFS_TRY(read_value(name));
    }
    return {};
  }

 private:
  static constexpr size_t kMaxValueBytes = size_t{1} << 16;

  Error failure(std::string_view why) const {
    const auto line = 1 + std::count(text_.begin(), text_.begin() + at_, '\n');
    return invalid(found_.origin_, ':', line, ": ", why);
  }

  void skip(std::string_view characters) {
    at_ = std::min(text_.find_first_not_of(characters, at_), text_.size());
  }

  bool take(char wanted) {
    const bool is_next = at_ < text_.size() && text_[at_] == wanted;
    at_ += is_next ? 1 : 0;
    return is_next;
  }

  bool is_at_end_of_line() const {
    return at_ == text_.size() || text_[at_] == '\n' || text_[at_] == '\r';
  }

  std::string_view take_name() {
    const size_t start = at_;
    while (at_ < text_.size() &&
           (std::isalnum(static_cast<unsigned char>(text_[at_])) != 0 || text_[at_] == '_'))
      ++at_;
    return text_.substr(start, at_ - start);
  }

  // Makes the value fail when it is read, rather than now, since the file may have variables that
  // only another program uses.
  void spoil(std::string_view why) {
    if (!flaw_)
      flaw_ = failure(concat(why, "; put the value in single quotes if it is meant as it stands"));
  }

  // Expands what follows a dollar sign.
  void expand() {
    const bool is_braced = take('{');
    const std::string_view name = take_name();
    if (!is_braced && name.empty()) {
      const bool is_special =
          at_ < text_.size() &&
          std::string_view("($?!#@*-'").find(text_[at_]) != std::string_view::npos;
      if (is_special) return spoil("only a shell can tell what this $ stands for");
      value_ += '$';
    } else if (is_braced && !take('}')) {
      spoil("only a shell can tell what this ${ stands for");
    } else if (const auto known = found_.values_.find(name);
               known == found_.values_.end() || !known->second) {
      spoil("a $ names a variable that this file has not set");
    } else if (value_.size() + known->second->size() > kMaxValueBytes) {
      spoil("the value is too long");
    } else {
      value_ += *known->second;
    }
  }

  // Takes one expansion, escape or plain character, either outside quotes or within double quotes.
  void take_piece(bool is_quoted) {
    const char next = text_[at_++];
    if (next == '$') return expand();
    if (next == '`') spoil("only a shell can run the command in backquotes");
    if (next != '\\' || at_ == text_.size()) {
      value_ += next;
      return;
    }
    take('\r');
    if (take('\n') || at_ == text_.size()) return;
    if (is_quoted && std::string_view("$`\"\\").find(text_[at_]) == std::string_view::npos)
      value_ += next;
    value_ += text_[at_++];
  }

  Result<void> read_value(const std::string& name) {
    value_.clear();
    flaw_.reset();
    // No shell allows blanks after the '=', but people write them and systemd allows them.
    const bool starts_with_blank = take(' ') || take('\t');
    skip(" \t");
    if (starts_with_blank && take('#')) at_ = std::min(text_.find('\n', at_), text_.size());
    while (!is_at_end_of_line() && text_[at_] != ';') {
      if (take('\'')) {
        const size_t end = text_.find('\'', at_);
        if (end == std::string_view::npos) return failure("a quote is not closed");
        value_ += text_.substr(at_, end - at_);
        at_ = end + 1;
      } else if (take('"')) {
        while (at_ < text_.size() && text_[at_] != '"') take_piece(true);
        if (!take('"')) return failure("a quote is not closed");
      } else if (text_[at_] != ' ' && text_[at_] != '\t') {
        take_piece(false);
      } else if (ends_value()) {
        break;
      }
    }
    found_.values_.insert_or_assign(name, flaw_ ? Result<std::string>(*flaw_) : value_);
    return {};
  }

  // Whether the blanks here end the value. They do before the end of the line, a comment or another
  // assignment. Otherwise they become part of the value, as they do for systemd.
  bool ends_value() {
    const size_t start = at_;
    skip(" \t");
    const size_t next = at_;
    const bool ends =
        is_at_end_of_line() || take('#') || take(';') || (!take_name().empty() && take('='));
    at_ = next;
    if (!ends) value_ += text_.substr(start, next - start);
    return ends;
  }

  const std::string_view text_;
  Variables& found_;
  size_t at_ = 0;
  std::string value_;
  std::optional<Error> flaw_;
};

Variables Variables::of_process() {
  Variables found;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals != std::string_view::npos)
      found.values_.emplace(text.substr(0, equals), std::string(text.substr(equals + 1)));
  }
  return found;
}

Result<Variables> Variables::of_file(const std::string& path) {
  return parse(XLFS_TRY(read_text_file(path)), path);
}

Result<Variables> Variables::parse(std::string_view text, const std::string& origin) {
  Variables found;
  found.origin_ = origin;
  XLFS_TRY(Parser(text, found).run());
  return found;
}

Result<std::string> Variables::get(std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? std::string() : found->second;
}

std::vector<std::string> Variables::names() const {
  std::vector<std::string> all;
  all.reserve(values_.size());
  for (const auto& [name, value] : values_) all.push_back(name);
  return all;
}

std::string Variables::describe(std::string_view name) const {
  return concat(name, origin_.empty() ? "" : " in ", origin_);
}

}  // namespace xlfs
