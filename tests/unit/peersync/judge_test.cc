#include "peersync/replication/receive/judge.h"

#include <doctest/doctest.h>

#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

TEST_CASE("the state with which a directory entered a term is not stranded once it has changed") {
  TestStore site;
  site.make_bucket("books", Versioning::kEnabled);
  const auto set_mode = [&site](TermId term, const std::string& mode) {
    site->set_term(term);
    PutVersion put = site.put_of("books", "d/", {});
    set_value(put.user, keys::kMode, mode);
    site.commit(std::move(put)).take();
  };
  set_mode(TermId{1}, "040750");
  wire::Entry offered = wire::entry_for("books", "d/", site->stat("books", "d/").take());
  set_value(offered.system, keys::kOrigin, Uuid::random().str());
  set_mode(TermId{2}, "040700");

  InboundLists inbound(site.store(), site.clock(), site.logger());
  Judge judge(site.store(), inbound, site.clock(), TermId{2});
  const std::vector<ObjectVersion> held = site->entries("books", "d/").take();
  std::vector<Operation> corrections;
  CHECK(*judge.judge(offered, held, corrections) == wire::Answer::Kind::kStored);
  offered.stamp += 1ns;
  set_value(offered.user, keys::kMode, "040777");
  CHECK(*judge.judge(offered, held, corrections) == wire::Answer::Kind::kStranded);
}

}  // namespace
}  // namespace xlfs
