#include "peersync/replication/receive/rewinder.h"

#include "engine/base/sleep.h"
#include "engine/meta/marker_history.h"
#include "engine/meta/replication_marks.h"
#include "engine/past/shadows.h"
#include "peersync/replication/receive/judge.h"
#include "peersync/replication/send/owed_list.h"

namespace xlfs {
namespace {

constexpr size_t kQuestionsAtOnce = 512;
constexpr std::chrono::milliseconds kRewindPoll(50);

}  // namespace

// One round of questions to the judge, about any number of keys.
class Rewinder::Pass {
 public:
  Pass(Rewinder& rewinder, LinkContext& judge, TermId term, bool asks_about_all)
      : rewinder_(rewinder), judge_(judge), term_(term), asks_about_all_(asks_about_all) {}

  Result<void> add(const Place& place) {
    if (place.key.empty() || is_shadow(place.key) || rewinder_.site_.is_exempt(place.bucket) ||
        !places_.insert(place).second) {
      return {};
    }
    const auto entries = store_.entries(place.bucket, place.key);
    // A key that cannot be read has no current version that could be wrong.
    if (entries.is(ErrorCode::kNoSuchBucket, ErrorCode::kCorrupt)) return {};
    if (!entries) return entries.error();
    bool has_newer = false;
    for (const ObjectVersion& version : *entries) {
      wire::Entry entry = wire::entry_for(place.bucket, place.key, version);
      entry.parts.clear();
      const bool is_hidden = marks::is_hidden(version);
      if (is_hidden) entry.kind = wire::Entry::Kind::kRemoval;
      if (is_of_older_term(entry, term_) &&
          (asks_about_all_ || judge_.pending_marks.is_owed(place, version))) {
        questions_.push_back({place, version, std::move(entry), has_newer});
      } else {
        has_newer = has_newer || !is_hidden;
      }
    }
    if (place.key.ends_with('/') && !entries->empty() &&
        (!has_newer || term_in(entries->front().system) >= term_))
      directories_.push_back(place);
    return questions_.size() < kQuestionsAtOnce && places_.size() < 8 * kQuestionsAtOnce
               ? Result<void>()
               : flush();
  }

  Result<void> flush() {
    const std::vector<wire::Answer> answers = XLFS_TRY(ask(questions_));
    std::vector<const Question*> stranded;
    const Place* with_held_version = nullptr;
    for (size_t i = 0; i < questions_.size(); ++i) {
      const Question& question = questions_[i];
      if (question.entry.kind == wire::Entry::Kind::kRemoval) continue;
      // A version that the judge has removed stays here as history, unless it would be current.
      const bool is_history = question.has_newer || (with_held_version != nullptr &&
                                                     *with_held_version == question.place);
      if (answers[i].kind == wire::Answer::Kind::kStored) with_held_version = &question.place;
      if (answers[i].kind == wire::Answer::Kind::kStranded ||
          (answers[i].kind == wire::Answer::Kind::kGone && !is_history)) {
        stranded.push_back(&question);
      }
    }
    XLFS_TRY(mark_stranded_states(std::exchange(directories_, {})));
    Result<void> moved = strand(stranded);
    // A version whose bytes are lost must not keep the others from moving.
    for (size_t i = 0; i < stranded.size() && moved.is(ErrorCode::kCorrupt); ++i) {
      const Result<void> alone = strand({&stranded[i], 1});
      if (!alone && !alone.is(ErrorCode::kCorrupt)) return alone;
    }
    places_.clear();
    questions_.clear();
    return moved.is(ErrorCode::kCorrupt) ? Result<void>() : moved;
  }

  BatchId judges_batch() const { return judges_batch_; }

 private:
  struct Question {
    Place place;
    ObjectVersion version;
    wire::Entry entry;
    // The key has a newer version that the judge is not asked about.
    bool has_newer = false;
  };

  // This calls the judge even without a question, to learn how far the judge has got.
  Result<std::vector<wire::Answer>> ask(std::span<const Question> questions) {
    std::vector<wire::Answer> answers;
    do {
      wire::Offer offer{store_.deployment_id()};
      for (size_t i = answers.size();
           i < questions.size() && offer.entries.size() < kQuestionsAtOnce; ++i) {
        offer.entries.push_back(questions[i].entry);
      }
      const auto reply = XLFS_TRY(judge_.client->call({.method = "POST",
                                                       .path = std::string(wire::kVerdictsPath),
                                                       .body = wire::encode(offer)}));
      const auto more = XLFS_TRY(wire::decode_answers(reply.body));
      if (more.size() != offer.entries.size())
        return invalid("the promoted site did not answer for every version");
      answers.insert(answers.end(), more.begin(), more.end());
      judges_batch_ =
          BatchId{parse_integer<uint64_t>(reply.headers.get(wire::kJudgesBatchHeader)).value_or(0)};
    } while (answers.size() < questions.size());
    return answers;
  }

