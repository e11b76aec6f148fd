#include "engine/base/text.h"
#include "peersync/protocol/xml.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

void fuzz(std::string_view input) {
  static_cast<void>(parse_xml(input, "Delete"));
  if (is_utf8(input) && input.find('\0') == std::string_view::npos) {
    const auto parsed = parse_xml(XmlWriter("A").add("Key", input).finish(), "A");
    invariant(parsed && parsed->text_of("Key") == input, "XML changed a key");
  }
}

Seeds seeds() {
  return {XmlWriter("Delete").add("Quiet", "true").add("Key", "a<&>\r").finish(),
          "key with spaces"};
}

const Fuzzer kFuzzer("xml", fuzz, seeds);

}  // namespace
}  // namespace xlfs
