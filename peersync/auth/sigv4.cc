#include "peersync/auth/sigv4.h"

#include "engine/base/digest.h"
#include "engine/base/time_format.h"
#include "peersync/protocol/crypto.h"

namespace xlfs::sigv4 {
namespace {

std::string squeeze_blanks(std::string_view value) {
  std::string squeezed;
  for (const char c : trim(value)) {
    const bool blank = c == ' ' || c == '\t';
    if (!blank || !squeezed.ends_with(' ')) squeezed += blank ? ' ' : c;
  }
  return squeezed;
}

std::string canonical_headers(const Message& message) {
  std::map<std::string, std::string, std::less<>> values;
  for (const auto& [name, value] : message.headers) {
    const auto [entry, is_first] = values.try_emplace(to_lower(name));
    entry->second += concat(is_first ? "" : ",", squeeze_blanks(value));
  }
  std::string text;
  for (const std::string_view name : split(message.signed_headers, ';')) {
    // Each value is used once, so naming a header many times cannot multiply the work.
    const auto found = values.find(name);
    text += concat(name, ':', found == values.end() ? "" : std::exchange(found->second, {}), '\n');
  }
  return text;
}

std::string canonical_query(const Message& message) {
  if (!message.keeps_repeats_in_order) return http::format_query(message.parameters);
  std::multimap<std::string, std::string> sorted;
  for (const auto& [name, value] : message.parameters) {
    sorted.emplace(http::encode_component(name), http::encode_component(value));
  }
  std::string text;
  for (const auto& [name, value] : sorted)
    text += concat(text.empty() ? "" : "&", name, '=', value);
  return text;
}

}  // namespace

std::string format_time(Timestamp time) {
  std::string text = format_rfc3339(std::chrono::floor<std::chrono::seconds>(time));
  std::erase_if(text, [](char c) { return c == '-' || c == ':'; });
  return text;
}

std::optional<Timestamp> parse_time(std::string_view text) {
  if (text.size() != 16) return std::nullopt;
  return parse_rfc3339(concat(text.substr(0, 4), '-', text.substr(4, 2), '-', text.substr(6, 5),
                              ':', text.substr(11, 2), ':', text.substr(13)));
}

Signer::Signer(std::string_view secret, std::string_view time, std::string_view region,
               std::string_view service)
    : time_(time),
      scope_(concat(time.substr(0, 8), '/', region, '/', service, "/aws4_request")),
      key_(concat("AWS4", secret)) {
  for (const std::string_view step : split(scope_, '/')) key_ = hmac_sha256(key_, step);
}

std::string Signer::sign(std::string_view kind, std::string_view content) {
  previous_ =
      to_hex(hmac_sha256(key_, concat(kAlgorithm, kind, '\n', time_, '\n', scope_, '\n', content)));
  return previous_;
}

std::string Signer::sign_form_policy(std::string_view policy) const {
  return to_hex(hmac_sha256(key_, policy));
}

std::string Signer::sign_request(const Message& message) {
  const std::string path = message.encoded_path.empty() ? http::encode_path(message.path)
                                                        : std::string(message.encoded_path);
  return sign("", to_hex(sha256(concat(message.method, '\n', path, '\n', canonical_query(message),
                                       '\n', canonical_headers(message), '\n',
                                       message.signed_headers, '\n', message.payload))));
}

std::string Signer::sign_chunk(std::string_view chunk_sha256) {
  return sign("-PAYLOAD", concat(previous_, '\n', kEmptyPayload, '\n', to_hex(chunk_sha256)));
}

std::string Signer::sign_trailer(std::string_view trailer) {
  return sign("-TRAILER", concat(previous_, '\n', to_hex(sha256(trailer))));
}

}  // namespace xlfs::sigv4
