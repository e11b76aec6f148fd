#include "fusefs/cli/command_line.h"

#include <CLI/CLI.hpp>

#include "fusefs/cli/arguments.h"
#include "fusefs/cli/completion.h"
#include "fusefs/config/options.h"
#include "fusefs/config/spelling.h"
#include "fusefs/daemon/starter.h"
#include "fusefs/host/terminal.h"

namespace xlfs {
namespace {

constexpr const char* kOptionsTypeName = "OPTION,...";
constexpr const char* kWhenSummary =
    "A snapshot, a time such as 2026-03-01T18:00Z, or a peer for its last cut";

std::vector<std::string> choices_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  if (type == kOptionsTypeName) return option_spellings();
  if (type.find('|') == std::string::npos) return {};
  const std::vector<std::string_view> words = split(type, '|');
  return {words.begin(), words.end()};
}

CommandShape shape_of(const CLI::App& command) {
  CommandShape shape{.name = command.get_name()};
  for (const CLI::App* subcommand : command.get_subcommands({})) {
    shape.subcommands.push_back(shape_of(*subcommand));
  }
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_positional()) {
      shape.operands.push_back(choices_of(*option));
    } else if (option->get_items_expected_max() == 0) {
      shape.plain_flags.push_back(option->get_name());
    } else {
      shape.flags_with_value[option->get_name()] = choices_of(*option);
    }
  }
  return shape;
}

std::string describe_options() {
  constexpr size_t kWidth = 78;
  std::string text = "Options for -o, which `man xlfs.conf` describes:";
  size_t column = kWidth;
  for (const std::string& option : option_spellings()) {
    if (column + option.size() >= kWidth) {
      text += "\n ";
      column = 1;
    }
    text += ' ' + option;
    column += option.size() + 1;
  }
  return text;
}

// Declares the commands and their flags, and finds the one that some words ask for.
class Parser {
 public:
  Parser() {
    app_.set_version_flag("--version", "xlfs " XLFS_VERSION);
    app_.footer("`xlfs COMMAND --help` describes a command, and `man xlfs` all of them.");
    app_.require_subcommand(0, 1);
    add_daemon_commands();
    add_site_commands();
    add_peer_commands();
    add_parked_commands();
    add_pool_commands();
    add_history_commands();
    add_snapshot_commands();
    add_backup_commands();
    add_usage_commands();
    add_tables_commands();
  }

  Result<Command> parse(std::vector<std::string> words);

 private:
  void add_daemon_commands();
  void add_site_commands();
  void add_peer_commands();
  void add_parked_commands();
  void add_pool_commands();
  void add_history_commands();
  void add_snapshot_commands();
  void add_backup_commands();
  void add_usage_commands();
  void add_tables_commands();
  CLI::App* add_site_command(CLI::App& parent, const char* name, const char* summary);
  CLI::App* add_path_command(const char* name, const char* summary, CLI::App* parent = nullptr);
  void add_json_flag(CLI::App* command) {
    command->add_flag("--json", arguments_.manner.json, "Print JSON");
  }
  CLI::Option* add_yes_flag(CLI::App* command) {
    return command->add_flag("-y,--yes", arguments_.manner.yes, "Do not ask");
  }
  // The commands that were parsed, such as "peer add".
  std::string verb() const;

  CLI::App app_{"Mounts erasure-coded buckets as a file system, and replicates them.", "xlfs"};
  Arguments arguments_;
};

// Unlike a plain string, `field` shows whether the flag was given with an empty value.
CLI::Option* add_optional(CLI::App* command, const char* name, std::optional<std::string>& field,
                          const char* type, const char* summary) {
  const std::function<void(const std::string&)> keep = [&field](auto& value) { field = value; };
  return command->add_option_function(name, keep, summary)->type_name(type);
}

void add_options_flag(CLI::App* command, std::vector<std::string>& field, const char* summary) {
  command->add_option("-o", field, summary)->type_name(kOptionsTypeName)->allow_extra_args(false);
}

// A command that does nothing but have subcommands.
CLI::App& add_group(CLI::App& parent, const char* name, const char* summary) {
  return *parent.add_subcommand(name, summary)->require_subcommand(1);
}

