#include "engine/base/text.h"
#include "peersync/iam/policy.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

using namespace iam;

// The first line is what is asked about, and the rest a policy.
void fuzz(std::string_view input) {
  const std::string asked(input.substr(0, input.find('\n')));
  const std::string_view text = input.substr(asked.size());
  const Facts facts = [&asked](std::string_view) { return std::vector<std::string>{asked}; };
  const Question question{{{"s3:GetObject", concat(kS3Arn, asked)}}, asked, facts};

  // Most bytes are no JSON, so they are also tried as a pattern and in conditions.
  static_cast<void>(matches_pattern(text, asked, facts));
  for (const char* name :
       {"StringLike", "NotIpAddress", "DateLessThan", "ForAllValues:NumericEquals"}) {
    const std::string value = canonical_value(name, std::string(trim(text)));
    invariant(canonical_value(name, value) == value, "a stored value reads differently");
    const Condition condition{name, "aws:Referer", {value}};
    static_cast<void>(condition.holds(facts));
    static_cast<void>(condition.flaw());
  }

  static_cast<void>(is_blank_policy(text));
  auto policy = parse_policy(text);
  if (!policy) return;
  static_cast<void>(policy->check());
  static_cast<void>(policy->check("bucket"));
  const std::string stored = format_policy(*policy);
  const auto again = parse_policy(stored);
  invariant(again.ok() && format_policy(*again) == stored, "a stored policy reads differently");
  invariant(again->judge(question) == policy->judge(question),
            "a stored policy judges differently");

  const bool denied = policy->judge(question) == Verdict::kDenied;
  for (Statement& statement : policy->statements)
    statement.conditions.push_back({"StringEquals", "unknown:key", {asked}});
  invariant(policy->judge(question) == (denied ? Verdict::kDenied : Verdict::kUnmentioned),
            "an unknown condition granted, or lifted a denial");
}

Seeds seeds() {
  Seeds seeds;
  for (const auto& [name, document] : built_in_policies())
    seeds.push_back("bucket/key\n" + canonical_policy(document));
  return seeds;
}

const Fuzzer kFuzzer("policy", fuzz, seeds);

}  // namespace
}  // namespace xlfs
