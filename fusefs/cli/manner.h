#pragma once

#include "engine/base/result.h"
#include "fusefs/admin/json.h"

namespace xlfs {

// The flags --json and --yes, which several commands share.
struct Manner {
  bool json = false;
  bool yes = false;
};

// Has a person confirm `question`, unless --yes was given. `command` is named if nobody can be
// asked.
Result<void> ask(Manner manner, std::string_view command, std::string_view question);
// As ask(), but goes ahead where nobody can be asked, as under cron.
Result<void> ask_on_terminal(Manner manner, std::string_view question);
// Prints `document` if --json was given, and says whether it did.
bool print_as_json(Manner manner, const Json& document);

}  // namespace xlfs