void Parser::add_daemon_commands() {
  Arguments& to = arguments_;
  CLI::App* mount = app_.add_subcommand("mount", "Mount drives or an S3 store");
  CLI::App* serve = app_.add_subcommand("serve", "Run a site without a mount, in the foreground");
  CLI::App* run = app_.add_subcommand("run", "Run what a config file describes, as a service does");
  CLI::App* check = app_.add_subcommand(
      "check", "Look for mistakes in a config file, or see what MinIO's drives hold");
  for (CLI::App* command : {mount, serve}) {
    command->add_option("SOURCE", to.source, "Drives as in '/data/d{1...4}', a TOML file or a URL")
        ->required();
    add_options_flag(command, to.options, "Options, separated by commas");
    command->footer(describe_options());
  }
  mount->add_option("MOUNTPOINT", to.mountpoint, "An existing directory")->required();
  mount->add_flag("-f,--foreground", to.foreground, "Stay in the foreground and log to stderr");
  run->add_option("CONFIG", to.source, "A TOML file")->required();
  check->add_option("CONFIG", to.source, "A TOML file, or drives as in '/data/d{1...4}'")
      ->required();
  add_options_flag(check, to.options, "Options, as the drives would be mounted with");
  add_json_flag(check);

  CLI::App* restart =
      app_.add_subcommand("restart", "Run the program and config anew, and keep the mount");
  restart->add_option("SITE", to.target.site, "A mountpoint, config file or drives")->required();
  restart->add_flag("--environment", to.environment,
                    "Give the daemon this command's environment variables");

  CLI::App* umount = app_.add_subcommand("umount", "Unmount, and wait until all is stored");
  umount->add_option("MOUNTPOINT", to.mountpoint, "An xlfs mountpoint")->required();
  umount->add_flag("-l,--lazy", to.unmount.lazy, "Detach it even if it is in use");
  umount->add_flag("-f,--force", to.unmount.force, "Fail the calls in progress (root only)");
  app_.add_subcommand("unguard", "Make a guarded mountpoint an ordinary directory again")
      ->add_option("MOUNTPOINT", to.mountpoint, "A directory with nothing mounted on it")
      ->required();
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
  CLI::App* status = add_site_command(app_, "status", "Show drives, unsettled work and peers");
  add_json_flag(status);
  CLI::Option* watch = status->add_flag("--watch", to.watch, "Redraw it until interrupted");
  add_optional(status, "--interval", to.duration, "DURATION", "How often; by default 2s")
      ->needs(watch);
  CLI::Option* check = status->add_flag("--check", to.check,
                                        "Print one line; exit with 0, 1, 2 or 3 for monitoring");
  check->excludes(watch)->excludes("--json");
  add_optional(status, "--max-rpo", to.duration, "DURATION", "An RPO over this is critical")
      ->needs(check);
  status
      ->add_flag("--dismiss-burst", to.dismiss_burst,
                 "End the warning of a burst of rewrites and deletions")
      ->excludes(watch)
      ->excludes(check)
      ->excludes("--json");

  CLI::App* report = add_site_command(app_, "report", "Write measured RTO and RPO as Markdown");
  add_optional(report, "--rpo", to.duration, "DURATION", "The objective to judge by, such as 5m");
  add_json_flag(report);

  CLI::App* sync = add_site_command(app_, "sync", "Wait until every change so far is stored");
  sync->add_flag("--peers", to.peers, "And until every peer has it");
  add_optional(sync, "--timeout", to.duration, "DURATION", "Fail after this long, such as 30s");

  CLI::App* heal = add_site_command(app_, "heal", "Adopt empty drives, and repair every object");
  heal->add_flag("--deep", to.deep, "Read and verify every shard");
  add_json_flag(heal);

  CLI::App* refill =
      app_.add_subcommand("refill", "Make a site that has lost too many drives anew from a peer");
  refill->add_option("SOURCE", to.refill.source, "The site's drives or config file")->required();
  refill->add_option("URL", to.refill.url, "Where the peer listens")->required();
  add_options_flag(refill, to.refill.options, "The site's options, separated by commas");
  refill->add_option("--name", to.refill.name, "What the site was called, if no drive is left");
  refill->add_option("--peer-credentials-file", to.refill.peer_credentials_file,
                     "The peer's root credentials, if they are not this site's");
  add_yes_flag(refill);
}

