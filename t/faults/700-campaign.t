# A seeded schedule of kills, stops, control commands, outages, recounts and restores, on input with updates and late
# dimension rows.  Every table, counter and sink ends as the model's.
use v5.36;
use List::Util qw(shuffle);
use Test::More;
use Time::HiRes qw(sleep);
use Test::Campaign;
use Test::Chain qw(count_occurrence is_long_run pick_random);
use Test::Kafka;
use Test::Util qw(wait_until);

# A batch of more events than this spills several times, which would otherwise take a backfill of gigabytes.
my $spill_event_count = 15;
local $ENV{TILLRING_SPILL_EVENTS} = $spill_event_count;

my $partition_count = 3;
my @replicas = ([1, 2], [2, 3], [3, 1]);
my $is_cluster = ($ENV{TILLRING_TEST_BROKER} // '') eq 'cluster';
my $kafka = $is_cluster
    ? Test::Kafka->start_real('--cluster', 'unclean.leader.election.enable=true')->create_replicated_topic('tills', \@replicas)
    : ($ENV{TILLRING_TEST_BROKER} ? Test::Kafka->start_real : Test::Kafka->start_mock)->create_topic('tills', $partition_count);
my $node = Test::Campaign->new(
    pipeline       => {batch_events_max => pick_random(100, 400, 'off')},
    'source tills' => $kafka->make_source_section('tills'),
    $is_cluster ? () : ('source orders' => $kafka->create_topic('orders', $partition_count)->make_source_section('orders', Test::Campaign->get_update_settings)),
);
my %sinks = %{ $node->get_sinks };

my @crash_points = qw(barrier-called barrier-received rows-sent journal-written all-prepared committed shard-applied index-merged);
my @recount_crash_points = qw(recount-read recount-compared recount-journaled recount-merged recount-committed);
my (%is_down, @stopped_pids);
my $reported_read_count = 0;

sub start_daemon () { return $node->start({env => {TILLRING_CRASH_POINTS => $node->path('points')}}) }

# Some faults trigger later, so the coordinator can die at any time, but only by SIGKILL.
sub restart_if_killed () {
    return if $node->daemon->is_running;
    is($node->daemon->finish->{wait_status}, 9, 'the daemon ends only when it is killed') or die $node->read_log, "\n";
    count_occurrence('restarts of the daemon');
    $node->poll_recount;
    eval { start_daemon() } or __SUB__->();
    return;
}

sub get_status () {
    my $status = wait_until('an answer', sub { restart_if_killed(); $node->get_live_status });
    die "$status->{events}{read} events are read, after $reported_read_count were reported\n" if $status->{events}{read} < $reported_read_count;
    $reported_read_count = $status->{events}{read};
    return $status;
}

sub list_child_pids () {
    return grep { $_ != $node->daemon->pid } $node->list_pids;
}

sub produce_events ($partition) {
    $kafka->produce('tills', [$node->model->generate_events(1 + int rand 10)], partition => $partition);
    return if $is_cluster;
    my @versions = $node->model->generate_versions(source => 'orders', split => $partition, count => 1 + int rand 10, has_tombstones => 1);
    $kafka->produce('orders', \@versions, partition => $partition);
    return;
}

sub wait_for_all_events () {
    return wait_until('every event', sub { get_status()->{events}{read} >= $node->get_sent_count });
}

sub add_events () {
    $node->add_file_events(10);
    produce_events(int rand $partition_count) if !$is_down{broker};
    return;
}

sub add_events_for_two_spills () {
    $node->append_model_events($spill_event_count, $_) for qw(a b c);
    return 1;
}

sub resume_stopped_processes () {
    kill 'CONT', splice @stopped_pids;
    return;
}

sub send_control_request ($request) {
    resume_stopped_processes();
    my $response = $node->send_request($request);
    die "$request: $response->{error}\n" if $response && $response->{error};
    return;
}

sub wait_for_recount () {
    resume_stopped_processes();
    return wait_until('the end of the recount', sub { restart_if_killed(); !$node->poll_recount });
}

# A recount reads from the broker, and fails during an outage.
sub toggle_server ($name, $server) {
    wait_for_recount() if $name eq 'broker';
    ($is_down{$name} ^= 1) ? $server->stop : $server->start;
    return;
}

# Enables a crash point, and waits until a process has died there.
sub crash_at ($point, $trigger_crash) {
    resume_stopped_processes();
    $node->put_file("points/$point");
    wait_until("a crash at $point", sub { restart_if_killed(); !-e $node->path("points/$point") || !$trigger_crash->() });
    return;
}

sub start_recount () {
    resume_stopped_processes();
    toggle_server('broker', $kafka) if $is_down{broker};
    return $node->start_recount;
}

sub restore_backup () {
    $node->kill_all_processes->restore_backup;
    ($reported_read_count, @stopped_pids) = (0);
    return start_daemon();
}

# These read the input again, so they cannot follow an unclean election.
my %correction_faults = (
    'recount, across later faults'   => \&start_recount,
    'recount, while events arrive'   => sub { start_recount(); add_events(); wait_for_recount() },
    'SIGKILL at a step of a recount' => sub { crash_at(pick_random(@recount_crash_points), \&start_recount) },
    'backup or restore' => sub { resume_stopped_processes(); $node->has_backup && rand() < 0.4 ? restore_backup() : $node->make_backup },
);

my %faults = (
    $is_cluster ? () : %correction_faults,
    'arrival of dimension rows' => sub { $node->reveal_dimension_rows(0.25); send_control_request('reload') if rand() < 0.5 },
    'SIGKILL of a worker' => sub {
        kill 'KILL', pick_random(map { $_->{pid} } @{ get_status()->{workers} }) // ();
    },
    'SIGKILL of any child'       => sub { kill 'KILL', pick_random(list_child_pids()) // () },
    'SIGKILL of the coordinator' => sub { $node->crash },
    'SIGKILL at a step of a batch' => sub { crash_at(pick_random(@crash_points), sub { $node->add_file_events(1) }) },
    'SIGKILL between spills'         => sub { crash_at(pick_random(qw(spill-written spills-merged)), \&add_events_for_two_spills) },
    'SIGKILL during recovery'      => sub {
        crash_at(pick_random(qw(epoch-raised shard-recovered)), sub { send_control_request('restart 0'); 1 });
    },
    'SIGSTOP of a child, across later faults' => sub {
        push @stopped_pids, pick_random(list_child_pids()) // ();
        kill 'STOP', @stopped_pids;
    },
    'SIGSTOP of the coordinator' => sub {
        $node->daemon->signal('STOP');
        add_events();
        sleep rand 0.05;
        $node->daemon->signal('CONT');
    },
    restart => sub { send_control_request('restart ' . int rand $node->{sections}{pipeline}{shards}) },
    scale   => sub { send_control_request('scale ' . pick_random(1 .. 4)) },
    reload  => sub {
        $node->configure(pipeline => {trigger => pick_random(5 .. 40) . 'ms', io_uring => pick_random(qw(on off))});
        rand() < 0.5 ? send_control_request('reload') : $node->daemon->signal('HUP');
    },
    'broker outage or return' => sub { toggle_server('broker', $kafka) },
    'sink outage or return'   => sub { my $name = pick_random(sort keys %sinks); toggle_server($name, $sinks{$name}) },
);

# At most one broker of the cluster stays down across later faults.
my $stopped_broker;

sub restore_cluster () {
    $kafka->start($stopped_broker)->wait_for_replicas('tills') if $stopped_broker;
    undef $stopped_broker;
    return;
}

sub stop_broker ($broker, $method = 'stop') {
    restore_cluster();
    $kafka->$method($stopped_broker = $broker);
    return;
}

sub restart_all_brokers () {
    for my $broker (1 .. 3) {
        stop_broker($broker);
        produce_events($_) for keys @replicas;
    }
    return restore_cluster();
}

# The events that the election loses are committed first, so they stay in the totals as they do in the model.
sub force_unclean_election () {
    my $partition = int rand $partition_count;
    my ($leader, $follower) = @{ $replicas[$partition] };
    stop_broker($follower);
    produce_events($partition);
    resume_stopped_processes();
    wait_for_all_events();
    $kafka->kill_broker($stopped_broker = $leader)->start($follower);
    produce_events($partition);
    return;
}

my %cluster_faults = (
    'leader change'    => sub { stop_broker(pick_random(1 .. 3), pick_random(qw(stop kill_broker))) },
    'rolling restart'  => \&restart_all_brokers,
    'unclean election' => \&force_unclean_election,
);

# A cluster fault takes many seconds, so each occurs a fixed number of times.
sub schedule_faults () {
    delete $faults{'broker outage or return'} if $is_cluster;
    my @schedule = map { shuffle sort keys %faults } 1 .. (is_long_run() ? 6 : $is_cluster ? 1 : 2);
    return $is_cluster ? shuffle(@schedule, (sort keys %cluster_faults) x (is_long_run() ? 3 : 1)) : @schedule;
}

# No moment of a batch or a recovery may look like damage to a reader.
sub check_export () {
    my $run = $node->run('export', pick_random(qw(sales stores velocity items brands)));
    is($run->{wait_status}, 0, 'export works meanwhile') or diag $run->{stderr};
    return;
}

add_events();
start_daemon();
for my $fault (schedule_faults()) {
    add_events();
    sleep rand pick_random(0.002, 0.02, 0.1);
    get_status();
    note $fault;
    ($faults{$fault} // $cluster_faults{$fault})->();
    count_occurrence($_) for 'faults', "faults: $fault";
    resume_stopped_processes() if rand() < 0.4;
    check_export() if !@stopped_pids && rand() < 0.1;
}

resume_stopped_processes();
toggle_server($_, $sinks{$_} // $kafka) for grep { $is_down{$_} } sort keys %is_down;
wait_for_recount();
wait_for_all_events();
like($node->stop->{exit}, qr/^[03]\z/, 'the daemon catches up by itself, and stops') or diag $node->read_log;
$node->assert_exact;

done_testing;
