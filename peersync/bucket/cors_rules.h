#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/result.h"

namespace xlfs {

// The name of the bucket setting that holds a CORSConfiguration.
constexpr std::string_view kCorsSetting = "XlfsCorsXML";

// What pages from other origins may ask of a bucket.
struct CorsRule {
  // An origin or a header may have one '*', which is any text.
  std::vector<std::string> origins;
  std::vector<std::string> methods;
  std::vector<std::string> headers;
  std::vector<std::string> exposed_headers;
  std::optional<uint64_t> max_age_s;

  // `asked_headers` is the value of Access-Control-Request-Headers.
  bool allows(std::string_view origin, std::string_view method,
              std::string_view asked_headers) const;
};

Result<std::vector<CorsRule>> parse_cors(std::string_view document);
// A client's document as it is to be stored.
Result<std::string> accept_cors(std::string_view document);
// Fails unless the text can be one of a rule's origins or headers.
Result<void> check_cors_pattern(std::string_view pattern);

}  // namespace xlfs
