# SIGKILL, at each step of a batch and at random moments, changes no total.
use v5.36;
use Test::More;
use List::Util qw(sum0);
use Time::HiRes qw(sleep);
use Test::Model;
use Test::Node;
use Test::Util qw(seed_random wait_until);

note 'seed ', seed_random();
my $model = Test::Model->new(dedupe => 1);
my @events = $model->generate_events(6000);
my $expected = $model->compute_tables;

sub create_node (%pipeline) {
    my $node = Test::Node->new(
        pipeline           => {workers => 2, shards => 4, dedupe => '400d', batch_events_max => 1000, %pipeline},
        'dimension stores' => {path => 'stores.csv'},
        # The model repeats about a fifth of its events, some without an id, which is the threshold for refusing a file.
        'source s' => {kind => 'file', path => 'in', overlap => 'count'},
    );
    $node->put_file('stores.csv', $model->format_stores_csv);
    mkdir $node->path($_) for qw(in points);
    return $node;
}

sub feed_half ($node, $half) {
    $node->append_events("in/$half-$_.jsonl", @events[3000 * $half + 1500 * $_ .. 3000 * $half + 1500 * $_ + 1499]) for 0, 1;
    return;
}

sub assert_matches_model ($node, $name) {
    is_deeply([Test::Model::export_tables($node), Test::Model::read_counters($node)], [$expected, $model->get_counters], $name);
    return;
}

sub count_sale_lines ($node, $table) { return sum0 map { $_->{sale_lines} } @{ $node->export_table($table) } }

my %points = (
    worker      => [qw(barrier-received rows-sent journal-written shard-applied shard-recovered)],
    coordinator => [qw(barrier-called all-prepared committed epoch-raised)],
);
for my $role (sort keys %points) {
    for my $point (@{ $points{$role} }) {
        my $node = create_node(io_uring => rand() < 0.5 ? 'on' : 'off');
        feed_half($node, 0);
        $node->run('run', '--until-end');
        feed_half($node, 1);
        my $crash_options = $node->enable_crash_points($point);
        my $run = $node->run('run', '--until-end', $crash_options);
        ok(!-e $node->path("points/$point"), "the $role is killed at $point");
        if ($role eq 'coordinator') {
            is($run->{wait_status}, 9, 'the coordinator dies by SIGKILL');
            $node->run('run', '--until-end');
        }
        assert_matches_model($node, 'tables and counters equal the model');
    }
}

subtest 'a kill between two transactions of one journal apply' => sub {
    # Only the memory limit ends a batch, so batches are as large on a slow machine.
    my $node = Test::Node->new(pipeline => {workers => 1, shards => 1, memory => '32M', trigger => '1h'});
    $node->put_file('a.jsonl', $node->get_output('generate', '--count', 200_000, '--span', '30d', '--shuffled'));
    $node->get_output('run', 'a.jsonl', '--state', 'clean');
    $node->get_output('run', 'a.jsonl', $node->enable_crash_points('chunk-applied'));
    ok(!-e $node->path('points/chunk-applied'), 'the crash point is reached');
    ok($node->get_output('export', 'sales') eq $node->get_output('export', 'sales', '--state', 'clean'), 'no row is applied twice');
};

subtest 'export after a kill shows one whole commit' => sub {
    my $node = Test::Node->new(pipeline => {workers => 2, batch_events_max => 2000});
    $node->put_file('a.jsonl', map { qq({"event_time":1709632800,"store_id":"S${\ ($_ % 97)}","amount":1,"n":$_}\n) } 1 .. 60_000);
    my $counted = 0;
    for my $round (1 .. 12) {
        my $has_crash_point = $round % 3 == 1;

        # At two events a batch, the file outlasts every random delay.
        my $run = $node->spawn('run', 'a.jsonl', $has_crash_point ? $node->enable_crash_points('committed') : qw(--set batch_events_max=2));
        wait_until('a new commit', sub { $node->get_status->{events}{counted} > $counted }) if $round % 3 == 2;
        $has_crash_point ? $run->finish : sleep rand 0.15;
        kill 'KILL', -$run->pid;
        is($run->finish->{wait_status}, 9, "round $round: the run is killed");
        $counted = $node->get_status->{events}{counted};
        cmp_ok($counted, '<', 60_000, 'the kill leaves events unread');
        is(count_sale_lines($node, 'sales'), $counted, 'the exported rows match the committed counter');
    }
    $node->get_output('run', 'a.jsonl');
    is($node->get_total, '60000', 'the last run counts the remaining events');
};

subtest 'the other workers keep their pids' => sub {
    my $node = create_node(workers => 3, batch_events_max => 100);
    $node->start->wait_for('workers', sub { $node->get_worker_pids == 3 });
    for my $round (0 .. 5) {
        $node->append_events("in/$round.jsonl", @events[1000 * $round .. 1000 * $round + 999]);
        sleep rand 0.05;
        my @before = $node->get_worker_pids;
        my $killed_index = int rand 3;
        kill 'KILL', $before[$killed_index];
        my $after = $node->wait_for('a new worker', sub { my @now = $node->get_worker_pids; @now == 3 && $now[$killed_index] != $before[$killed_index] && \@now });
        splice @$_, $killed_index, 1 for \@before, $after;
        is_deeply($after, \@before, "round $round");
    }
    $node->wait_for_events(read => 6000);
    $node->stop;
    $node->run('run', '--until-end');
    assert_matches_model($node, 'tables and counters equal the model');
};

done_testing;
