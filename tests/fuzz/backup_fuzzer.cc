#include "engine/base/digest.h"
#include "engine/base/schedule.h"
#include "engine/scan/change_index.h"
#include "peersync/backup/backup_state.h"
#include "peersync/replication/wire/snapshot_news.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

void fuzz_backup(std::string_view input) {
  // A manifest and a page end with a checksum, which no mutation would get right.
  const std::string checked = concat(input, sha256(input));
  if (const auto manifest = backup::decode_manifest(checked))
    invariant(encode(backup::decode_manifest(encode(*manifest)).take()) == encode(*manifest),
              "a manifest changed");
  if (const auto page = backup::decode_page(checked)) {
    invariant(page->empty() || backup::decode_page(backup::encode_page(*page)).take() == *page,
              "a page changed");
    backup::Records tree;
    for (const backup::Record& record : *page) backup::apply(record, tree);
  }
  if (const auto details = backup::decode_details(input)) {
    for (const ByteRange& hole : details->holes)
      invariant(hole.first < hole.last && hole.last <= details->size_bytes,
                "a hole is outside its file");
  }
  if (const auto position = backup::Position::parse(input))
    invariant(input.starts_with(position->name()), "a position changed");
  if (const auto state = backup::decode_backup_state(input))
    invariant(encode(backup::decode_backup_state(encode(*state)).take()) == encode(*state),
              "a backup's state changed");
}

void fuzz(std::string_view input) {
  fuzz_backup(input);
  if (const auto snapshot = decode_snapshot(input))
    invariant(decode_snapshot(encode_snapshot(*snapshot)).take() == *snapshot,
              "a snapshot changed");
  if (const auto news = wire::decode_snapshot_news(input))
    invariant(encode(wire::decode_snapshot_news(encode(*news)).take()) == encode(*news),
              "news of snapshots changed");
  if (const auto schedule = Schedule::parse(input)) {
    const std::vector<Timestamp> times = {from_unix_ns(1), from_unix_ns(2)};
    invariant(schedule->period() >= 1s && schedule->keeps(times, from_unix_ns(3)).back(),
              "a schedule drops the last snapshot");
  }
  std::ignore = ChangeIndex::decode_segment(input);
}

Seeds seeds() {
  const Uuid id = *Uuid::parse("01234567-89ab-cdef-0123-456789abcdef");
  const Snapshot snapshot{
      id,        "daily",           id, from_unix_ns(9), {}, {{id, {BatchId{4}, from_unix_ns(9)}}},
      {"books"}, {{"books/parked"}}};
  const std::string details =
      encode(backup::Details{"books/ledger", "", "attributes", 7, 100, sha256(""), {{10, 20}}});
  const std::vector<backup::Record> records = {
      {"books/ledger", details, false, {"books/ledger", "v1"}}, {"books/"}};
  const auto unchecked = [](const std::string& bytes) {
    return bytes.substr(0, bytes.size() - sha256("").size());
  };
  Encoder segment;
  segment.number(1)
      .number(1)
      .number(0)
      .bytes("books/ledger")
      .number(4)
      .time({})
      .number(4)
      .time({})
      .time({});
  return {encode_snapshot(snapshot),
          encode(wire::SnapshotNews{1, from_unix_ns(9), {{{snapshot}}}}),
          details,
          unchecked(backup::encode_page(records)),
          unchecked(encode(backup::Manifest{
              id, id, "daily", from_unix_ns(9), {}, {{{"page", "v1"}, sha256("")}}})),
          backup::Position{id, 2, 1}.name(),
          encode(backup::BackupState{{{"http://store/bucket"}, 0, {"books"}},
                                     {},
                                     {.snapshot = snapshot, .unread = {"books/bad"}}}),
          encode(backup::BackupState{.earlier_keys = {sha256("names"), {sha256("data")}}}),
          encode(backup::Details{.size_bytes = 40, .customer_seal = "seal", .parts = {{1, 40}}}),
          "24h/1h,30d/1d",
          segment.take()};
}

const Fuzzer kFuzzer("backup", fuzz, seeds);

}  // namespace
}  // namespace xlfs
