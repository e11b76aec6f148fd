#include "fusefs/cli/scrub_wording.h"

#include <cmath>

#include "engine/base/duration.h"
#include "fusefs/cli/dr_wording.h"
#include "fusefs/cli/markdown.h"
#include "fusefs/config/quantities.h"

namespace xlfs {
namespace {

std::string whole_seconds(const Json& seconds) {
  return format_duration(std::chrono::seconds(std::llround(std::max(seconds.get<double>(), 0.0))));
}

std::string describe_mending(const Json& pass) {
  std::string said =
      pass.at("keys_healed") == 0 ? "nothing" : format_count(pass.at("keys_healed"), "key");
  if (pass.at("versions_fetched") != 0)
    said += concat(", with ", format_count(pass.at("versions_fetched"), "version"), " fetched");
  if (pass.at("versions_lost") != 0)
    said += concat(", and found ", format_count(pass.at("versions_lost"), "version"), " lost");
  return said;
}

}  // namespace

std::string describe_last_scrub(const Json& last) {
  return concat("ended ", whole_seconds(last.at("age_seconds")), " ago",
                last.at("missed_drives") ? ", without some drives," : "", " and mended ",
                describe_mending(last));
}

std::string describe_scrub_state(const Json& scrub) {
  const Json& running = scrub.at("running");
  const Json& last = scrub.at("last");
  const std::string now =
      scrub.at("period_seconds").is_null() ? "off"
      : running.is_null()
          ? "every " + whole_seconds(scrub.at("period_seconds"))
          : concat("running, ", format_bytes(running.at("bytes_checked")), " so far");
  return concat(
      now, last.is_null() ? "; none has ended yet" : "; the last " + describe_last_scrub(last));
}

void print_scrub_section(const Json& report) {
  const Json scrub = report.value("scrub", Json());
  if (scrub.is_null()) return;
  markdown::print_block("## Silent damage");
  const Json& period = scrub.at("period_seconds");
  const Json& last = scrub.at("last");
  markdown::print_block(concat(
      period.is_null()
          ? "**The scrub is switched off**, so damage to a file is found only when it is read."
          : concat("The scrub reads and verifies every byte once in ", whole_seconds(period), '.'),
      last.is_null() ? " No scrub has ended yet."
                     : concat(" The last one read ", format_bytes(last.at("bytes_checked")), " of ",
                              format_count(last.at("keys_checked"), "key"), ". It ",
                              describe_last_scrub(last), '.'),
      scrub.at("overdue") ? " **The next is overdue.**" : ""));
  DocumentRows rows = {{"Drive", "Bad checksums", "I/O errors", "The last"}};
  for (const Json& drive : report.at("drive_faults")) {
    rows.push_back({markdown::literal(text(drive.at("path"))), drive.at("bad_checksums").dump(),
                    drive.at("io_errors").dump(), to_the_second(drive.at("last_fault"))});
  }
  rows.size() > 1 ? markdown::print_rows(rows)
                  : markdown::print_block("No drive has had a bad checksum or an I/O error.");
}

}  // namespace xlfs
