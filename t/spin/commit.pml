/* The commit protocol and recovery of docs/architecture.md, for Spin.  t/faults/750-protocol.t runs it.
 *
 * Two workers own a shard each, and swap them in every epoch.  A shard has two rows, applied in a transaction
 * each.  Every event adds 1 to every row, so in a correct commit each row equals the source's position.  Readers
 * and rings are left out: a barrier gives each owner the number of events read.
 *
 * Each file has a `cached` copy in the page cache and an `on_disk` copy.  -DWITHOUT=NAME removes one safeguard,
 * and Spin must then find a fault. */

mtype:safeguard = { nothing, epoch_in_name, shard_lock, row_batch, recovery_sync, shard_sync, journal_sync,
                    await_commit, await_journals, epoch_sync, record_sync, view_check, view_sync, view_retry };
#ifndef WITHOUT
#define WITHOUT nothing
#endif
#define HAS(name) (WITHOUT != name)
#ifndef FAULTS
#define FAULTS 2
#endif
#ifndef BATCHES
#define BATCHES 2
#endif
#ifndef VIEWS
#define VIEWS 1
#endif
#define EPOCHS (FAULTS + 2) /* they count from 1 */

typedef Record { byte epoch, batch, position, journal_epoch, events };
typedef Run { byte batch, events }; /* all zeros: missing or torn */
typedef Shard { byte total[2], batch[2], applied, written };

Record record_cached, record_on_disk;
Run journal_cached[2 * EPOCHS], journal_on_disk[2 * EPOCHS];
Shard shard_cached[2], shard_on_disk[2];
bool locked[2];
byte published; /* the latest batch that was reported outside the daemon */
byte faults, workers_alive;
byte current_epoch; /* 0 between epochs */
byte power_loss_epoch; /* a power loss ended the workers of this epoch and earlier ones */

/* The channels and the shared memory, which are new in each epoch. */
byte barrier[EPOCHS], committed[EPOCHS], prepared, applied;

#define OWNER(shard, epoch) (((shard) + (epoch)) % 2)
#define JOURNAL(shard, epoch) (2 * (epoch) * HAS(epoch_in_name) + OWNER(shard, epoch))

/* A batch that is read again in a later epoch holds different events. */
#define EVENTS(epoch) (epoch)

#define IS_CONSISTENT(file, commit) (file.written <= commit.batch && file.applied + 1 >= commit.batch)
#define JOURNAL_HOLDS(shard, commit) \
    (journal_cached[JOURNAL(shard, commit.journal_epoch)].batch == commit.batch && \
     journal_cached[JOURNAL(shard, commit.journal_epoch)].events == commit.events)

#define SET_RECORD(to, a, b, c, d, e) \
    to.epoch = a; to.batch = b; to.position = c; to.journal_epoch = d; to.events = e
#define COPY_RECORD(to, from) \
    SET_RECORD(to, from.epoch, from.batch, from.position, from.journal_epoch, from.events)
#define CLEAR_RECORD(to) SET_RECORD(to, 0, 0, 0, 0, 0)
#define SET_RUN(to, a, b) to.batch = a; to.events = b
#define COPY_RUN(to, from) SET_RUN(to, from.batch, from.events)
#define COPY_SHARD(to, from) \
    to.total[0] = from.total[0]; to.total[1] = from.total[1]; to.batch[0] = from.batch[0]; \
    to.batch[1] = from.batch[1]; to.applied = from.applied; to.written = from.written
#define WHEN(condition, ...) if :: condition -> __VA_ARGS__ :: else fi

/* With MDB_NOMETASYNC a transaction syncs the one before it, and may itself be undone. */
inline apply_row(row)
{
    assert(shard_cached[shard].written <= target && shard_cached[shard].applied + 1 >= target);
    COPY_SHARD(shard_on_disk[shard], shard_cached[shard]);
    if
    :: shard_cached[shard].batch[row] < batch || !HAS(row_batch) ->
        shard_cached[shard].total[row] = shard_cached[shard].total[row] + events;
        shard_cached[shard].batch[row] = batch
    :: else
    fi;
    shard_cached[shard].written = target
}

mtype = { not_started, recovering, applying_first, applying_last, syncing_shard, reading, writing,
          syncing_journal, awaiting_commit, written_late, dead };

