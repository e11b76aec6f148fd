// The commands of commands.h that concern changes which can be neither stored nor sent.

#include "fusefs/cli/commands.h"
#include "fusefs/cli/site_client.h"
#include "fusefs/config/quantities.h"
#include "fusefs/host/terminal.h"

namespace xlfs {

Result<void> run_parked(SiteClient& site, Manner manner) {
  const Json reply = XLFS_TRY(site.get("parked"));
  if (print_as_json(manner, reply)) return {};
  std::vector<std::vector<std::string>> rows = {{"PATH", "SINCE", "NOT", "CAUSE"}};
  for (const Json& change : reply.at("parked")) {
    rows.push_back({change.at("path").is_null() ? "(users and policies)" : text(change.at("path")),
                    to_the_second(change.at("since")),
                    change.at("peer").is_null() ? "stored" : "sent to " + text(change.at("peer")),
                    text(change.at("cause"))});
  }
  rows.size() == 1 ? print_line("Nothing is parked.") : print_table(rows);
  return {};
}

Result<void> run_parked_retry(SiteClient& site, const std::string& path) {
  const Json reply = XLFS_TRY(site.post("parked/retry", {{"path", path}}));
  print_line(concat("Trying ", format_count(reply.at("count"), "change"),
                    " again. `xlfs parked` shows what is left."));
  return {};
}

Result<void> run_parked_discard(SiteClient& site, const std::string& path, Manner manner) {
  XLFS_TRY(ask(manner, "parked discard",
               concat("Give up the parked changes at ", path,
                      "? Those that are not stored are lost, and those that are not sent "
                      "stay on this site alone.")));
  const Json reply = XLFS_TRY(site.post("parked/discard", {{"path", path}}));
  print_line(concat("Discarded ", format_count(reply.at("count"), "change"), '.'));
  return {};
}

}  // namespace xlfs
