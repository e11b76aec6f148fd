#include "peersync/iam/policy.h"

#include <doctest/doctest.h>

#include "engine/base/text.h"

namespace xlfs::iam {
namespace {

constexpr Verdict kAllowed = Verdict::kAllowed;
constexpr Verdict kDenied = Verdict::kDenied;
constexpr Verdict kSilent = Verdict::kUnmentioned;

std::optional<std::vector<std::string>> facts(std::string_view key) {
  static const Conditions kKnown = {{"aws:username", {"a*"}},
                                    {"aws:SourceIp", {"10.1.2.3"}},
                                    {"aws:CurrentTime", {"2030-01-01T00:00:00Z"}},
                                    {"aws:SecureTransport", {"false"}},
                                    {"aws:groups", {"red", "blue"}},
                                    {"s3:max-keys", {"100"}},
                                    {"s3:prefix", {"home/a*/x"}}};
  const auto found = kKnown.find(key);
  return found == kKnown.end() ? std::vector<std::string>() : found->second;
}

Policy policy_of(std::string_view statements) {
  return parse_policy(concat(R"({"Statement":[)", statements, "]}")).take();
}

Verdict ask(std::string_view statements, const std::string& action, std::string_view path) {
  return policy_of(statements)
      .judge({{{action, path.empty() ? "" : concat(kS3Arn, path)}}, "a*", facts});
}

TEST_CASE("actions and resources are matched as patterns, and a denial wins") {
  struct Row {
    const char* statement;
    const char* action;
    const char* path;
    Verdict expected;
  };
  const std::vector<Row> rows = {
      {R"("Action":"s3:Get*","Resource":"arn:aws:s3:::b/*")", "s3:GetObject", "b/k", kAllowed},
      {R"("Action":"S3:getobject","Resource":"arn:aws:s3:::b/*")", "s3:GetObject", "b/k", kAllowed},
      {R"("Action":"s3:Get*","Resource":"arn:aws:s3:::b/*")", "s3:PutObject", "b/k", kSilent},
      {R"("Action":"s3:*","Resource":"arn:aws:s3:::b/*")", "s3:GetObject", "bb/k", kSilent},
      {R"("Action":"s3:*","Resource":"arn:aws:s3:::b/*")", "s3:ListBucket", "b", kAllowed},
      {R"("Action":"s3:*","Resource":"arn:aws:s3:::b")", "s3:GetObject", "b/k", kSilent},
      {R"("Action":"s3:*","Resource":"arn:aws:s3:::b/K")", "s3:GetObject", "b/k", kSilent},
      {R"("Action":"s3:*","Resource":"arn:aws:s3:::b/?.x")", "s3:GetObject", "b/é.x", kAllowed},
      {R"("Action":"s3:*","Resource":"arn:aws:s3:::b/${*}")", "s3:GetObject", "b/k", kSilent},
      {R"("Action":"s3:*","Resource":"arn:aws:s3:::b/${aws:username}/*")", "s3:GetObject", "b/a*/k",
       kAllowed},
      {R"("Action":"s3:*","Resource":"arn:aws:s3:::b/${aws:username}/*")", "s3:GetObject", "b/ab/k",
       kSilent},
      {R"("Action":"s3:*","Resource":"arn:aws:s3:::b/${jwt:sub}*")", "s3:GetObject", "b/k",
       kSilent},
      {R"("NotAction":"s3:Put*","Resource":"*")", "s3:GetObject", "b/k", kAllowed},
      {R"("NotAction":"s3:Put*","Resource":"*")", "s3:PutObject", "b/k", kSilent},
      {R"("Action":"s3:*","NotResource":"arn:aws:s3:::b/*")", "s3:GetObject", "c/k", kAllowed},
      {R"("Action":"s3:*","NotResource":"arn:aws:s3:::b/*")", "s3:GetObject", "b/k", kSilent},
      {R"("Action":"admin:*")", "admin:CreateUser", "", kAllowed},
      {R"("Action":"*","Resource":"*")", "admin:CreateUser", "", kAllowed},
      {R"("Action":"*","Resource":"arn:aws:s3:::*")", "admin:CreateUser", "", kSilent},
      {R"("NotAction":"s3:Put*","NotResource":"arn:aws:s3:::b")", "admin:CreateUser", "", kSilent},
      {R"("Action":"s3:*")", "s3:GetObject", "b/k", kSilent},
  };
  for (const Row& row : rows) {
    CAPTURE(std::string(row.statement));
    CHECK(ask(concat(R"({"Effect":"Allow",)", row.statement, '}'), row.action, row.path) ==
          row.expected);
    if (row.expected != kAllowed) continue;
    const std::string both = concat(R"({"Effect":"Deny",)", row.statement,
                                    R"(},{"Effect":"Allow",)", row.statement, '}');
    CHECK(ask(both, row.action, row.path) == kDenied);
  }
}

TEST_CASE("a condition that xlfs cannot judge never grants, and never lifts a denial") {
  const std::vector<std::pair<const char*, Truth>> rows = {
      {R"("StringEquals":{"AWS:UserName":["x","a*"]})", Truth::kYes},
      {R"("StringEquals":{"s3:prefix":"home/*"})", Truth::kNo},
      {R"("StringEqualsIgnoreCase":{"aws:username":"A*"})", Truth::kYes},
      {R"("StringLike":{"s3:prefix":"home/${aws:username}/*"})", Truth::kYes},
      {R"("StringNotLike":{"s3:prefix":["home/*","x"]})", Truth::kNo},
      {R"("StringEquals":{"aws:Referer":"x"})", Truth::kNo},
      {R"("StringNotEquals":{"aws:Referer":"x"})", Truth::kYes},
      {R"("StringEqualsIfExists":{"aws:Referer":"x"})", Truth::kYes},
      {R"("Null":{"aws:Referer":true})", Truth::kYes},
      {R"("Null":{"s3:prefix":"true"})", Truth::kNo},
      {R"("Bool":{"aws:SecureTransport":false})", Truth::kYes},
      {R"("NumericLessThan":{"s3:max-keys":100})", Truth::kNo},
      {R"("NumericLessThanEquals":{"s3:max-keys":"100"})", Truth::kYes},
      {R"("NumericEquals":{"s3:max-keys":100.0})", Truth::kYes},
      {R"("NumericLessThan":{"s3:max-keys":"100.5"})", Truth::kYes},
      {R"("NumericLessThan":{"s3:max-keys":"inf"})", Truth::kUnknown},
      {R"("DateEquals":{"aws:CurrentTime":"2030-01-01T01:30:00+0130"})", Truth::kYes},
      {R"("DateEquals":{"aws:CurrentTime":"2029-12-31T23:00:00-01"})", Truth::kYes},
      {R"("DateEquals":{"aws:CurrentTime":"2030-01-01"})", Truth::kYes},
      {R"("DateGreaterThan":{"aws:CurrentTime":"2030-01-01T00:30:00+01:00"})", Truth::kYes},
      {R"("IpAddress":{"aws:SourceIp":"10.1.2.0/31"})", Truth::kNo},
      {R"("IpAddress":{"aws:SourceIp":["fe80::/10","10.1.2.0/30"]})", Truth::kYes},
      {R"("NotIpAddress":{"aws:SourceIp":"10.0.0.0/8"})", Truth::kNo},
      {R"("ForAnyValue:StringEquals":{"aws:groups":"red"})", Truth::kYes},
      {R"("ForAllValues:StringEquals":{"aws:groups":"red"})", Truth::kNo},
      {R"("Bool":{"aws:SecureTransport":false},"Null":{"s3:prefix":true})", Truth::kNo},
      {R"("StringEquals":{"jwt:sub":"x"})", Truth::kUnknown},
      {R"("StringNotEqualsIfExists":{"jwt:sub":"x"})", Truth::kUnknown},
      {R"("Null":{"jwt:sub":true})", Truth::kUnknown},
      {R"("ArnLike":{"aws:username":"*"})", Truth::kUnknown},
      {R"("StringNotEquals":{"s3:prefix":"${ldap:user}"})", Truth::kUnknown},
      {R"("NotIpAddress":{"aws:SourceIp":"10.0.0.0/33"})", Truth::kUnknown},
  };
  for (const auto& row : rows) {
    CAPTURE(std::string(row.first));
    const std::string rest =
        concat(R"("Action":"s3:*","Resource":"*","Condition":{)", row.first, "}}");
    CHECK(ask(R"({"Effect":"Allow",)" + rest, "s3:GetObject", "b/k") ==
          (row.second == Truth::kYes ? kAllowed : kSilent));
    CHECK(ask(R"({"Effect":"Deny",)" + rest, "s3:GetObject", "b/k") ==
          (row.second == Truth::kNo ? kSilent : kDenied));
    CHECK(policy_of(R"({"Effect":"Deny",)" + rest).check().ok() == (row.second != Truth::kUnknown));
  }
}

TEST_CASE("a policy reads the same however it was saved") {
  const std::string clean =
      R"({"Statement":[{"Action":["s3:GetObject"],"Effect":"Allow","Resource":["*"]}],"Version":"2012-10-17"})";
  CHECK(canonical_policy("\xEF\xBB\xBF\r\n{\r\n\t\"version\": \"2012-10-17\",\r\n\"statement\": "
                         "{\"effect\": \"allow\",\r\n"
                         "\"action\": \"s3:getobject\", \"RESOURCE\": \"*\"}}\r\n\r\n") == clean);
}

TEST_CASE("a faulty policy is refused with its fault") {
  const std::vector<std::pair<const char*, const char*>> rows = {
      {"{\n\"Statement\": [,]}", "line 2"},
      {"\xFF\xFE{", "UTF-16"},
      {"[[[[[[[[[[[[1]]]]]]]]]]]]", "nested"},
      {"{}", "no Statement"},
      {R"({"Statement":{"Effect":"Allow","Action":"s3:*","Resource":"*","Conditions":{}}})",
       "Conditions"},
      {R"({"Statement":{"Effect":"Deny","Effect":"Allow","Action":"s3:*","Resource":"*"}})",
       "twice"},
      {R"({"Statement":{"Effect":"Deny","Action":"s3:DeleteObjects","Resource":"*"}})",
       "s3:DeleteObjects"},
      {R"({"Statement":{"Effect":"Deny","Action":"s3:*","Resource":"bucket/*"}})", "must be like"},
      {R"({"Statement":{"Effect":"Allow","Action":"s3:*"}})", "needs a Resource"},
      {R"({"Statement":{"Effect":"Allow","Action":"s3:*","Resource":"*","NotPrincipal":"bob"}})",
       "NotPrincipal"},
  };
  for (const auto& row : rows) {
    const auto policy = parse_policy(row.first);
    const Result<void> outcome = policy ? policy->check() : policy.error();
    REQUIRE(!outcome.ok());
    CAPTURE(outcome.error().message);
    CHECK(outcome.error().message.find(row.second) != std::string::npos);
  }
  CHECK(compile_policy("damaged")->judge({{{"s3:GetObject", "arn:aws:s3:::b/k"}}, "", facts}) ==
        kDenied);
}

}  // namespace
}  // namespace xlfs::iam
