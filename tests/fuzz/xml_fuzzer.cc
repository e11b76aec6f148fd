#include <cstdint>

#include "engine/base/text.h"
#include "peersync/protocol/xml.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace xlfs;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  static_cast<void>(parse_xml(input, "Delete"));
  if (is_utf8(input) && input.find('\0') == std::string_view::npos) {
    const auto parsed = parse_xml(XmlWriter("A").add("Key", input).finish(), "A");
    invariant(parsed && parsed->text_of("Key") == input, "XML changed a key");
  }
  return 0;
}
