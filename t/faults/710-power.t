# After a power cut, with or without a kill or a failed sync before it, every commit that was reported is there,
# and the rerun is exact.  The input has updates and late dimension rows, and some cuts are during a recount.
use v5.36;
use Test::More;
use Test::Campaign;
use Test::Chain qw(count_occurrence is_long_run pick_random);
use Test::Disk;
use Test::Sink qw(wait_for_delivery);
use Test::Sink::File;
use Test::Util qw(from_json wait_until);

if (my $skip_reason = Test::Disk::get_skip_reason()) { plan skip_all => $skip_reason }

local $ENV{TILLRING_SPILL_EVENTS} = 20;
my $disk = Test::Disk->new;
my $node = Test::Campaign->new(pipeline => {state => $disk->path('var/state'), batch_events_max => pick_random(100, 300)});
$node->add_sink(same_disk => Test::Sink::File->from_directory($disk->path('copy')));

# The newest commit that any status has reported.
my %reported = (batch => 0, read => 0);

sub record_reported_commit ($status) {
    %reported = (batch => $status->{batch}, read => $status->{events}{read}) if $status && $status->{batch} > $reported{batch};
    return;
}

sub read_stored_status () {
    my $run = $node->run('status', '--json');
    return $run->{stdout} ? from_json($run->{stdout}) : undef;
}

# $on_idle is called whenever the daemon has read all of its input.
sub wait_for_power_loss ($on_idle) {
    return wait_until('the cut', sub {
        return 1 if $disk->get_triggered_fault('cut');
        if (!$node->daemon->is_running) {
            my $run = $node->daemon->finish;
            like("$run->{wait_status}: $run->{stderr}", qr{\A9: |\A256: .*Input/output error[^\n]*\n(?:[^\n]* info [^\n]*\n)*\z}s,
                'the daemon ends only by SIGKILL, or with the injected I/O error') or die "\n";
            record_reported_commit(read_stored_status());
            $node->kill_all_processes->{daemon} = $node->spawn('run');
        }
        my $status = $node->get_live_status;
        record_reported_commit($status);
        $on_idle->() if $status && $status->{events}{read} >= $node->get_sent_count;
        return 0;
    });
}

sub schedule_faults ($steps) {
    $disk->schedule_fault(cut => $steps);
    $disk->schedule_fault($_ => int($steps * (1 - rand() * rand))) for grep { rand() < 0.3 } qw(kill sync);
    return;
}

sub prepare_round ($round) {
    return $node->configure(pipeline => {io_uring => $round % 2 ? 'on' : 'off'})->add_file_events(30)->reveal_dimension_rows(0.05);
}

my $round_count = is_long_run() ? 32 : 9;
for my $round (1 .. $round_count) {
    prepare_round($round);

    # The first 20 steps a shard, or so, are a start or a recovery.
    my $steps = int rand 30 * (2 + $node->{sections}{pipeline}{shards});
    if ($round % 4) {
        schedule_faults($steps);
        $node->{daemon} = $node->spawn('run');
        wait_for_power_loss(sub { $node->add_file_events(15) });
    } else {
        $node->start->wait_for_all_events;

        # Only a backup made after the first delivery tells a sink which of the earliest rows are its own.
        if (!$node->has_backup) {
            wait_for_delivery($node);
            $node->make_backup;
        }
        $node->start_recount;

        # Most of a recount's steps are in its scratch state, so most cuts wait until that is complete.
        $node->wait_for('the comparison', sub { ($node->get_live_status->{recount}{phase} // '') !~ /waiting|reading/ }) if $round % 12;
        schedule_faults($steps);
        wait_for_power_loss(sub { $node->poll_recount || $node->add_file_events(15) });
        count_occurrence('cuts: during or after a recount');
    }
    record_reported_commit($node->get_live_status) if $node->daemon->is_running;
    my @triggered_faults = map { $disk->get_triggered_fault($_) // () } qw(kill sync cut);
    count_occurrence($_) for 'cuts', "cuts: io_uring $node->{sections}{pipeline}{io_uring}", map { /^(kill|sync)/ ? "cuts: after a $1 fault" : () } @triggered_faults;
    $node->kill_all_processes;
    $node->poll_recount;
    $disk->reboot;

    my $stored_status = read_stored_status() // {batch => 0, events => {read => 0}};
    ok($stored_status->{batch} >= $reported{batch} && $stored_status->{events}{read} >= $reported{read}, "batch $reported{batch} survives @triggered_faults") or last;
    record_reported_commit($stored_status);
    next if !$stored_status->{batch};
    my $run = $node->run('export', pick_random(qw(sales items)));
    is($run->{wait_status} && $run->{stderr}, 0, 'the rows of the surviving commit can be read') or last;
    next if $round != int $round_count * 0.7;
    $node->restore_backup;
    %reported = (batch => 0, read => 0);
}

# Few random power losses occur while the journal is the only copy of a commit.
for my $round (1 .. 8) {
    my $point = $round % 4 ? 'committed' : 'recount-committed';
    prepare_round($round)->put_file("points/$point");
    $node->{daemon} = $node->spawn('run', {env => {TILLRING_CRASH_POINTS => $node->path('points')}});
    $node->wait_for_all_events->start_recount if $point ne 'committed';
    $node->daemon->finish;
    die 'the daemon ended before a commit: ', $node->read_log, "\n" if -e $node->path("points/$point");
    $node->kill_all_processes->poll_recount;
    $disk->reboot;
    count_occurrence($_) for 'cuts', 'cuts: between a commit and its journal apply';
    my $run = $node->run('export', 'sales');
    is($run->{wait_status} && $run->{stderr}, 0, 'a commit that no shard holds yet survives') or die "\n";
}

$node->assert_exact;
$disk->reboot;
$node->assert_matches_model('the totals survive a power loss after the rerun');

subtest 'a backup or a restore that was reported is whole, and one that was cut can be done again' => sub {
    my @from = ('--state', $disk->path('var/state'));
    my @to = ('--state', $disk->path('restored'));
    my $steps = 0;
    1 while !$node->run_with_power_loss($disk, $steps += 1 + int rand 5, 'backup', $disk->path('backups'), @from);
    $steps = 0;
    1 while !-e $disk->path('restored/commit') && !$node->run_with_power_loss($disk, $steps += 1 + int rand 20, 'restore', $disk->path('backups'), @to);
    $node->configure(pipeline => {state => $to[1]})->assert_matches_model('the restored state is exact');
};

done_testing;