void Parser::add_peer_commands() {
  Arguments& to = arguments_;
  CLI::App& peer = add_group(app_, "peer", "Set up and check replication");
  const auto add_command = [&](const char* name, const char* summary) {
    CLI::App* command = add_site_command(peer, name, summary);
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
    add_optional(command, "--mode", to.mode, "async|sync|strict", "What writes here wait for");
  }
  add_optional(set, "--bandwidth", to.bandwidth, "SIZE",
               "Bytes a second, as 10MiB; 0 for no limit");
  set->add_option("--url", to.peer.url, "Where it listens now");

  add_yes_flag(add_command("remove", "Stop replicating with a site, reachable or not"));
  add_yes_flag(add_command("forget", "Drop the list of what a removed peer owed"));
  add_command("renew", "Replace the secret that this site shares with a peer");
  add_command("resync", "Offer a peer every version again")
      ->add_flag("--cancel", to.cancel, "Stop the resync in progress");
  CLI::App* verify = add_command("verify", "Compare this site's versions with a peer's");
  verify->add_flag("--deep", to.deep, "Read and compare their bytes too");
  add_json_flag(verify);

  CLI::App* owed = add_site_command(app_, "owed", "List the changes that peers lack");
  owed->add_flag("--inbound", to.inbound, "List those that this site lacks instead");
  add_json_flag(owed);
  CLI::App* conflicts =
      add_site_command(app_, "conflicts", "List files that two sites changed at once");
  CLI::Option* settle =
      conflicts->add_flag("--settle", to.settle, "Settle all in favour of what is current");
  add_yes_flag(conflicts)->needs(settle);
  add_json_flag(conflicts);
  CLI::App* role = add_site_command(app_, "role", "Refuse or allow clients' writes");
  role->add_option("ROLE", to.role, "Passive refuses them")
      ->type_name("active|passive")
      ->required();
  role->add_flag("--take-over", to.take_over, "Have the active site hand over and turn passive");
  add_json_flag(role);
}

void Parser::add_pool_commands() {
  PoolRequest& to = arguments_.pool;
  CLI::App& pool = add_group(app_, "pool", "Give the site more drives, or take some away");
  CLI::App* add = add_site_command(pool, "add", "Make empty drives a new pool of the site");
  CLI::App* drain = add_site_command(pool, "drain", "Move everything off a pool, and remove it");
  add_json_flag(add_site_command(pool, "list", "Show the pools"));
  for (CLI::App* command : {add, drain})
    command->add_option("DRIVES", to.drives, "As in '/data/e{1...4}'")->required();
  add->add_option("--parity", to.parity, "How many of them may be lost")->type_name("N");
  CLI::Option* wait = drain->add_flag("--wait", to.waits, "Return when the pool has been removed");
  drain->add_flag("--cancel", to.cancels, "Stop the drain, and keep the pool")->excludes(wait);
  add_yes_flag(drain);
}

void Parser::add_parked_commands() {
  CLI::App* parked = add_site_command(app_, "parked", "List changes that cannot be stored or sent");
  parked->require_subcommand(0, 1)->get_option("SITE")->required(false);
  add_json_flag(parked);
  CLI::App* retry = add_site_command(*parked, "retry", "Try them again now");
  CLI::App* discard = add_site_command(*parked, "discard", "Give them up");
  for (CLI::App* command : {retry, discard}) {
    command->add_option("PATH", arguments_.path, "As the list shows it, or a directory above that")
        ->required();
  }
  add_yes_flag(discard);
}

CLI::App* Parser::add_path_command(const char* name, const char* summary, CLI::App* parent) {
  CLI::App* command = (parent != nullptr ? *parent : app_).add_subcommand(name, summary);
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
  CLI::Option* at = add_optional(restore, "--at", to.at, "WHEN", kWhenSummary);
  at->excludes(version);
  add_optional(restore, "--to", to.restore.into, "DIRECTORY",
               "Restore into this directory, and leave PATH as it is")
      ->needs(at);
  restore->add_flag("--dry-run", to.dry_run, "Only name what would change")->needs(at);

  CLI::App* diff = add_path_command("diff", "List what changed between two points");
  diff->add_option("--from", to.from, kWhenSummary)->type_name("WHEN")->required();
  add_optional(diff, "--to", to.to, "WHEN", "The same; by default now");

  CLI::App* purge = add_path_command("purge", "Delete old versions for ever");
  add_optional(purge, "--older-than", to.duration, "DURATION",
               "How long ago they were replaced, such as 30d")
      ->required();
  purge->add_flag("--dry-run", to.dry_run, "Only name what would be deleted");
  for (CLI::App* command : {restore, purge}) add_yes_flag(command);
}

