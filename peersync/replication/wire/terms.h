#pragma once

#include <mutex>
#include <shared_mutex>

#include "engine/base/codec.h"
#include "peersync/http/message.h"
#include "peersync/replication/wire/work.h"
#include "peersync/state/role.h"

// Making a passive site active in place of another opens a new term. The site that opened the term
// is its judge: whatever the judge lacked at that moment is stranded, on every site. The others
// rewind to match the judge's tree. xlfs-replication(7) has more.
namespace xlfs {

// What a site tells its peers about its own term and role.
struct SiteStanding {
  TermId term{};
  // The site that opened the term. Nil if the term binds no site, as after a join.
  Uuid opener;
  // The last term in which the site was active.
  TermId writes_in{};
  bool is_passive = false;
  // The site has yet to bring its tree in line with the opener's.
  bool is_rewinding = false;
  // The site has `history=` set for some bucket, and so keeps versions that its peers remove.
  bool keeps_history = false;
};

void put_standing(Encoder& out, const SiteStanding& standing);
SiteStanding take_standing(Decoder& in);

// Every sealed call carries two terms: the one that the caller knew when it decided what to send,
// and the last one in which the caller was active.
void set_term_headers(http::Headers& headers, const SiteStanding& standing);
bool has_term_headers(const http::Headers& headers);
TermId term_of_caller(const http::Request& request);
TermId writing_term_of_caller(const http::Request& request);

// The terms that this site knows, kept on its drives. Thread-safe.
class Terms {
 public:
  // The references must outlive this object.
  Terms(LocalStore& store, RoleGuard& role, const Clock& clock, const Logger& logger)
      : store_(store), role_(role), clock_(clock), logger_(logger) {}
  Result<void> load();

  SiteStanding standing();
  // Fills in the moment's terms, from the one that was in force on this site at the moment's time.
  void date(Moment& moment);
  // Fills in the terms of a cut that was made by a site last active in `written_in`.
  void date(Moment& moment, TermId written_in);

  // Whether this site's tree was ever that of the term.
  bool was_in_force(TermId id);

  // Adopts the peer's term if it is later. This site turns passive, unless the term binds no site.
  Result<void> hear(const SiteStanding& theirs, std::string_view peer_name);
  // Both make this site active: open() in a new term, and share() in the present one.
  Result<void> open();
  Result<void> share();
  Result<void> step_down() { return role_.set(Role::kPassive); }
  // Makes the term bind no site, since a join makes the sites equals. Fails during a rewind.
  Result<void> release();
  // No term begins while the returned lock is held. Hold it from checking a peer's term until that
  // peer's writes are committed.
  std::shared_lock<std::shared_mutex> keep() { return std::shared_lock(change_mutex_); }

  // Whether rewinding is in its first stage, in which the judge is asked about this site's versions
  // and nothing is sent. In the second stage, this site waits for what the judge puts back.
  bool awaits_verdicts() const { return awaits_verdicts_; }
  // Whether a version that this site made may be sent. If not, the judge will be asked about it.
  bool is_judged(const ObjectVersion& version, BatchId made_in);
  Result<void> note_verdicts(TermId term, BatchId judged_through, const Uuid& judge,
                             BatchId judges_batch);
  // Notes that a cut of `site` has fully arrived. A cut of the judge may end the rewinding.
  Result<void> note_watermark(const Uuid& site, const Cut& cut);
  // Gives the judge during the second stage of rewinding, and otherwise nil.
  Uuid awaited_judge();
  void ask_again() { awaits_verdicts_ = true; }

 private:
  struct Term {
    TermId id{};
    // When this site's tree became that of the term. Timestamp::max() while the site is rewinding.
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
  // The caller must hold `change_mutex_` exclusively.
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
