#include "fusefs/cli/remote_screen.h"

#include "engine/base/text.h"
#include "fusefs/cli/quantities.h"
#include "fusefs/cli/status_screen.h"
#include "fusefs/cli/terminal.h"

namespace xlfs {
namespace {

std::string to_the_second(const Json& time) {
  return text(time).substr(0, 19) + 'Z';
}

}  // namespace

void print_remote_status(const Json& status) {
  const Json& remote = status.at("remote");
  std::vector<std::vector<std::string>> rows = {{"State:", text(status.at("state"))}};
  for (const Json& problem : status.at("problems")) rows.push_back({"Problem:", text(problem)});
  for (const Json& warning : status.at("warnings")) rows.push_back({"Warning:", text(warning)});

  std::string store = text(remote.at("url"));
  if (remote.at("urls").size() > 1)
    store += concat(", one of ", remote.at("urls").size(), " sites");
  if (!remote.at("online")) store += ", offline since " + to_the_second(remote.at("offline_since"));
  rows.push_back({"Store:", store});
  const std::string bucket = text(status.at("bucket"));
  rows.push_back({"Mount:", concat(text(status.at("mountpoint")), bucket.empty() ? "" : ", bucket ",
                                   bucket, status.at("read_only") ? ", read-only" : "",
                                   ", fsync=", text(remote.at("fsync")))});
  rows.push_back({"Unsent:", describe_unsettled(status)});
  const Json& free_bytes = remote.at("state_free_bytes");
  rows.push_back(
      {"Journal:", concat(text(remote.at("state_dir")),
                          free_bytes.is_null() ? "" : ", " + format_bytes(free_bytes) + " free")});
  rows.push_back({"Cache:", remote.at("cache_dir").is_null()
                                ? "none"
                                : concat(text(remote.at("cache_dir")), ", ",
                                         format_bytes(remote.at("cache_bytes")), " of ",
                                         format_bytes(remote.at("cache_limit_bytes")))});
  rows.push_back({"Traffic:", concat(format_count(remote.at("requests"), "request"), " (",
                                     remote.at("retries").dump(), " retried), ",
                                     format_bytes(remote.at("sent_bytes")), " sent, ",
                                     format_bytes(remote.at("received_bytes")), " received")});
  print_fields(rows);
}

void print_remote_conflict(const Json& conflict) {
  print_line(concat(text(conflict.at("path")), " at ", to_the_second(conflict.at("time"))));
  print_line("  " + text(conflict.at("outcome")));
  if (!conflict.at("copy").is_null())
    print_line("  this host's copy: " + text(conflict.at("copy")));
}

}  // namespace xlfs