/* The worker that owns `shard` in `epoch`.  It may outlive the epoch by any number of steps. */
proctype Worker(byte epoch; byte shard)
{
    mtype at = not_started;
    byte batch, events; /* the current run */
    byte target;        /* the batch of the commit record being applied */
#define EXIT_WORKER at = dead; workers_alive--; batch = 0; events = 0; target = 0
#define LIVE(step) (at == step && epoch > power_loss_epoch)
end:
    do
    :: d_step { LIVE(not_started) && current_epoch == epoch && !(locked[shard] && HAS(shard_lock)) ->
        locked[shard] = true; workers_alive++; at = recovering }
    :: d_step { LIVE(recovering) ->
        target = record_cached.batch;
        batch = target;
        events = record_cached.events;
        assert(IS_CONSISTENT(shard_cached[shard], record_cached));
        if
        :: shard_cached[shard].applied == target && HAS(recovery_sync) -> at = syncing_shard
        :: shard_cached[shard].applied == target && !HAS(recovery_sync) ->
            WHEN(current_epoch == epoch, applied++);
            at = reading
        :: else -> assert(JOURNAL_HOLDS(shard, record_cached)); at = applying_first
        fi }
    :: d_step { LIVE(applying_first) -> apply_row(0); at = applying_last }
    :: d_step { LIVE(applying_last) -> apply_row(1); shard_cached[shard].applied = target; at = syncing_shard }
    :: d_step { LIVE(syncing_shard) ->
        WHEN(HAS(shard_sync), COPY_SHARD(shard_on_disk[shard], shard_cached[shard]));
        WHEN(current_epoch == epoch, applied++);
        at = reading }
    :: d_step { LIVE(reading) && barrier[epoch] > batch -> batch++; events = EVENTS(epoch); at = writing }
    :: d_step { LIVE(writing) || LIVE(written_late) ->
        SET_RUN(journal_cached[JOURNAL(shard, epoch)], batch, events);
        if
        :: at == writing -> at = syncing_journal
        :: else -> EXIT_WORKER
        fi }
    :: d_step { LIVE(syncing_journal) ->
        WHEN(HAS(journal_sync), COPY_RUN(journal_on_disk[JOURNAL(shard, epoch)], journal_cached[JOURNAL(shard, epoch)]));
        WHEN(current_epoch == epoch, prepared++);
        at = awaiting_commit }
    :: d_step { LIVE(awaiting_commit) && (committed[epoch] >= batch || !HAS(await_commit)) ->
        target = record_cached.batch; at = applying_first }

    /* The worker dies.  The kernel may still complete its write. */
    :: d_step { LIVE(writing) && current_epoch != epoch -> locked[shard] = false; at = written_late }
    :: d_step { at != dead && at != not_started && current_epoch != epoch ->
        WHEN(at != written_late, locked[shard] = false);
        EXIT_WORKER }
    od
}

/* One snapshot reader, started at any moment.  It must show exactly one commit, and never report an intact
 * state as damaged. */
active [VIEWS] proctype Snapshot()
{
    Record commit;
    Shard pinned;
    byte shard, failures, began_epoch;
    bool is_consistent;

    /* Shards are read independently, so checking one covers both. */
    atomic { select(shard : 0 .. 1); began_epoch = power_loss_epoch; COPY_RECORD(commit, record_cached) };
    do
    :: d_step { COPY_SHARD(pinned, shard_cached[shard]) };
       atomic {
        WHEN(began_epoch != power_loss_epoch, break);
        is_consistent = IS_CONSISTENT(pinned, commit) && (pinned.applied == commit.batch || JOURNAL_HOLDS(shard, commit));
#define VISIBLE_TOTAL(row) (pinned.total[row] + (pinned.batch[row] < commit.batch -> commit.events : 0))
        if
        :: is_consistent || !HAS(view_check) ->
            assert(VISIBLE_TOTAL(0) == commit.position && VISIBLE_TOTAL(1) == commit.position);
            WHEN(HAS(view_sync), COPY_RECORD(record_on_disk, record_cached));
            WHEN(commit.batch > published, published = commit.batch);
            break
        :: !is_consistent && (commit.epoch != record_cached.epoch || commit.batch != record_cached.batch) ->
            failures = 0;
            COPY_RECORD(commit, record_cached)
        :: else ->
            failures++;
            assert(failures <= HAS(view_retry))
        fi }
    od;
    atomic {
        CLEAR_RECORD(commit);
        pinned.total[0] = 0; pinned.total[1] = 0; pinned.batch[0] = 0; pinned.batch[1] = 0;
        pinned.applied = 0; pinned.written = 0; shard = 0; failures = 0; began_epoch = 0; is_consistent = false }
}

