#pragma once

#include <mutex>
#include <shared_mutex>

#include "engine/base/codec.h"
#include "peersync/http/message.h"
#include "peersync/replication/wire/work.h"
#include "peersync/state/role.h"

// Making a passive site active in place of another opens a new term. The site that opened it is its
// judge: what it lacked at that moment is stranded, on every site. xlfs-replication(7) has more.
namespace xlfs {

// What a site tells its peers of itself.
struct SiteStanding {
  TermId term{};
  // Nil if the term binds no site, as after a join.
  Uuid opener;
  // The last term in which it was active.
  TermId writes_in{};
  bool is_passive = false;
  // It has yet to bring its tree in line with the opener's.
  bool is_rewinding = false;
  // It keeps replaced versions for a time of its own, in some bucket.
  bool keeps_history = false;
};

void put_standing(Encoder& out, const SiteStanding& standing);
SiteStanding take_standing(Decoder& in);

// Every sealed call says which term its site knew when it decided what to say, and in which it was
// last active.
void set_term_headers(http::Headers& headers, const SiteStanding& standing);
bool has_term_headers(const http::Headers& headers);
TermId term_of_caller(const http::Request& request);
TermId writing_term_of_caller(const http::Request& request);

// The terms that this site knows, kept on its drives. Thread-safe.
class Terms {
 public:
  // The references must outlive it.
  Terms(LocalStore& store, RoleGuard& role, const Clock& clock, const Logger& logger)
      : store_(store), role_(role), clock_(clock), logger_(logger) {}
  Result<void> load();

  SiteStanding standing();
  // Sets the term that was in force here at the moment's time.
  void date(Moment& moment);
  // The same for a cut that a site made when it was last active in that term.
  void date(Moment& moment, TermId written_in);

  // Takes up a later term, if the peer knows one. That makes this site passive, unless the term
  // binds no site.
  Result<void> hear(const SiteStanding& theirs, std::string_view peer_name);
  // Both make this site active: in a new term, or beside the sites of the present one.
  Result<void> open();
  Result<void> share();
  Result<void> step_down() { return role_.set(Role::kPassive); }
  // For a join, after which sites are equals again. It fails while this one is rewinding.
  Result<void> release();
  // No term begins while this lives. Hold it from checking a peer's term until its writes are
  // committed.
  std::shared_lock<std::shared_mutex> keep() { return std::shared_lock(change_mutex_); }

  // Rewinding has two stages. First the judge is asked about this site's versions, and nothing is
  // sent meanwhile. Then this site waits for what the judge has to put back.
  bool awaits_verdicts() const { return awaits_verdicts_; }
  // Whether a version that this site made may be sent. If not, the judge will be asked about it.
  bool is_judged(const ObjectVersion& version, BatchId made_in);
  Result<void> note_verdicts(TermId term, BatchId judged_through, const Uuid& judge,
                             BatchId judges_batch);
  // The last cut of that site which has fully arrived. It may end the rewinding.
  Result<void> note_watermark(const Uuid& site, const Cut& cut);
  // Nil unless this site waits for that one's changes.
  Uuid awaited_judge();
  void ask_again() { awaits_verdicts_ = true; }

 private:
  struct Term {
    TermId id{};
    // From when this site's tree was that of this term. The greatest time until it is.
    Timestamp since;
  };
  struct State {
    // Oldest first.
    std::vector<Term> terms{Term()};
    Uuid opener;
    TermId writes_in{};
    BatchId judged_through{};
    Uuid judge;
    BatchId judges_batch{};

    TermId term() const { return terms.back().id; }
    bool is_rewinding() const { return terms.back().since == Timestamp::max(); }
    void begin(TermId id, const Uuid& opened_by, Timestamp since);
  };

  State state();
  // Needs `change_mutex_` to itself.
  Result<void> save(State next);
  TermId next_id(const State& state) const;

  LocalStore& store_;
  RoleGuard& role_;
  const Clock& clock_;
  const Logger& logger_;
  std::atomic<bool> awaits_verdicts_ = false;
  // Taken before `mutex_`, and before any lease.
  std::shared_mutex change_mutex_;
  std::mutex mutex_;
  State state_;
};

}  // namespace xlfs
