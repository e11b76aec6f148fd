#include "peersync/iam/condition.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "engine/base/time_format.h"
#include "peersync/protocol/crypto.h"

namespace xlfs::iam {
namespace {

// The known condition keys. A key that ends in '/' is followed by a tag's name.
constexpr std::string_view kKeys =
    "aws:CurrentTime aws:EpochTime aws:Referer aws:SecureTransport aws:SourceIp aws:UserAgent "
    "aws:groups aws:principaltype aws:userid aws:username s3:ExistingObjectTag/ "
    "s3:RequestObjectTag/ s3:RequestObjectTagKeys s3:authType s3:delimiter s3:max-keys "
    "s3:object-lock-legal-hold s3:object-lock-mode s3:object-lock-remaining-retention-days "
    "s3:object-lock-retain-until-date s3:prefix s3:signatureAge s3:signatureversion s3:versionid "
    "s3:x-amz-content-sha256 s3:x-amz-copy-source s3:x-amz-metadata-directive "
    "s3:x-amz-server-side-encryption s3:x-amz-server-side-encryption-aws-kms-key-id "
    "s3:x-amz-server-side-encryption-customer-algorithm s3:x-amz-storage-class "
    "s3tables:namespace s3tables:tableName s3tables:viewName";

enum class Type { kText, kFolded, kLike, kBinary, kNumber, kDate, kBool, kAddress, kNull };
enum Order { kLess = 1, kEqual = 2, kGreater = 4 };

struct Comparison {
  std::string_view name;
  Type type;
  bool negated = false;
  int orders = kEqual;
};

constexpr auto kComparisons = std::to_array<Comparison>({
    {"StringEquals", Type::kText},
    {"StringNotEquals", Type::kText, true},
    {"StringEqualsIgnoreCase", Type::kFolded},
    {"StringNotEqualsIgnoreCase", Type::kFolded, true},
    {"StringLike", Type::kLike},
    {"StringNotLike", Type::kLike, true},
    {"BinaryEquals", Type::kBinary},
    {"NumericEquals", Type::kNumber},
    {"NumericNotEquals", Type::kNumber, true},
    {"NumericLessThan", Type::kNumber, false, kLess},
    {"NumericLessThanEquals", Type::kNumber, false, kLess | kEqual},
    {"NumericGreaterThan", Type::kNumber, false, kGreater},
    {"NumericGreaterThanEquals", Type::kNumber, false, kGreater | kEqual},
    {"DateEquals", Type::kDate},
    {"DateNotEquals", Type::kDate, true},
    {"DateLessThan", Type::kDate, false, kLess},
    {"DateLessThanEquals", Type::kDate, false, kLess | kEqual},
    {"DateGreaterThan", Type::kDate, false, kGreater},
    {"DateGreaterThanEquals", Type::kDate, false, kGreater | kEqual},
    {"Bool", Type::kBool},
    {"IpAddress", Type::kAddress},
    {"NotIpAddress", Type::kAddress, true},
    {"Null", Type::kNull},
});

constexpr std::string_view kForAll = "ForAllValues:";
constexpr std::string_view kForAny = "ForAnyValue:";
constexpr std::string_view kIfExists = "IfExists";

struct Operator {
  std::string_view quantifier;
  const Comparison* comparison = nullptr;
  bool if_exists = false;
};

Operator parse_operator(std::string_view name) {
  const std::string lower = to_lower(name);
  std::string_view rest = lower;
  Operator parsed;
  for (const std::string_view quantifier : {kForAll, kForAny}) {
    if (!parsed.quantifier.empty() || !rest.starts_with(to_lower(quantifier))) continue;
    parsed.quantifier = quantifier;
    rest.remove_prefix(quantifier.size());
  }
  parsed.if_exists = rest.ends_with(to_lower(kIfExists));
  if (parsed.if_exists) rest.remove_suffix(kIfExists.size());
  for (const Comparison& comparison : kComparisons) {
    if (rest.size() == comparison.name.size() && rest == to_lower(comparison.name)) {
      parsed.comparison = &comparison;
    }
  }
  return parsed;
}

// An element of a pattern is a byte, or one of the two wildcards, whose values are above 255.
using Pattern = std::u16string;
constexpr char16_t kAnyText = 256;
constexpr char16_t kAnyCharacter = 257;

void append(Pattern& pattern, std::string_view text, bool with_wildcards) {
  for (const char c : text) {
    const bool wild = with_wildcards && (c == '*' || c == '?');
    pattern += wild ? (c == '*' ? kAnyText : kAnyCharacter) : static_cast<unsigned char>(c);
  }
}

bool matches(const Pattern& pattern, std::string_view text) {
  size_t in_pattern = 0;
  size_t in_text = 0;
  // Only the last '*' is ever retried, so no pattern takes more than quadratic time.
  size_t after_star = Pattern::npos;
  size_t star_end = 0;
  const auto width = [text](size_t at) {
    return std::max<size_t>(1, utf8_length(text.substr(at)));
  };
  while (in_text < text.size()) {
    const int wanted = in_pattern < pattern.size() ? pattern[in_pattern] : -1;
    if (wanted == kAnyText) {
      after_star = ++in_pattern;
      star_end = in_text;
    } else if (wanted == kAnyCharacter || wanted == static_cast<unsigned char>(text[in_text])) {
      in_text += wanted == kAnyCharacter ? width(in_text) : 1;
      ++in_pattern;
    } else if (after_star != Pattern::npos) {
      in_pattern = after_star;
      in_text = star_end += width(star_end);
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of(kAnyText, in_pattern) == Pattern::npos;
}

// Takes the next ${NAME} and the text before it off `rest`. Gives that text, and NAME.
std::pair<std::string_view, std::optional<std::string_view>> next_variable(std::string_view& rest) {
  const size_t open = rest.find("${");
  const size_t close = rest.find('}', open);
  if (close == std::string_view::npos) return {std::exchange(rest, {}), std::nullopt};
  const std::pair found{rest.substr(0, open), rest.substr(open + 2, close - open - 2)};
  rest.remove_prefix(close + 1);
  return found;
}

bool is_escape(std::string_view variable) {
  return variable == "*" || variable == "?" || variable == "$";
}

Truth matches_expanded(std::string_view source, std::string_view text, const Facts& facts,
                       Type type) {
  const auto fold = [type](std::string_view piece) {
    return type == Type::kFolded ? to_lower(piece) : std::string(piece);
  };
  Pattern pattern;
  while (!source.empty()) {
    const auto [before, variable] = next_variable(source);
    append(pattern, fold(before), type == Type::kLike);
    if (!variable) break;
    if (is_escape(*variable)) {
      append(pattern, *variable, false);
      continue;
    }
    const std::string key = canonical_key(*variable);
    const auto values = key.empty() ? std::nullopt : facts(key);
    if (!values || values->size() > 1) return Truth::kUnknown;
    if (values->empty()) return Truth::kNo;
    append(pattern, fold(values->front()), false);
  }
  return truth(matches(pattern, fold(text)));
}

// IPv4 is mapped into IPv6.
struct Network {
  std::array<unsigned char, 16> address{};
  unsigned bits = 128;
};

std::optional<Network> parse_network(std::string_view text) {
  const size_t slash = text.find('/');
  const std::string host(text.substr(0, slash));
  const bool is_v4 = host.find(':') == std::string::npos;
  Network network;
  if (inet_pton(AF_INET6, (is_v4 ? "::ffff:" + host : host).c_str(), network.address.data()) != 1) {
    return std::nullopt;
  }
  if (slash == std::string_view::npos) return network;
  const auto bits = parse_integer<uint8_t>(text.substr(slash + 1));
  if (!bits || *bits > (is_v4 ? 32 : 128)) return std::nullopt;
  network.bits = *bits + (is_v4 ? 96U : 0U);
  return network;
}

Truth is_within(std::string_view address, std::string_view range) {
  const auto inner = parse_network(address);
  const auto outer = parse_network(range);
  if (!inner || !outer) return Truth::kUnknown;
  for (unsigned bit = 0; bit < outer->bits; ++bit) {
    const unsigned differing = inner->address.at(bit / 8) ^ outer->address.at(bit / 8);
    if ((differing & (0x80U >> (bit % 8))) != 0) return Truth::kNo;
  }
  return Truth::kYes;
}

// A long double holds every 64-bit integer exactly.
std::optional<long double> parse_decimal(std::string_view text) {
  long double number = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, number);
  const bool is_number = parsed.ec == std::errc() && parsed.ptr == end && std::isfinite(number);
  return is_number ? std::optional(number) : std::nullopt;
}

// Dates are in seconds, and truth values 0 or 1.
std::optional<long double> as_number(Type type, std::string_view text) {
  if (type == Type::kBool || type == Type::kNull) {
    const std::string word = to_lower(text);
    return word == "true" || word == "false" ? std::optional<long double>(word == "true" ? 1 : 0)
                                             : std::nullopt;
  }
  if (const auto time = type == Type::kDate ? parse_rfc3339(text) : std::nullopt) {
    return std::chrono::floor<std::chrono::seconds>(time->time_since_epoch()).count();
  }
  return parse_decimal(text);
}

bool is_textual(Type type) {
  return type == Type::kText || type == Type::kFolded || type == Type::kLike;
}

Truth compare(const Comparison& how, std::string_view given, std::string_view wanted,
              const Facts& facts) {
  if (is_textual(how.type)) return matches_expanded(wanted, given, facts, how.type);
  if (how.type == Type::kAddress) return is_within(given, wanted);
  if (how.type == Type::kBinary) return truth(to_base64(given) == wanted);
  const auto left = as_number(how.type, given);
  const auto right = as_number(how.type, wanted);
  if (!left || !right) return Truth::kUnknown;
  const Order unequal = *left < *right ? kLess : kGreater;
  return truth((how.orders & (*left == *right ? kEqual : unequal)) != 0);
}

}  // namespace

std::string canonical_key(std::string_view key) {
  const size_t slash = key.find('/');
  const std::string head =
      to_lower(slash == std::string_view::npos ? key : key.substr(0, slash + 1));
  for (const std::string_view known : split(kKeys, ' ')) {
    if (known.size() == head.size() && to_lower(known) == head)
      return concat(known, key.substr(head.size()));
  }
  return "";
}

std::string canonical_operator(std::string_view name) {
  const Operator parsed = parse_operator(name);
  if (parsed.comparison == nullptr) return "";
  return concat(parsed.quantifier, parsed.comparison->name, parsed.if_exists ? kIfExists : "");
}

std::string canonical_value(std::string_view operator_name, const std::string& value) {
  const Comparison* how = parse_operator(operator_name).comparison;
  if (how == nullptr || (how->type != Type::kNumber && how->type != Type::kDate) ||
      parse_integer<int64_t>(value))
    return value;
  if (const auto number = parse_decimal(value)) {
    const bool is_whole = *number == std::trunc(*number) && std::abs(*number) < 0x1p63L;
    return is_whole ? concat(static_cast<int64_t>(*number)) : value;
  }
  if (how->type != Type::kDate || value.size() < 2 || parse_rfc3339(value)) return value;
  // ISO 8601 also allows the zones +0100 and +01, and a day alone.
  for (const std::string& spelling :
       {std::string(value).insert(value.size() - 2, ":"), value + ":00", value + "T00:00:00Z"}) {
    if (const auto time = parse_rfc3339(spelling)) return format_rfc3339(*time);
  }
  return value;
}

bool matches_wildcard(std::string_view pattern, std::string_view text) {
  Pattern compiled;
  append(compiled, pattern, true);
  return matches(compiled, text);
}

Truth matches_pattern(std::string_view pattern, std::string_view text, const Facts& facts) {
  return matches_expanded(pattern, text, facts, Type::kLike);
}

std::optional<std::string> unknown_variable(std::string_view pattern) {
  while (const auto variable = next_variable(pattern).second) {
    if (!is_escape(*variable) && canonical_key(*variable).empty())
      return concat("${", *variable, '}');
  }
  return std::nullopt;
}

Truth Condition::holds(const Facts& facts) const {
  const Operator parsed = parse_operator(name);
  if (parsed.comparison == nullptr || values.empty() || canonical_key(key).empty())
    return Truth::kUnknown;
  const Comparison& how = *parsed.comparison;
  auto given = facts(key);
  if (!given) return Truth::kUnknown;
  if (how.type == Type::kNull) given = {{given->empty() ? "true" : "false"}};
  if (given->empty() && parsed.if_exists) return Truth::kYes;
  const bool for_all = parsed.quantifier.empty() ? how.negated : parsed.quantifier == kForAll;
  Truth outcome = truth(for_all);
  for (const std::string& value : *given) {
    Truth found = Truth::kNo;
    for (const std::string& wanted : values)
      found = either(found, compare(how, value, wanted, facts));
    if (how.negated) found = opposite(found);
    outcome = for_all ? both(outcome, found) : either(outcome, found);
  }
  return outcome;
}

std::string Condition::flaw() const {
  const Comparison* how = parse_operator(name).comparison;
  if (how == nullptr) return concat("xlfs does not know the condition operator ", name);
  if (canonical_key(key).empty()) return concat("xlfs does not know the condition key ", key);
  if (values.empty()) return concat(name, ' ', key, " needs a value");
  for (const std::string& value : values) {
    if (const auto variable = unknown_variable(value))
      return "xlfs does not know the variable " + *variable;
    const bool usable =
        how->type == Type::kAddress
            ? parse_network(value).has_value()
            : is_textual(how->type) || how->type == Type::kBinary || as_number(how->type, value);
    if (!usable) return concat(name, " cannot compare with \"", value, '"');
  }
  return "";
}

}  // namespace xlfs::iam
