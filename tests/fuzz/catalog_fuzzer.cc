#include "catalog/iceberg/metadata.h"
#include "catalog/records/pointers.h"
#include "catalog/rest/paths.h"
#include "catalog/warehouse/locations.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

constexpr std::string_view kRequest = R"({"schema":{"fields":[
  {"id":1,"name":"n","type":"long","required":false}]},"view-version":{"version-id":1,
  "timestamp-ms":1,"schema-id":0,"summary":{},"default-namespace":[],"representations":[]}})";

// What a commit writes, the next one must be able to read.
void commit_to(std::string_view base, std::string_view request, bool is_view) {
  const iceberg::CommitContext context{base, "s3://w/old", Uuid::random(), "s3://w/"};
  const auto next =
      is_view ? iceberg::commit_view(request, context) : iceberg::commit_table(request, context);
  if (!next || !*next) return;
  const std::string& text = (*next)->text;
  invariant(is_view ? iceberg::outline_of_view(text).ok() : iceberg::outline_of_table(text).ok(),
            "a commit wrote metadata that cannot be read");
}

void fuzz(std::string_view input) {
  if (const auto record = catalog::decode_record(input)) {
    catalog::Pointers pointers;
    pointers.apply(record->entries);
    pointers.list({}, catalog::Kind::kNamespace, "", SIZE_MAX);
  }
  static_cast<void>(catalog::decode_progress(input));
  static_cast<void>(catalog::decode_mark(input));
  static_cast<void>(catalog::split_path(input));
  static_cast<void>(catalog::warehouse_named_by(input));
  const auto reserved = catalog::reserved_directory_of(input);
  invariant(!reserved || input.starts_with(reserved->directory), "a key is outside its directory");

  static const iceberg::CommitContext kNew{{}, {}, Uuid::random(), "s3://w/"};
  static const std::string kTable = iceberg::create_table(kRequest, kNew)->text;
  static const std::string kView = iceberg::create_view(kRequest, kNew)->text;
  static_cast<void>(iceberg::create_table(input, kNew));
  static_cast<void>(iceberg::create_view(input, kNew));
  static_cast<void>(iceberg::with_heads_only(input));
  static_cast<void>(iceberg::outline_of_view(input));
  const std::string commit = R"({"requirements":[],"updates":[)" + std::string(input) + "]}";
  for (const std::string_view request : {input, std::string_view(commit)}) {
    commit_to("", request, false);
    commit_to(kTable, request, false);
    commit_to(kView, request, true);
  }
}

Seeds seeds() {
  const catalog::Entry space{.name = {{"db"}}, .properties = {{"owner", "me"}}};
  const catalog::Entry table{.kind = catalog::Kind::kTable,
                             .name = {{"db"}, "t"},
                             .metadata_key = "t/1.json",
                             .other_directories = {"data/"}};
  return {encode(catalog::Record{.entries = {space, table}}),
          encode(catalog::ReplicaProgress{.entries = {table}}), encode(catalog::Mark()),
          std::string(kRequest), R"({"action":"set-properties","updates":{"a":"b"}})"};
}

const Fuzzer kFuzzer("catalog", fuzz, seeds);

}  // namespace
}  // namespace xlfs