/* Whatever was not synced is kept, dropped or, in a journal, torn. */
inline simulate_power_loss()
{
    if
    :: COPY_RECORD(record_on_disk, record_cached)
    :: COPY_RECORD(record_cached, record_on_disk)
    fi;
    assert(record_cached.batch >= published);
    for (i : 0 .. 1) {
        if
        :: shard_cached[i].applied != shard_on_disk[i].applied || shard_cached[i].total[0] != shard_on_disk[i].total[0] ->
            COPY_SHARD(shard_on_disk[i], shard_cached[i])
        :: COPY_SHARD(shard_cached[i], shard_on_disk[i])
        fi
    }
    for (i : 0 .. 2 * EPOCHS - 1) {
        if
        :: journal_cached[i].batch != journal_on_disk[i].batch || journal_cached[i].events != journal_on_disk[i].events ->
            if
            :: skip
            :: COPY_RUN(journal_cached[i], journal_on_disk[i])
            :: SET_RUN(journal_cached[i], 0, 0)
            fi;
            COPY_RUN(journal_on_disk[i], journal_cached[i])
        :: else
        fi
    }
    for (i : 0 .. EPOCHS - 1) {
        barrier[i] = 0;
        committed[i] = 0
    }
    i = 0;
    power_loss_epoch = started_epoch
}

mtype = { down, starting_epoch, applying, preparing, committing };

init
{
    mtype at = down;
    bool is_recovering;
    byte i, started_epoch;

    do
    :: d_step { at == down && (power_loss_epoch < started_epoch || workers_alive == 0) ->
        record_cached.epoch++; at = starting_epoch }
    :: atomic { at == starting_epoch ->
        WHEN(HAS(epoch_sync), COPY_RECORD(record_on_disk, record_cached));
        published = record_cached.batch;
        current_epoch = record_cached.epoch;
        assert(current_epoch > started_epoch);
        started_epoch = current_epoch;
        run Worker(current_epoch, 0);
        run Worker(current_epoch, 1);
        is_recovering = true;
        at = applying }
    :: d_step { at == applying && applied == 2 && is_recovering ->
        for (i : 0 .. 2 * current_epoch * HAS(epoch_in_name) - 1) {
            SET_RUN(journal_cached[i], 0, 0);
            SET_RUN(journal_on_disk[i], 0, 0)
        }
        i = 0;
        is_recovering = false }
    :: d_step { at == applying && applied == 2 && !is_recovering && record_cached.batch < BATCHES ->
        barrier[current_epoch] = record_cached.batch + 1;
        applied = 0;
        at = preparing }
    :: d_step { at == preparing && prepared > HAS(await_journals) ->
        prepared = 0;
        SET_RECORD(record_cached, current_epoch, record_cached.batch + 1, record_cached.position + EVENTS(current_epoch),
                   current_epoch, EVENTS(current_epoch));
        at = committing }
    :: d_step { at == committing ->
        WHEN(HAS(record_sync), COPY_RECORD(record_on_disk, record_cached));
        published = record_cached.batch;
        committed[current_epoch] = record_cached.batch;
        at = applying }

    /* A worker's crash, the coordinator's, `restart` and `scale` all end the epoch; so does a power cut. */
    :: atomic { faults < FAULTS ->
        if
        :: skip
        :: simulate_power_loss()
        fi;
        faults++;
        current_epoch = 0; prepared = 0; applied = 0; is_recovering = false;
        at = down }

    /* When nothing more can happen, all the work is done and on the disk. */
    :: timeout ->
        assert(record_on_disk.batch == BATCHES);
        for (i : 0 .. 3) {
            assert(shard_on_disk[i / 2].total[i % 2] == record_on_disk.position)
        }
        break
    od
}
