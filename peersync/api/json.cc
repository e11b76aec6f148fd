#include "peersync/api/json.h"

#include "engine/base/text.h"

namespace xlfs {
namespace {

// The library's own way, a callback, takes quadratic time on a long list of objects.
bool is_deeper(std::string_view text, int max_depth) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size() && depth <= max_depth; ++i) {
    const char c = text[i];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      i += c == '\\' ? 1 : 0;
    } else if (c == '[' || c == '{') {
      ++depth;
    } else if (c == ']' || c == '}') {
      --depth;
    }
  }
  return depth > max_depth;
}

}  // namespace

Result<Json> parse_json(std::string_view text, int max_depth) {
  if (is_deeper(text, max_depth)) {
    return Error{ErrorCode::kInvalidArgument,
                 concat("the JSON is nested over ", max_depth, " deep")};
  }
  Json value = Json::parse(text, nullptr, false);
  if (value.is_discarded())
    return Error{ErrorCode::kInvalidArgument, "the text is not valid JSON, or is cut short"};
  return value;
}

}  // namespace xlfs
