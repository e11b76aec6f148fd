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
  // A policy that allows any one of the rights allows the request.
  struct Right {
    std::string action;
    // Empty for an admin action.
    std::string arn;
    // Denying this right denies the request, but allowing it is not enough.
    bool only_restricts = false;
  };
  std::vector<Right> rights;
  // Empty for an anonymous caller.
  std::string user;
  Facts facts;
};

// A list of patterns. If `inverted`, as for NotAction, it selects all that they do not match.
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
  // must name principals, and only that bucket.
  Result<void> check(std::string_view bucket = {}) const;
};

// Takes any letter case, and a byte order mark. Unknown condition operators and keys are kept.
Result<Policy> parse_policy(std::string_view text);
// Whether the document is null, or sets no field. To MinIO, a service account with such a policy
// has none. A policy that has a Version, or an empty list of statements, allows nothing instead.
bool is_blank_policy(std::string_view text);
std::string format_policy(const Policy& policy);
// Parses a stored document, and gives null if it is empty. A document that cannot be read denies
// everything, since it may have been a denial.
std::shared_ptr<const Policy> compile_policy(std::string_view document);
// As format_policy() writes it, or unchanged if it cannot be read.
std::string canonical_policy(std::string_view document);

// The usual spelling, whatever the letter case, or `action` itself if it is not one of S3's.
std::string canonical_action(std::string_view action);

// The documents of readonly, readwrite and the like, by name. MinIO's lack the actions of tables.
enum class Edition { kXlfs, kMinio };
std::map<std::string, std::string, std::less<>> built_in_policies(Edition edition = Edition::kXlfs);

}  // namespace xlfs::iam