void Parser::add_snapshot_commands() {
  Arguments& to = arguments_;
  CLI::App& snapshot = add_group(app_, "snapshot", "Take, list, lock and delete snapshots");
  CLI::App* create = add_site_command(snapshot, "create", "Take a snapshot of the whole site");
  add_optional(create, "NAME", to.snapshot, "TEXT", "What to call it; by default the time");
  add_optional(create, "--lock", to.duration, "DURATION",
               "Let nobody delete it for this long, such as 30d");
  CLI::App* list =
      add_site_command(snapshot, "list", "List them, with the space that deleting each would free");
  CLI::App* lock = add_site_command(snapshot, "lock", "Lock one, or extend its lock");
  CLI::App* remove =
      add_site_command(snapshot, "delete", "Delete one that is not locked, on every site");
  for (CLI::App* command : {lock, remove})
    add_optional(command, "NAME", to.snapshot, "TEXT", "The snapshot")->required();
  add_optional(lock, "DURATION", to.duration, "TEXT", "For how long from now, such as 30d")
      ->required();
  for (CLI::App* command : {create, list, lock}) add_json_flag(command);
  add_yes_flag(remove);

  CLI::App* drill =
      app_.add_subcommand("drill", "Run a recovery in a throw-away copy, and record how it went");
  drill->add_option("SITE", to.target.site, "A mountpoint, config file or drives")->required();
  add_optional(drill, "--at", to.at, "WHEN", kWhenSummary)->required();
  drill
      ->add_option("COMMAND", to.program,
                   "After --, the program to run in the copy, and its arguments")
      ->required();
}

void Parser::add_backup_commands() {
  BackupRequest& to = arguments_.backup;
  CLI::App& backup =
      add_group(app_, "backup", "Keep snapshots in an S3 store, and bring them back");
  CLI::App* add = add_site_command(backup, "add", "Store each snapshot in a versioned bucket");
  CLI::App* run = add_site_command(backup, "run", "Wait until the newest snapshot is stored");
  CLI::App* verify =
      add_site_command(backup, "verify", "Read all of a backup, and compare it with its manifests");
  CLI::App* remove =
      add_site_command(backup, "remove", "Stop backing up, and leave the store as it is");
  CLI::App* list =
      add_site_command(backup, "list", "List a site's backups, or the snapshots at a backup's URL");
  CLI::App* restore =
      backup.add_subcommand("restore", "Bring files back from a backup, without any site");
  CLI::App* prune =
      backup.add_subcommand("prune", "Delete the snapshots that a schedule does not keep");
  for (CLI::App* command : {add, run, verify, remove})
    command->add_option("NAME", to.name, "What the site calls the backup")
        ->required(command != verify);
  for (CLI::App* command : {verify, list})
    command->get_option("SITE")->description("A site, or else the backup's URL");
  for (CLI::App* command : {add, restore, prune})
    command->add_option("URL", to.url, "https://HOST/BUCKET, or a prefix in it")->required();
  for (CLI::App* command : {add, verify, list, restore, prune}) {
    command->add_option("--profile", to.profile, "The profile in ~/.aws that has the store's key");
    command->add_option("--region", to.region, "The store's region");
    command->add_option("--addressing", to.addressing, "Where requests name the bucket")
        ->type_name("auto|path|virtual");
    if (command != add)
      command->add_option("--ca-file", to.ca_file,
                          "The authorities that the store's certificate is checked against");
  }
  for (CLI::App* command : {verify, restore})
    command->add_option("--kms-key-file", to.kms_key_file,
                        "The site's master key, for encrypted files");
  for (CLI::App* command : {run, verify, list, restore, prune}) add_json_flag(command);
  for (CLI::App* command : {remove, prune}) add_yes_flag(command);

  add->add_option("--bucket", to.buckets, "Cover only this bucket; may be repeated")
      ->allow_extra_args(false);
  add_optional(add, "--bandwidth", arguments_.bandwidth, "SIZE", "Bytes a second, as 10MiB");
  restore->add_option("DIRECTORY", to.directory, "Gets a directory for each bucket")->required();
  add_optional(restore, "--at", arguments_.at, "SNAPSHOT",
               "Which snapshot; by default the last one stored");
  restore->add_option("--path", to.path, "Only this BUCKET/PATH");
  restore->add_flag("--overwrite", to.overwrites, "Replace the files there that differ");
  restore->add_option("--customer-keys", to.customer_keys_file, "The keys of SSE-C objects")
      ->type_name("FILE");
  prune->add_option("--keep", to.keep, "For how long and how often, as 30d/1d,1y/30d")
      ->type_name("SCHEDULE")
      ->required();
  prune->add_flag("--dry-run", to.dry_run, "Only name the snapshots that would go");
}

