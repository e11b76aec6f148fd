#include "peersync/protocol/json.h"

namespace xlfs {

// Measuring with the library's parser callback takes quadratic time on a long list of objects.
JsonExtent measure_json(std::string_view text) {
  JsonExtent extent;
  int64_t depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      i += c == '\\' ? 1 : 0;
    } else if (c == '[' || c == '{') {
      ++extent.values;
      extent.depth = std::max(extent.depth, ++depth);
    } else if (c == ']' || c == '}') {
      --depth;
    } else if (c == ',') {
      ++extent.values;
    }
  }
  return extent;
}

Result<Json> parse_json(std::string_view text, int max_depth) {
  if (measure_json(text).depth > max_depth) {
    return invalid("the JSON is nested over ", max_depth, " deep");
  }
  Json value = Json::parse(text, nullptr, false);
  if (value.is_discarded()) return invalid("the text is not valid JSON, or is cut short");
  return value;
}

}  // namespace xlfs