  // A directory's stranded states stay in its key, so each is marked as no part of what came later.
  // The current states have been judged, so these questions cause no further corrections.
  Result<void> mark_stranded_states(std::span<const Place> directories) {
    std::vector<Question> questions;
    for (const Place& place : directories) {
      for (const ObjectVersion& state : XLFS_TRY(store_.versions(place.bucket, place.key))) {
        wire::Entry entry = wire::entry_for(place.bucket, place.key, state);
        if (is_of_older_term(entry, term_)) questions.push_back({place, state, std::move(entry)});
      }
    }
    if (questions.empty()) return {};
    const std::vector<wire::Answer> answers = XLFS_TRY(ask(questions));
    const std::string after = concat(static_cast<uint64_t>(latest_whole_since(store_.snapshots())));
    Batch batch{.writer = Writer::kPeer, .note = std::string(kPassedOnNote)};
    for (size_t i = 0; i < questions.size(); ++i) {
      const auto& [bucket, key] = questions[i].place;
      const ObjectVersion& judged = questions[i].version;
      const bool is_stranded = answers[i].kind == wire::Answer::Kind::kStranded;
      if (is_stranded == is_stranded_state(judged)) continue;
      if (is_stranded) XLFS_TRY(detach_showing(bucket, judged));
      const auto edit = [&, is_stranded](ObjectVersion& state) {
        if (state.stamp != judged.stamp || term_in(state.system) != term_in(judged.system)) return;
        // No snapshot that is whole may change, so a state that was regained stays so.
        is_stranded ? state.system.emplace(keys::kStrandedAfter,
                                           concat(store_.deployment_id().str(), ' ', after))
                    : state.system.emplace(keys::kRegainedAfter, after);
      };
      batch.operations.emplace_back(
          UpdateVersion{.bucket = bucket, .key = key, .edit = edit, .edits_earlier_states = true});
    }
    if (!batch.operations.empty()) XLFS_TRY(store_.commit(std::move(batch)));
    return {};
  }

  Result<void> strand(std::span<const Question* const> questions) {
    std::vector<KeyScope> scopes;
    for (const Question* question : questions)
      scopes.push_back({question->place.bucket, question->place.key});
    if (scopes.empty()) return {};
    const auto lease = XLFS_TRY(rewinder_.fence_.lease(std::move(scopes)));
    Batch batch{.writer = Writer::kPeer, .note = std::string(kPassedOnNote)};
    for (const Question* question : questions) {
      const auto& [bucket, key] = question->place;
      ObjectVersion version = question->version;
      set_term(version.system, keys::kStrandedBy, term_);
      auto copy = copy_to_shadow(store_, keys::kStrandedPrefix, bucket, key, version);
      if (copy.is(ErrorCode::kNoSuchVersion, ErrorCode::kNotFound)) continue;
      batch.operations.push_back(XLFS_TRY(copy));
      // The shadow may have come from another site already. A directory's own key keeps its states.
      const auto note_leaving =
          [term = term_, is_file = !key.ends_with('/'),
           joined_in = term_in(version.system, keys::kJoinedIn)](ObjectVersion& shadow) {
            if (is_file) set_term(shadow.system, keys::kLeftIn, term);
            set_term(shadow.system, keys::kJoinedIn, joined_in);
          };
      batch.operations.emplace_back(UpdateVersion{.bucket = bucket,
                                                  .key = concat(keys::kStrandedPrefix, key),
                                                  .id = version.id,
                                                  .edit = note_leaving,
                                                  .tell_peers = true});
      // The judge's own state of a directory is on its way, and will replace this site's.
      if (key.ends_with('/')) continue;
      const std::vector<ObjectVersion> entries = XLFS_TRY(store_.entries(bucket, key));
      const RemoveVersion removal{
          .bucket = bucket, .key = key, .id = version.id, .tell_peers = false, .is_moved = true};
      for (Operation& operation :
           XLFS_TRY(remove_but_keep(store_, removal, entries, {}, rewinder_.site_.clock.now())))
        batch.operations.push_back(std::move(operation));
    }
    XLFS_TRY(store_.commit(std::move(batch)));
    return {};
  }

