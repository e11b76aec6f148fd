#include "fusefs/cli/manner.h"

#include "fusefs/host/terminal.h"

namespace xlfs {

Result<void> ask(Manner manner, std::string_view command, std::string_view question) {
  if (manner.yes) return {};
  XLFS_TRY(check_can_ask(command));
  return confirm(question);
}

Result<void> ask_on_terminal(Manner manner, std::string_view question) {
  return manner.yes || !check_can_ask("") ? Result<void>() : confirm(question);
}

bool print_as_json(Manner manner, const Json& document) {
  if (manner.json) print_json(to_text(document, 2));
  return manner.json;
}

}  // namespace xlfs