void Parser::add_usage_commands() {
  Arguments& to = arguments_;
  CLI::App* top =
      add_site_command(app_, "top", "Show the busiest users, programs and paths, and slow calls");
  add_optional(top, "--interval", to.duration, "DURATION",
               "How long each round watches; by default 2s");
  top->add_flag("--once", to.once, "End after one round");
  add_json_flag(top);
  CLI::App* usage = add_path_command("usage", "Show the space that a directory takes");
  add_optional(usage, "--by", to.by, "user|group|directory", "Also for each of these");
  CLI::App& quota = add_group(app_, "quota", "Limit directories, users and groups");
  CLI::App* set = add_path_command("set", "Set a limit on bytes or files", &quota);
  CLI::App* list = add_path_command("list", "List the quotas above and below a directory", &quota);
  CLI::App* remove = add_path_command("remove", "Take a quota away", &quota);
  for (CLI::App* command : {usage, set, list, remove})
    command->get_option("PATH")->description("A directory on a mount");
  for (CLI::App* command : {set, remove}) {
    CLI::Option* user =
        add_optional(command, "--user", to.quota.user, "USER", "For what this user owns there");
    add_optional(command, "--group", to.quota.group, "GROUP", "For what this group has there")
        ->excludes(user);
  }
  add_optional(set, "--size", to.size, "SIZE", "Bytes, old versions included, as 10GiB");
  add_optional(set, "--files", to.files, "N", "Files and directories");
}

void Parser::add_tables_commands() {
  Arguments& to = arguments_;
  CLI::App& tables = add_group(app_, "tables", "Manage the Iceberg catalog and its replica");
  const auto add = std::bind_front(&Parser::add_site_command, this);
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
  for (CLI::App* command : {failover, open, rebuild, reset, remove}) add_yes_flag(command);
}

std::string Parser::verb() const {
  std::string words;
  for (const CLI::App* at = &app_; !at->get_subcommands().empty();) {
    at = at->get_subcommands().front();
    words += concat(words.empty() ? "" : " ", at->get_name());
  }
  return words;
}

Result<Command> Parser::parse(std::vector<std::string> words) {
  if (words.empty()) return invalid("no command; see `xlfs --help`");
  const std::string first = words[0];
  if (first == kStarterWord) return Command(run_new_starter);
  // The words after "complete" are half typed, so they must not be parsed.
  if (first == "complete") {
    return Command([matches = complete(shape_of(app_), std::span(words).subspan(1))] {
      for (const std::string& match : matches) print_line(match);
      return 0;
    });
  }

  try {
    std::ranges::reverse(words);
    app_.parse(words);
  } catch (const CLI::Success& request) {
    app_.exit(request);
    return Command([] { return 0; });
  } catch (const CLI::ParseError& error) {
    if (!verb().empty()) return invalid(error.what(), "; see `xlfs ", verb(), " --help`");
  }
  if (!verb().empty()) return choose_command(verb(), arguments_);
  return invalid("unknown command '", first, "'; the nearest is '",
                 nearest_word(first, complete(shape_of(app_), {})),
                 "', and `xlfs --help` lists all");
}

}  // namespace

Result<Command> parse_command_line(ProgramRole role, const std::vector<std::string>& words) {
  switch (role) {
    case ProgramRole::kMountHelper:
      return choose_mount_helper(XLFS_TRY(parse_mount_helper(words)));
    case ProgramRole::kUmountHelper:
      return Parser().parse(XLFS_TRY(translate_umount_helper(words)));
    case ProgramRole::kCommands:
      break;
  }
  return Parser().parse(words);
}

}  // namespace xlfs
