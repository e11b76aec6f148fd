#include "fusefs/cli/command_line.h"

#include <CLI/CLI.hpp>
#include <array>

#include "engine/base/text.h"
#include "engine/base/time_format.h"
#include "fusefs/cli/commands.h"
#include "fusefs/cli/daemon.h"
#include "fusefs/cli/peer_mode.h"
#include "fusefs/cli/quantities.h"
#include "fusefs/cli/tables_commands.h"
#include "peersync/recovery/role.h"

namespace xlfs {
namespace {

constexpr std::array<std::string_view, 1> kUnsupportedCommands = {"report"};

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
  std::string bandwidth;
  std::string role;
  RestoreRequest restore;
  TablesRequest tables;
  std::string duration;
  bool peers = false;
  bool deep = false;
  bool inbound = false;
  bool cancel = false;
};

Error misuse(std::string message) {
  return Error{ErrorCode::kInvalidArgument, std::move(message)};
}

// Declares the commands, and turns what was parsed into the one to run.
class Parser {
 public:
  Parser() {
    app_.set_version_flag("--version", "xlfs " XLFS_VERSION);
    app_.footer("`xlfs COMMAND --help` describes a command, and `man xlfs` all of them.");
    app_.require_subcommand(0, 1);
    add_daemon_commands();
    add_site_commands();
    add_peer_commands();
    add_history_commands();
    add_tables_commands();
  }

  Result<Command> parse(std::vector<std::string> words);

 private:
  void add_daemon_commands();
  void add_site_commands();
  void add_peer_commands();
  void add_history_commands();
  void add_tables_commands();
  CLI::App* add_site_command(CLI::App& parent, const char* name, const char* summary);
  CLI::App* add_path_command(const char* name, const char* summary);
  void add_json_flag(CLI::App* command) {
    command->add_flag("--json", arguments_.manner.json, "Print JSON");
  }

  Result<Command> choose(const CLI::App& command) const;
  Result<Command> choose_for_peer(const CLI::App& command) const;
  Result<Command> start_site(bool mounts) const;
  Result<Command> restore(const CLI::App& command) const;

