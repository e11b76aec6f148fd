#pragma once

#include "fusefs/cli/commands.h"

// `xlfs status` and `xlfs report`.
namespace xlfs {

struct StatusRequest {
  bool json = false;
  // Shows it again and again, until the output is closed.
  std::optional<std::chrono::milliseconds> watch_every;
};

Result<void> show_status(const Target& target, const StatusRequest& request);
// Prints one line, and gives the exit status of a Nagios plugin.
int check_status(const Target& target, std::optional<std::chrono::milliseconds> max_rpo);

Result<void> run_report(const Target& target, std::optional<std::chrono::milliseconds> target_rpo,
                        Manner manner);

}  // namespace xlfs
