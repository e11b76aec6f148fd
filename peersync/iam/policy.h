#pragma once

#include "peersync/auth/access.h"
#include "peersync/iam/condition.h"

namespace xlfs::iam {

using Verdict = Directory::Verdict;

// A denial wins, and then an allowance.
inline Verdict combine(Verdict a, Verdict b) {
  return a < b ? b : a;
}

constexpr std::string_view kS3Arn = "arn:aws:s3:::";
constexpr std::string_view kTablesArn = "arn:aws:s3tables:::";

// What a policy is asked.
struct Question {
  // Rights that each suffice for it.
  struct Right {
    std::string action;
    // Empty for an admin action.
    std::string arn;
    // Denying it denies the request, but allowing it is not enough.
    bool only_restricts = false;
  };
  std::vector<Right> rights;
  // Empty for an anonymous caller.
  std::string user;
  Facts facts;
};

// Patterns, and whether a statement is about all that they do not match.
struct Selection {
  std::vector<std::string> patterns;
  bool inverted = false;

  // Whether a pattern matches the action, in any letter case. It ignores `inverted`.
  bool lists(std::string_view action) const;
};

struct Statement {
  std::string id;
  bool allows = false;
  Selection principals;
  Selection actions;
  Selection resources;
  std::vector<Condition> conditions;
};

struct Policy {
  std::string id;
  std::vector<Statement> statements;

  Verdict judge(const Question& question) const;
  // Refuses what xlfs could not enforce as written. `bucket` is given for a bucket's policy, which
  // names principals and only that bucket.
  Result<void> check(std::string_view bucket = {}) const;
};

// Takes any letter case, and a byte order mark. What it does not know in a condition is kept.
Result<Policy> parse_policy(std::string_view text);
std::string format_policy(const Policy& policy);
// For a stored document. Null if it is empty. One that cannot be read denies everything, since it
// may have been a denial.
std::shared_ptr<const Policy> compile_policy(std::string_view document);
// As format_policy() writes it, or unchanged if it cannot be read.
std::string canonical_policy(std::string_view document);

// The usual spelling, whatever the letter case, or `action` itself if it is not one of S3's.
std::string canonical_action(std::string_view action);

// The documents of readonly, readwrite and the like, by name. MinIO's lack the actions of tables.
enum class Edition { kXlfs, kMinio };
std::map<std::string, std::string, std::less<>> built_in_policies(Edition edition = Edition::kXlfs);

}  // namespace xlfs::iam
