#pragma once

#include "fusefs/posix/list_ahead.h"
#include "fusefs/posix/open_ahead.h"
#include "fusefs/posix/volume.h"
#include "fusefs/settle/cut_queue.h"
#include "fusefs/settle/mount_fence.h"
#include "fusefs/settle/parked_changes.h"
#include "fusefs/settle/settle_scheduler.h"

namespace xlfs {

// The parts of a volume, bottom-up. All are guarded by the tree's lock.
struct Workings {
  Workings(ObjectStore& object_store, std::unique_ptr<RecordLog> log,
           const VolumeOptions& volume_options, const Clock& wall_clock, const Logger& site_logger)
      : store(object_store),
        options(volume_options),
        clock(wall_clock),
        logger(site_logger),
        tree(store, options.shared != nullptr,
             {options.uid, options.gid, options.umask, FileTime::of(clock.now())},
             options.inode_index),
        journal(store, std::move(log)),
        overlay(tree, journal, buffered_bytes),
        foreign(store, tree, overlay, journal, clock),
        held_files(store, tree),
        remote_conflicts(store, tree, overlay, journal, foreign, options, clock, logger),
        settler(store, tree, overlay, journal, remote_conflicts, held_files, options, clock,
                logger),
        parked(tree, overlay, journal, settler, foreign, clock),
        fence(tree, overlay, settler, foreign, parked),
        cut_queue(tree, overlay, settler, options.peers),
        scheduler(tree, overlay, journal, settler, options, logger),
        open_ahead(store),

        // The listing that needs it will meet any error again, and report it.
        list_ahead(
            [this](const std::string& path) { std::ignore = tree.reader().segments(path); }) {}

  ObjectStore& store;
  const VolumeOptions options;
  const Clock& clock;
  const Logger& logger;
  std::atomic<uint64_t> buffered_bytes = 0;
  Tree tree;
  Journal journal;
  Overlay overlay;
  ForeignChanges foreign;
  HeldFiles held_files;
  RemoteConflicts remote_conflicts;
  Settler settler;
  ParkedChanges parked;
  MountFence fence;
  CutQueue cut_queue;
  SettleScheduler scheduler;
  OpenAhead open_ahead;
  ListAhead list_ahead;
};

}  // namespace xlfs
