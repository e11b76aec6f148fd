#include "engine/drive/checked_file.h"
#include "engine/index/index_root.h"
#include "engine/index/row.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

void fuzz(std::string_view input) {
  std::ignore = IndexRoot::from_file(wrap_checked("ROOT", input));
  std::ignore = Page::from_stored(wrap_checked("PAGE", input));
  invariant(Page::from_stored(Page::to_stored(input)).take() == input, "a page has changed");
  if (const auto page = Page::decode(std::string(input))) {
    for (const Page::Item& item : (*page)->items()) Page::child_of(item);
  }
  if (const auto version = version_in(input))
    invariant(stamp_in(input) == version->stamp, "a row has two stamps");
}

Seeds seeds() {
  const std::string row = *row_of(ObjectVersion{
      .parts = {{1, 5}}, .user = {{"etag", "x"}}, .patch = PatchSummary{5, 5, {ContentId()}}});
  const std::string page = Page::encode(0, std::array{Page::Item{"bucket/key", row}});
  const std::string root = IndexRoot{.top = PageRef{1, DriveMask::only(0), 2, 3, 4}}.to_file();
  return {row, page, std::string(unwrap_checked("ROOT", root).take()),
          std::string(unwrap_checked("PAGE", Page::to_stored(page)).take())};
}

const Fuzzer kFuzzer("index", fuzz, seeds);

}  // namespace
}  // namespace xlfs
