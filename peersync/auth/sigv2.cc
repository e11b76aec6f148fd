#include "peersync/auth/sigv2.h"

#include <set>

#include "peersync/http/syntax.h"
#include "peersync/protocol/crypto.h"

namespace xlfs::sigv2 {

void move_fields_to_headers(http::Request& request) {
  if (!request.query.contains(kAccessKeyParameter)) return;
  std::erase_if(request.query, [&request](const auto& parameter) {
    const std::string name = to_lower(parameter.first);
    if ((!name.starts_with("x-amz-") && name != "content-type" && name != "content-md5") ||
        !http::is_valid_field(name, parameter.second))
      return false;
    if (!request.headers.has(name)) request.headers.add(name, parameter.second);
    return true;
  });
}

std::string string_to_sign(const http::Request& request, std::string_view path) {
  static const std::set<std::string_view> kUnsigned = {kAccessKeyParameter,
                                                       kExpiresParameter,
                                                       kSignatureParameter,
                                                       "continuation-token",
                                                       "delimiter",
                                                       "encoding-type",
                                                       "fetch-owner",
                                                       "key-marker",
                                                       "list-type",
                                                       "marker",
                                                       "max-keys",
                                                       "max-parts",
                                                       "max-uploads",
                                                       "part-number-marker",
                                                       "prefix",
                                                       "start-after",
                                                       "upload-id-marker",
                                                       "version-id-marker"};
  std::map<std::string, std::string> amz_headers;
  for (const auto& [given, value] : request.headers) {
    const std::string name = to_lower(given);
    if (!name.starts_with("x-amz-")) continue;
    const auto [entry, is_first] = amz_headers.try_emplace(name);
    entry->second += concat(is_first ? "" : ",", trim(value));
  }
  std::string text =
      concat(request.method, '\n', request.headers.get("content-md5"), '\n',
             request.headers.get("content-type"), '\n', request.parameter(kExpiresParameter), '\n');
  for (const auto& [name, value] : amz_headers) text += concat(name, ':', value, '\n');
  text += path;
  char separator = '?';
  for (const auto& [name, value] : request.query) {
    if (kUnsigned.contains(name)) continue;
    // Values are signed unencoded, so one could otherwise swallow the version that is signed after
    // it.
    const bool swallows = value.find("&versionId=") != std::string::npos;
    text += concat(std::exchange(separator, '&'), name, value.empty() ? "" : "=",
                   swallows ? http::encode_component(value) : value);
  }
  return text;
}

std::string sign(std::string_view secret, std::string_view text) {
  return to_base64(hmac_sha1(secret, text));
}

}  // namespace xlfs::sigv2
