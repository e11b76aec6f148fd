#pragma once

#include "fusefs/cli/command_line.h"
#include "fusefs/cli/commands.h"

namespace xlfs {

// The operands and flags of any command, as they were typed.
struct Arguments {
  std::string source;
  std::string mountpoint;
  std::vector<std::string> options;
  bool foreground = false;
  UnmountFlags unmount;

  Target target;
  Manner manner;
  std::string path;
  NewPeer peer;
  std::optional<std::string> mode;
  std::optional<std::string> bandwidth;
  std::string role;
  RefillRequest refill;
  PoolRequest pool;
  RestoreRequest restore;
  std::optional<std::string> at;
  TablesRequest tables;
  BackupRequest backup;
  QuotaRequest quota;
  std::optional<std::string> size;
  std::optional<std::string> files;
  std::optional<std::string> by;
  std::optional<std::string> snapshot;
  std::string from;
  std::optional<std::string> to;
  std::vector<std::string> program;
  // The value of whichever flag takes a duration. Only one such flag applies to a command.
  std::optional<std::string> duration;
  bool dry_run = false;
  bool watch = false;
  bool check = false;
  bool peers = false;
  bool deep = false;
  bool inbound = false;
  bool cancel = false;
  bool take_over = false;
  bool settle = false;
  bool dismiss_burst = false;
  bool once = false;
  bool environment = false;
};

// These check the values, and give what is to be run. An error is a mistake in usage. `verb` is
// such as "sync" or "peer add".
Result<Command> choose_command(const std::string& verb, const Arguments& given);
Result<Command> choose_mount_helper(const MountHelperCall& call);

}  // namespace xlfs