  // The snapshots that show a stranded state of a directory can be whole on no other site.
  Result<void> detach_showing(const std::string& bucket, const ObjectVersion& state) {
    return detach_snapshots(store_, [&](const Snapshot& one) {
      return one.has_bucket(bucket) && one.includes(state.stamp, state.system);
    });
  }

  Rewinder& rewinder_;
  LocalStore& store_ = rewinder_.site_.store;
  LinkContext& judge_;
  const TermId term_;
  const bool asks_about_all_;
  std::set<Place> places_;
  // The questions about one key are adjacent, and newest first.
  std::vector<Question> questions_;
  // Those whose current state is among the questions, or is of this term.
  std::vector<Place> directories_;
  BatchId judges_batch_{};
};

Rewinder::Rewinder(LinkEnvironment& site, Fence& fence, std::function<Links()> links)
    : site_(site),
      fence_(fence),
      links_(std::move(links)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

std::string Rewinder::error() {
  const std::lock_guard lock(mutex_);
  return error_;
}

void Rewinder::run(const std::stop_token& stop) {
  for (bool has_failed = false; sleep_unless_stopped(stop, has_failed ? kTick : kRewindPoll);) {
    if (const Uuid judge = site_.terms.awaited_judge(); !judge.is_nil()) {
      const Links links = links_();
      if (std::ranges::none_of(links, [&](const auto& link) { return link->id() == judge; }))
        site_.terms.ask_again();
    }
    const Result<void> done = site_.terms.awaits_verdicts() ? rewind(stop) : Result<void>();
    has_failed = !done;
    const std::lock_guard lock(mutex_);
    error_ = done ? "" : printable(done.error().message);
  }
}

Result<void> Rewinder::rewind(const std::stop_token& stop) {
  const SiteStanding own = site_.terms.standing();
  const Links links = links_();
  std::shared_ptr<PeerLink> judge;
  bool may_come = false;
  for (const auto& link : links) {
    LinkContext& context = link->context();
    const std::lock_guard lock(context.mutex);
    const auto& theirs = context.progress.standing;
    const bool has_followed = theirs && theirs->term == own.term && !theirs->is_rewinding;
    if (link->id() == own.opener || (has_followed && (!judge || judge->id() != own.opener)))
      judge = link;
    may_come = may_come || (context.is_xlfs && !context.online);
  }
  if (!judge && may_come)
    return Error(ErrorCode::kUnavailable,
                 "the promoted site has left the group, and no peer that followed it is online");
  // No site is left that could judge, so this site's tree stands.
  if (!judge) return site_.terms.note_verdicts(own.term, site_.store.last_batch(), {}, {});
  LinkContext& link = judge->context();
  if (!link.online)
    return Error(ErrorCode::kUnavailable, "it waits for ", link.peer.name, ", which is offline");

  // Whatever the mount had accepted is judged too.
  if (site_.cuts.refresh().oldest_unsettled) site_.cuts.ask_for_cut();
  const BatchId through = site_.store.last_batch();
  // With two sites, the judge has all that is not owed to it. With more, it may lack other writes.
  const bool asks_about_all = links.size() > 1 || judge->id() != own.opener;
  Pass pass(*this, link, own.term, asks_about_all);
  Result<void> added;
  const auto add = [&](const Place& place) {
    added = stop.stop_requested() ? Error(ErrorCode::kUnavailable, "the site is stopping")
                                  : pass.add(place);
    return added.ok();
  };
  const Result<void> listed =
      asks_about_all ? Result<void>()
                     : list_owed(
                           link, [&](const OwedChange& owed) { return add(place_of(owed.change)); },
                           Directories::kEvenIfReplaced);
  XLFS_TRY(added);
  // The change log may have lost a stretch, as when the drives were full.
  if (!listed.is(ErrorCode::kStale)) XLFS_TRY(listed);
  for (const BucketInfo& bucket :
       asks_about_all || !listed ? XLFS_TRY(site_.store.buckets()) : std::vector<BucketInfo>()) {
    XLFS_TRY(site_.store.walk(bucket.name, "", "", [&](std::string_view key, auto) {
      return add({bucket.name, std::string(key)});
    }));
    XLFS_TRY(added);
  }
  XLFS_TRY(pass.flush());
  XLFS_TRY(site_.terms.note_verdicts(own.term, through, judge->id(), pass.judges_batch()));
  for (const auto& one : links) {
    one->retry_all_now();
    one->announce();
  }
  return {};
}

}  // namespace xlfs
