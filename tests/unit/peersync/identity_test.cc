#include <doctest/doctest.h>

#include <array>
#include <future>
#include <random>

#include "engine/api/bucket_settings.h"
#include "engine/base/text.h"
#include "engine/base/time_format.h"
#include "peersync/admin/iam_routes.h"
#include "peersync/group/minio_identities.h"
#include "peersync/iam/minio_policy.h"
#include "peersync/iam/policy_directory.h"
#include "peersync/iam/stored_records.h"
#include "peersync/state/system_files.h"
#include "tests/support/peersync/test_site.h"

namespace xlfs::iam {
namespace {

using std::chrono::minutes;

const Subject kAnn{Kind::kUser, "ann"};
const Subject kStaff{Kind::kGroup, "staff"};
const Subject kRobot{Kind::kServiceAccount, "robot"};

// The identities of one site, whose clock is off.
struct SiteIdentities : Clock {
  explicit SiteIdentities(minutes its_skew = {}) : skew(its_skew) {
    site.stop();
    reload();
  }

  Timestamp now() const override { return Clock::now() + skew; }
  void reload() { registry.emplace(site.store(), *this, logger, "root").load().take(); }

  void change(const std::function<void(Draft&)>& edit) {
    const auto applied = [&](Draft& draft) {
      edit(draft);
      return Result<void>();
    };
    registry->change(Writer::kClient, applied).take();
  }
  void set(const Subject& subject, std::string_view name, std::string_view value) {
    change([&](Draft& draft) { draft.set(subject, name, value); });
  }
  void hear(const SiteIdentities& other) {
    const Records theirs =
        parse_records(format_records(other.registry->read()->changed_after(0))).take();
    change([&](Draft& draft) {
      for (const auto& entry : theirs) draft.merge(entry.first, entry.second);
    });
  }
  Metadata values(const Subject& subject) const { return registry->read()->find(subject).values(); }

  minutes skew;
  TestSite site;
  Logger logger{Logger::Level::kOff};
  std::optional<Registry> registry;
};

void exchange(SiteIdentities& a, SiteIdentities& b) {
  for (int round = 0; round < 2; ++round) {
    a.hear(b);
    b.hear(a);
  }
}

TEST_CASE("a change to an identity beats what it has seen, whatever the clocks say") {
  SiteIdentities ahead(minutes(10));
  SiteIdentities behind(minutes(-10));
  ahead.set(kAnn, field::kMain, "first-secret");
  behind.hear(ahead);
  behind.set(kAnn, field::kMain, "second-secret");
  behind.set(kAnn, field::kDisabled, field::kSet);
  ahead.set(kAnn, "policy/readonly", field::kSet);
  exchange(ahead, behind);
  const Metadata merged = {{"main", "second-secret"}, {"disabled", "1"}, {"policy/readonly", "1"}};
  CHECK(ahead.values(kAnn) == merged);
  CHECK(behind.values(kAnn) == merged);
}

TEST_CASE("the removal of a user wins over what another site attached to it meanwhile") {
  SiteIdentities a;
  SiteIdentities b(minutes(10));
  a.set(kAnn, field::kMain, "first-secret");
  b.hear(a);
  a.set(kAnn, field::kMain, "");
  b.change([](Draft& draft) {
    draft.set(kAnn, "policy/consoleAdmin", field::kSet);
    draft.set(kStaff, field::kMain, field::kSet);
    draft.set(kStaff, "member/ann", field::kSet);
    draft.set(kRobot, field::kMain, "ann");
    draft.set(kRobot, field::kSecret, "robot-secret");
  });
  a.reload();
  exchange(a, b);
  for (const SiteIdentities* host : {&a, &b}) {
    CHECK(host->values(kAnn).empty());
    CHECK(host->values(kRobot).empty());
    CHECK(host->values(kStaff) == Metadata{{"main", "1"}});
  }
}

TEST_CASE("three sites with skewed clocks converge on their identities, and keep them") {
  std::array<SiteIdentities, 3> hosts{SiteIdentities(minutes(-7)), SiteIdentities(),
                                      SiteIdentities(minutes(7))};
  const std::vector<std::pair<Subject, std::string>> details = {{kAnn, "disabled"},
                                                                {kAnn, "policy/readonly"},
                                                                {kStaff, "member/ann"},
                                                                {kStaff, "policy/readwrite"},
                                                                {kRobot, "disabled"}};
  std::mt19937 random(7);
  for (int round = 0; round < 6; ++round) {
    for (int step = 0; step < 15; ++step) {
      SiteIdentities& host = hosts.at(random() % 3);
      if (random() % 3 == 0) host.hear(hosts.at(random() % 3));
      host.change([&](Draft& draft) {
        const auto& [subject, detail] = details[random() % details.size()];
        if (!draft.find(subject).exists()) {
          prepare_creation(draft, subject).take();
          draft.set(subject, field::kMain, subject == kStaff ? "1" : "ann");
          if (subject == kRobot) draft.set(subject, field::kSecret, concat("secret-", step));
        } else if (random() % 4 == 0) {
          draft.remove(subject);
        } else {
          draft.set_flag(subject, detail, random() % 2 == 0);
        }
      });
    }
    for (size_t i = 0; i < 6; ++i) exchange(hosts.at(i % 3), hosts.at((i + 1) % 3));
    hosts[0].reload();
    for (const Subject& subject : {kAnn, kStaff, kRobot}) {
      CHECK(hosts[0].values(subject) == hosts[1].values(subject));
      CHECK(hosts[0].values(subject) == hosts[2].values(subject));
    }
  }
}

TEST_CASE("a change to one user sends peers the record of that user alone") {
  SiteIdentities host;
  host.change([](Draft& draft) {
    for (int i = 0; i < 20; ++i)
      draft.set({Kind::kUser, concat("user", i)}, field::kMain, "secret-key");
  });
  const uint64_t position = host.registry->read()->sequence();
  host.set({Kind::kUser, "user7"}, field::kDisabled, field::kSet);
  CHECK(host.registry->read()->changed_after(position).size() == 1);
}

TEST_CASE("a change to an identity is visible to whoever its commit wakes") {
  struct Link : ChangeListener {
    void on_commit(const CommittedBatch&) override {
      seen = std::async(std::launch::async, [this] { return registry->committed_sequence(); });
      // Gives a link that does not wait the time to finish early.
      seen.wait_for(std::chrono::milliseconds(50));
    }
    const Registry* registry = nullptr;
    std::future<uint64_t> seen;
  };
  SiteIdentities host;
  Link link;
  link.registry = &*host.registry;
  host.site.store().add_listener(link);
  host.set(kAnn, field::kMain, "first-secret");
  host.site.store().remove_listener(link);
  CHECK(link.seen.get() == host.registry->read()->sequence());
}

TEST_CASE("a removal that MinIO made on the drives reaches a peer") {
  SiteIdentities a;
  SiteIdentities b;
  a.set(kAnn, field::kMain, "first-secret");
  b.hear(a);
  a.site.commit(remove_system_file("config/iam/users/ann/identity.json"));
  a.reload();
  exchange(a, b);
  CHECK(b.values(kAnn).empty());
}

TEST_CASE("MinIO's heal revives no user, but its own fresh change wins under any skew") {
  SiteIdentities host(minutes(10));
  host.set(kAnn, field::kMain, "");
  http::Request request;
  request.headers.add("x-amz-date", "20200101T000000Z");
  const auto push = [&](std::string_view updated_at) {
    const std::string item = concat(
        R"({"type":"iam-user","updatedAt":")", updated_at,
        R"(","iamUser":{"accessKey":"ann","userReq":{"secretKey":"old-secret","status":""}}})");
    take_minio_identity(*host.registry, request, item).take();
    return host.values(kAnn);
  };
  CHECK(push("0001-01-01T00:00:00Z").empty());
  CHECK(push("2019-12-31T23:00:00Z").empty());
  CHECK(push("2020-01-01T00:00:00.4Z") == Metadata{{"main", "old-secret"}});
}

