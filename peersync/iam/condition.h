#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The conditions and patterns of IAM's policy language.
namespace xlfs::iam {

// kUnknown means that xlfs cannot tell. It never grants access, and never lifts a denial.
enum class Truth { kNo, kUnknown, kYes };

inline Truth truth(bool holds) {
  return holds ? Truth::kYes : Truth::kNo;
}
inline Truth both(Truth a, Truth b) {
  return a < b ? a : b;
}
inline Truth either(Truth a, Truth b) {
  return a < b ? b : a;
}
inline Truth opposite(Truth a) {
  return a == Truth::kUnknown ? a : truth(a == Truth::kNo);
}

// Gives a request's values for a key, spelt as by canonical_key(). The list is empty if the request
// has no such value, and absent if that cannot be known.
using Facts = std::function<std::optional<std::vector<std::string>>(std::string_view key)>;

// Both give the usual spelling of a name in any letter case, or "" if xlfs does not know it.
std::string canonical_key(std::string_view key);
std::string canonical_operator(std::string_view name);
// A number or date as the operator, and MinIO, can read it: "1000" for "1000.0", and a time in RFC
// 3339 for one whose zone is "+0000". Any other value is unchanged.
std::string canonical_value(std::string_view operator_name, const std::string& value);

// '*' is any text and '?' one character.
bool matches_wildcard(std::string_view pattern, std::string_view text);
// The same after replacing each ${KEY}. A wildcard in the key's value is plain text.
Truth matches_pattern(std::string_view pattern, std::string_view text, const Facts& facts);
// The first ${KEY} whose key xlfs does not know.
std::optional<std::string> unknown_variable(std::string_view pattern);

struct Condition {
  // Such as "ForAnyValue:StringLikeIfExists". Both are canonical if they are known.
  std::string name;
  std::string key;
  std::vector<std::string> values;

  Truth holds(const Facts& facts) const;
  // Says why the condition could never be evaluated, or gives "".
  std::string flaw() const;
};

}  // namespace xlfs::iam
