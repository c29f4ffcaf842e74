# Shuffled history, many times larger than memory, is read in batches of several spills, which grow with the state.
use v5.36;
use List::Util qw(max sum);
use Test::More;
use Test::Node;
use Test::Util qw(get_heap_bytes);

my ($part_events, $budget_bytes) = (300_000, 32 << 20);
my $node = Test::Node->new('source tills' => {kind => 'file', path => 'history', overlap => 'count'});
my @parts = map { $node->get_output(qw(generate --start 2025-01-01 --span 300d --shuffled --count), $part_events, '--seed', $_) } 1, 2;
# Every event of the last part is repeated, up to several spills later.
push @parts, join '', reverse split /^/m, $parts[-1];
$node->put_file("history/$_.jsonl", $parts[$_]) for keys @parts;

# `status` is no substitute: it includes mapped files if the state is in shared memory.
sub read_within_budget (%settings) {
    my $small_node = Test::Node->new(
        pipeline       => {workers => 1, memory => $budget_bytes, trigger => '2s', %settings},
        'source tills' => {kind => 'file', path => $node->path('history'), overlap => 'count'},
    )->start;
    my $peak_bytes = 0;
    $small_node->wait_for('every event', sub {
        my $status = $small_node->get_status;
        $peak_bytes = max($peak_bytes, sum(map { get_heap_bytes($_->{pid}) } $status, @{ $status->{workers} }));
        return $status->{events}{read} == @parts * $part_events;
    });
    SKIP: {
        skip 'needs a build without sanitizers', 1 if $ENV{TILLRING_TEST_SANITIZED};
        cmp_ok($peak_bytes, '<', $budget_bytes, 'memory stays within the budget');
    }
    return $small_node;
}

for my $dedupe (qw(off 400d)) {
    subtest "dedupe = $dedupe" => sub {
        my $small_node = read_within_budget(dedupe => $dedupe);
        my @spill_counts = map { $_->{rounds} } @{ $small_node->run_json('batches')->{batches} };
        cmp_ok(max(@spill_counts), '>=', 2, "batches grow: @spill_counts");
        is($small_node->get_status->{events}{duplicate}, $dedupe eq 'off' ? 0 : $part_events, 'duplicates are found in earlier spills');
        is($small_node->stop->{exit}, 0, 'the daemon stops');
        cmp_ok(sum(map { -s } glob $small_node->path('tillring-state/journal/*')), '<=', 4 << 20, 'and leaves no large journal');

        $node->get_output(qw(run --until-end --state), $dedupe, '--set', "dedupe=$dedupe", '--set', 'memory=4G');
        for my $table (qw(sales velocity)) {
            ok($small_node->get_output('export', $table) eq $node->get_output('export', $table, '--state', $dedupe), "$table is as with ample memory");
        }
    };
}

subtest 'history in order' => sub {
    my $ordered_node = Test::Node->new(pipeline => {workers => 1, trigger => '1h'});
    $ordered_node->put_file('history.jsonl', $node->get_output(qw(generate --start 2025-01-01 --span 30d --count 900000)));
    $ordered_node->get_output('run', 'history.jsonl');
    my $status = $ordered_node->get_status;
    is($status->{events}{counted}, 900_000, 'is counted');
    cmp_ok($status->{batch}, '>=', 3, 'in a commit before its end, one at its end, and one that closes the windows');
};

# Each large journal apply reopens its shard, while the rejects fragment the heap.
subtest 'half of the history is rejected' => sub {
    my $small_node = read_within_budget(shards => 64, max_age => int(time / 86_400 - 20_240) . 'd');
    cmp_ok($small_node->get_status->{events}{rejected}, '>', $part_events, 'as too old');
};

done_testing;