TEST_CASE("a service account ends at its expiry, and with its parent") {
  SiteIdentities host;
  host.change([](Draft& draft) {
    draft.set(kAnn, field::kMain, "first-secret");
    draft.set(kRobot, field::kMain, "ann");
    draft.set(kRobot, field::kSecret, "robot-secret");
    draft.set(kRobot, field::kExpires, format_rfc3339(draft.now() + minutes(30)));
  });
  const PolicyDirectory directory(*host.registry, host.site.store(), host);
  CHECK(directory.find("robot")->user == "ann");
  host.skew = minutes(31);
  CHECK(!directory.find("robot"));
  host.skew = {};
  host.set(kAnn, field::kDisabled, field::kSet);
  CHECK(!directory.find("robot"));
}

TEST_CASE("a stored Allow with NotPrincipal does not make its bucket public") {
  TestSite site;
  site.make_bucket("bkt");
  site.put("bkt", "file", "private");
  const auto status_with = [&site](std::string_view principals) {
    site.stop();
    const std::string document =
        concat(R"({"Statement":{"Effect":"Allow",)", principals,
               R"(,"Action":"s3:GetObject","Resource":"arn:aws:s3:::bkt/*"}})");
    site.commit(
        SetBucketSetting{"bkt", std::string(kWholePolicySetting), {document, Clock().now()}});
    site.commit(SetBucketSetting{
        "bkt", std::string(settings::kPolicy), {policy_for_minio(document, "bkt"), Clock().now()}});
    site.start();
    return site.client(std::nullopt).send({.path = "/bkt/file"})->status;
  };
  CHECK(status_with(R"("Principal":"*")") == 200);
  CHECK(status_with(R"("NotPrincipal":{"AWS":"bob"})") == 403);
}

TEST_CASE("an empty policy from a MinIO peer gives an account the rights that it has there") {
  SiteIdentities host;
  host.set(kAnn, field::kMain, "first-secret");
  const auto is_limited_after = [&host](std::string_view change, std::string_view policy) {
    const std::string item = concat(
        R"({"type":"service-account","updatedAt":")", format_rfc3339(host.now()),
        R"(","serviceAccountChange":{")", change,
        R"(":{"accessKey":"robot","parent":"ann","secretKey":"robot-secret","sessionPolicy":)",
        policy, "}}}");
    take_minio_identity(*host.registry, {}, item).take();
    return host.registry->read()->find(kRobot).policy != nullptr;
  };
  constexpr std::string_view kVersioned = R"({"Version":"2012-10-17","Statement":[]})";
  CHECK(!is_limited_after("crSvcAccCreate", "null"));
  CHECK(!is_limited_after("crSvcAccCreate", R"({"Version":"","Statement":null})"));
  CHECK(is_limited_after("crSvcAccCreate", kVersioned));
  CHECK(is_limited_after("crSvcAccUpdate", kVersioned));
  CHECK(!is_limited_after("crSvcAccUpdate", "{}"));
}

}  // namespace
}  // namespace xlfs::iam