  CLI::App app_{"Mounts erasure-coded buckets as a file system, and replicates them.", "xlfs"};
  Arguments arguments_;
};

void Parser::add_daemon_commands() {
  Arguments& to = arguments_;
  CLI::App* mount = app_.add_subcommand("mount", "Start a site and mount it");
  CLI::App* serve = app_.add_subcommand("serve", "Run a site without a mount, in the foreground");
  for (CLI::App* command : {mount, serve}) {
    command->add_option("SOURCE", to.source, "Drives as in '/data/d{1...4}', or a TOML file")
        ->required();
    command->add_option("-o", to.options, "Options, separated by commas")
        ->type_name("OPTION,...")
        ->allow_extra_args(false);
    command->footer(
        "Options:\n"
        "  listen=HOST:PORT   serve S3 and peers; needs XLFS_ROOT_USER and XLFS_ROOT_PASSWORD\n"
        "  credentials_file=  a file that sets those two instead\n"
        "  parity=N           how many drives may be lost\n"
        "  bucket=NAME        make this bucket the root\n"
        "  history=AGE        keep old versions for this long, such as 30d\n"
        "  uid= gid= umask=   for objects without POSIX metadata\n"
        "  certs_dir=DIR      serve TLS with the certificate there\n"
        "  kms_key_file=FILE  the master key for encryption at rest\n"
        "  cache_dir= log_file= log_level= scanner_speed=\n"
        "  allow_other, inode32, ro, and mount(8)'s usual ones");
  }
  mount->add_option("MOUNTPOINT", to.mountpoint, "An existing directory")->required();
  mount->add_flag("-f,--foreground", to.foreground, "Stay in the foreground and log to stderr");

  CLI::App* umount = app_.add_subcommand("umount", "Unmount, and wait until all is on the drives");
  umount->add_option("MOUNTPOINT", to.mountpoint, "An xlfs mountpoint")->required();
  umount->add_flag("-l,--lazy", to.unmount.lazy, "Detach it even if it is in use");
  umount->add_flag("-f,--force", to.unmount.force, "Fail the calls in progress (root only)");
}

CLI::App* Parser::add_site_command(CLI::App& parent, const char* name, const char* summary) {
  CLI::App* command = parent.add_subcommand(name, summary);
  command->add_option("SITE", arguments_.target.site, "A mountpoint, config file, drives or URL")
      ->required();
  command->add_option("--credentials-file", arguments_.target.credentials_file,
                      "Root's credentials, if SITE is a URL");
  return command;
}

void Parser::add_site_commands() {
  Arguments& to = arguments_;
  add_json_flag(add_site_command(app_, "status", "Show drives, unsettled work and peers"));

  CLI::App* sync = add_site_command(app_, "sync", "Wait until every change so far is stored");
  sync->add_flag("--peers", to.peers, "And until every peer has it");
  sync->add_option("--timeout", to.duration, "Fail after this long, such as 30s");

  CLI::App* heal = add_site_command(app_, "heal", "Adopt empty drives, and repair every object");
  heal->add_flag("--deep", to.deep, "Read and verify every shard");
  add_json_flag(heal);
}

void Parser::add_peer_commands() {
  Arguments& to = arguments_;
  CLI::App* peer =
      app_.add_subcommand("peer", "Set up and check replication")->require_subcommand(1);
  const auto add_command = [&](const char* name, const char* summary) {
    CLI::App* command = add_site_command(*peer, name, summary);
    command->add_option("NAME", to.peer.name, "What the other site is called")->required();
    return command;
  };
  CLI::App* add = add_command("add", "Replicate both ways with another site");
  add->add_option("URL", to.peer.url, "Where it listens")->required();
  add->add_option("--peer-credentials-file", to.peer.credentials_file,
                  "Its root credentials, if they are not this site's");
  add->add_option("--own-name", to.peer.own_name, "What to call this site");
  add->add_option("--own-url", to.peer.own_url, "Where the other site reaches this one");

  CLI::App* set = add_command("set", "Change how this site sends to a peer");
  for (CLI::App* command : {add, set}) {
    command->add_option("--mode", to.peer.mode, "What writes here wait for: async, sync or strict");
  }
  set->add_option("--bandwidth", to.bandwidth, "Bytes a second, as 10MiB; 0 for no limit")
      ->type_name("SIZE");
  set->add_option("--url", to.peer.url, "Where it listens now");

  for (CLI::App* command : {add_command("remove", "Stop replicating with a site, reachable or not"),
                            add_command("forget", "Drop the list of what a removed peer owed")}) {
    command->add_flag("-y,--yes", to.manner.yes, "Do not ask");
  }
  add_command("resync", "Offer a peer every version again")
      ->add_flag("--cancel", to.cancel, "Stop the resync in progress");
  CLI::App* verify = add_command("verify", "Compare this site's versions with a peer's");
  verify->add_flag("--deep", to.deep, "Read and compare their bytes too");
  add_json_flag(verify);

  CLI::App* owed = add_site_command(app_, "owed", "List the changes that peers lack");
  owed->add_flag("--inbound", to.inbound, "List those that this site lacks instead");
  add_json_flag(owed);
  add_json_flag(add_site_command(app_, "conflicts", "List files that two sites changed at once"));
  CLI::App* role = add_site_command(app_, "role", "Refuse or allow clients' writes");
  role->add_option("ROLE", to.role, "active or passive")->required();
  add_json_flag(role);
}

CLI::App* Parser::add_path_command(const char* name, const char* summary) {
  CLI::App* command = app_.add_subcommand(name, summary);
  command->add_option("PATH", arguments_.path, "A path on a mount; it may have been deleted")
      ->required();
  CLI::Option* site =
      command->add_option("--site", arguments_.target.site, "Take PATH as below this site's root");
  command
      ->add_option("--credentials-file", arguments_.target.credentials_file,
                   "Root's credentials, if the site is a URL")
      ->needs(site);
  add_json_flag(command);
  return command;
}

void Parser::add_history_commands() {
  Arguments& to = arguments_;
  add_path_command("versions", "List the versions of a file");

  CLI::App* restore = add_path_command("restore", "Bring back a version, or a tree as it was");
  CLI::Option* version = restore->add_option("VERSION", to.restore.version, "A version's id");
  CLI::Option* at = restore->add_option(
      "--at", to.restore.time, "A time, as 2026-03-01T18:00Z, or a peer for its last whole cut");
  at->excludes(version);
  restore->add_flag("--dry-run", to.restore.dry_run, "Only count what would change")->needs(at);

  CLI::App* purge = add_path_command("purge", "Delete old versions for ever");
  purge->add_option("--older-than", to.duration, "How long ago they were replaced, such as 30d")
      ->required();
  for (CLI::App* command : {restore, purge}) {
    command->add_flag("-y,--yes", to.manner.yes, "Do not ask");
  }
}

void Parser::add_tables_commands() {
  Arguments& to = arguments_;
  const auto add_group = [](CLI::App& parent, const char* name, const char* summary) -> CLI::App& {
    return *parent.add_subcommand(name, summary)->require_subcommand(1);
  };
  CLI::App& tables = add_group(app_, "tables", "Manage the Iceberg catalog and its replica");
  const auto add = [&](CLI::App& group, const char* name, const char* summary) {
    const std::string verb = &group == &tables ? name : concat(group.get_name(), ' ', name);
    return add_site_command(group, name, summary)->callback([&to, verb] { to.tables.verb = verb; });
  };
  add_json_flag(add(tables, "status", "Show how far each table is behind"));
  CLI::App* failover = add(tables, "failover", "Check every table, and make this the primary");
  CLI::App& resync = add_group(tables, "resync", "Make an old primary the replica");
  CLI::App* open = add(resync, "open", "Refuse table writes, and take the new primary's data");
  CLI::App* rebuild = add(resync, "rebuild", "Replace the catalog with the new primary's");
  CLI::App* reset = add(tables, "reset", "Rebuild a replica's catalog from its records");
  for (CLI::App* command : {failover, rebuild, reset}) add_json_flag(command);

  CLI::App& backfill = add_group(tables, "backfill", "Write the catalog records that are missing");
  add_json_flag(add(backfill, "start", "Start it in the background"));
  add_json_flag(add(backfill, "status", "Show how far it has come"));
  add_json_flag(add(backfill, "cancel", "Stop it"));

  CLI::App& warehouse = add_group(tables, "warehouse", "Create, list and delete warehouses");
  CLI::App* create = add(warehouse, "create", "Make a bucket that holds tables");
  add_json_flag(add(warehouse, "list", "List them"));
  CLI::App* remove = add(warehouse, "delete", "Delete one that has no namespace, and its files");
  for (CLI::App* command : {create, remove}) {
    command->add_option("NAME", to.tables.warehouse, "The warehouse")->required();
  }
  create->add_flag("--upgrade-existing", to.tables.upgrade_existing, "Adopt a bucket of that name");
  remove->add_flag("--preserve-bucket", to.tables.preserve_bucket, "Keep the bucket and its files");
  for (CLI::App* command : {failover, open, rebuild, reset, remove}) {
    command->add_flag("-y,--yes", to.manner.yes, "Do not ask");
  }
}

Result<Command> Parser::parse(std::vector<std::string> words) {
  const std::string first = words.empty() ? "" : words[0];
  if (std::find(kUnsupportedCommands.begin(), kUnsupportedCommands.end(), first) !=
      kUnsupportedCommands.end()) {
    return misuse(concat("`xlfs ", first, "` is not supported in this version"));
  }

  try {
    std::reverse(words.begin(), words.end());
    app_.parse(words);
  } catch (const CLI::Success& request) {
    app_.exit(request);
    return Command([] { return Result<void>(); });
  } catch (const CLI::ParseError& error) {
    if (!app_.get_subcommands().empty()) {
      std::string verb = "xlfs";
      for (const CLI::App* at = &app_; !at->get_subcommands().empty();) {
        at = at->get_subcommands().front();
        verb += concat(' ', at->get_name());
      }
      return misuse(concat(error.what(), "; see `", verb, " --help`"));
    }
  }
  if (!app_.get_subcommands().empty()) return choose(*app_.get_subcommands().front());
  return misuse(concat(first.empty() ? "no command" : concat("unknown command '", first, "'"),
                       "; see `xlfs --help`"));
}

Result<Command> Parser::start_site(bool mounts) const {
  // Mistakes in -o are mistakes in usage, whatever the source is.
  SiteConfig scratch;
  for (const std::string& options : arguments_.options) XLFS_TRY(apply_options(scratch, options));
  if (!mounts && !scratch.switches.empty()) {
    return misuse(concat(*scratch.switches.begin(), " is an option of `xlfs mount` only"));
  }
  return Command([given = arguments_, mounts]() -> Result<void> {
    SiteConfig config = XLFS_TRY(load_source(given.source));
    for (const std::string& options : given.options) XLFS_TRY(apply_options(config, options));
    if (mounts) config.mountpoint = XLFS_TRY(resolve_path(given.mountpoint));
    return run_site(config, mounts && !given.foreground);
  });
}

Result<Command> Parser::restore(const CLI::App& command) const {
  RestoreRequest request = arguments_.restore;
  request.path = arguments_.path;
  if (command.count("--at") == 0 && request.version.empty()) {
    return misuse("restore needs a VERSION or --at TIME; `xlfs versions` lists both");
  }
  if (request.version.empty() && !parse_rfc3339(request.time)) {
    const Result<void> known = check_names_peer(arguments_.target, request.path, request.time);
    if (!known) {
      return misuse(concat("'", request.time, "' is not a time with a zone, such as ",
                           "2026-03-01T18:00Z, nor a peer: ", known.error().message));
    }
  }
  return Command(
      [given = arguments_, request] { return run_restore(given.target, request, given.manner); });
}

Result<Command> Parser::choose_for_peer(const CLI::App& command) const {
  const std::string& verb = command.get_name();
  const Arguments given = arguments_;
  const std::string& name = given.peer.name;
  if (verb == "remove")
    return Command([=] { return run_peer_remove(given.target, name, given.manner); });
  if (verb == "forget")
    return Command([=] { return run_peer_forget(given.target, name, given.manner); });
  if (verb == "resync")
    return Command([=] { return run_peer_resync(given.target, name, given.cancel); });
  if (verb == "verify") {
    return Command([=] { return run_peer_verify(given.target, name, given.deep, given.manner); });
  }
  if (command.count("--mode") > 0) XLFS_TRY(parse_peer_mode(given.peer.mode));
  if (verb == "add") return Command([=] { return run_peer_add(given.target, given.peer); });

  PeerChange change{name, given.peer.mode, given.peer.url};
  if (command.count("--bandwidth") > 0) {
    change.bandwidth_bytes_per_s = XLFS_TRY(parse_bandwidth(given.bandwidth));
  }
  if (change.mode.empty() && change.url.empty() && !change.bandwidth_bytes_per_s) {
    return misuse("peer set needs --mode, --bandwidth or --url");
  }
  return Command([=] { return run_peer_set(given.target, change); });
}

Result<Command> Parser::choose(const CLI::App& command) const {
  const std::string& name = command.get_name();
  const Arguments given = arguments_;
  if (name == "mount" || name == "serve") return start_site(name == "mount");
  if (name == "restore") return restore(command);
  if (name == "umount") return Command([=] { return run_umount(given.mountpoint, given.unmount); });
  if (name == "status") return Command([=] { return run_status(given.target, given.manner); });
  if (name == "peer") return choose_for_peer(*command.get_subcommands().front());
  if (name == "conflicts")
    return Command([=] { return run_conflicts(given.target, given.manner); });
  if (name == "owed") {
    return Command([=] { return run_owed(given.target, given.inbound, given.manner); });
  }
  if (name == "role") {
    XLFS_TRY(parse_role(given.role));
    return Command([=] { return run_role(given.target, given.role, given.manner); });
  }
  if (name == "tables") {
    return Command([=] { return run_tables(given.target, given.tables, given.manner); });
  }
  if (name == "heal") {
    return Command([=] { return run_heal(given.target, given.deep, given.manner); });
  }
  if (name == "versions") {
    return Command([=] { return run_versions(given.target, given.path, given.manner); });
  }
  if (name == "purge") {
    const auto age = XLFS_TRY(parse_duration(given.duration));
    return Command([=] { return run_purge(given.target, given.path, age, given.manner); });
  }
  invariant(name == "sync", "a command was declared but not handled");
  std::optional<std::chrono::milliseconds> timeout;
  if (command.count("--timeout") > 0) timeout = XLFS_TRY(parse_duration(given.duration));
  return Command([=] { return run_sync(given.target, given.peers, timeout); });
}

// umount(8) calls "umount.TYPE MOUNTPOINT [-flnrv] [-t TYPE]". Of those, only -f and -l say what
// is to happen to a mount that can be unmounted.
std::vector<std::string> from_umount_helper(const std::vector<std::string>& words) {
  std::vector<std::string> translated = {"umount"};
  for (size_t index = 0; index < words.size(); ++index) {
    const std::string& word = words[index];
    if (word == "-t") {
      ++index;
    } else if (word != "-n" && word != "-r" && word != "-v") {
      translated.push_back(word);
    }
  }
  return translated;
}

}  // namespace

Result<Command> parse_command_line(int argc, const char* const* argv) {
  if (argc < 1) return misuse("no command; see `xlfs --help`");
  const std::vector<std::string> words(argv + 1, argv + argc);
  const bool is_helper = std::string_view(argv[0]).ends_with("umount.fuse.xlfs");
  return Parser().parse(is_helper ? from_umount_helper(words) : words);
}

}  // namespace xlfs
