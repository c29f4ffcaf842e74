# A backfill's batches go to the journal a shard at a time, and give the same totals however they are divided.
use v5.36;
use List::Util qw(sum);
use Test::More;
use Test::Events qw(format_iso_time make_sale);
use Test::Node;
use Test::Util qw(read_file write_file);

my $node = Test::Node->new(pipeline => {trigger => '1h'});
$node->put_file('history.jsonl', $node->get_output(qw(generate --count 300000 --span 30d --shuffled --hot-store 0.2)));

sub run_and_export ($file, $state, @settings) {
    $node->get_output('run', $file, '--state', $state, map { ('--set', $_) } @settings);
    return $node->get_output('export', 'sales', '--state', $state);
}

my $expected = run_and_export('history.jsonl', 'plain', 'workers=1', 'shards=1', 'batch_events_max=20000');
cmp_ok($expected =~ tr/\n//, '>', 200_000, 'nearly every sale is a row');

ok(run_and_export('history.jsonl', 'crowded', 'workers=12', 'shards=5', 'memory=160M') eq $expected,
    'more workers than shards, with small rings');
ok(run_and_export('history.jsonl', 'ids', 'workers=2', 'dedupe=400d') eq $expected, 'with dedupe');

subtest 'a journal too large to overlay at once' => sub {
    $node->run(qw(run history.jsonl --state killed --set workers=2), $node->enable_crash_points('committed'));
    cmp_ok(sum(map { -s } glob $node->path('killed/journal/*')), '>', 8 << 20, 'is left by a kill');
    ok($node->get_output(qw(export sales --state killed)) eq $expected, 'export reads the journal though no worker applies it');
    my $store = 'S0042';
    is($node->get_output(qw(export sales --state killed --store), $store), $node->get_output(qw(export sales --state plain --store), $store),
        'export of one store seeks in the journal');

    # The journal's tail is memory-mapped, not copied.
    my ($journal) = sort { -s $b <=> -s $a } glob $node->path('killed/journal/*');
    my $intact_bytes = read_file($journal);
    my %damaged = ('cut short' => substr($intact_bytes, 0, -8192), changed => substr($intact_bytes, 0, -1) . (substr($intact_bytes, -1) ^. "\1"));
    for my $damage (sort keys %damaged) {
        write_file($journal, $damaged{$damage});
        like($node->run(@$_, qw(--state killed))->{stderr}, qr/journal.*restore/, "$damage, it is refused by $_->[0]")
            for [qw(export sales)], [qw(run history.jsonl)];
    }
};

subtest 'many shards' => sub {
    plan skip_all => 'needs a build without sanitizers' if $ENV{TILLRING_TEST_SANITIZED};
    my $small_node = Test::Node->new(
        pipeline       => {workers => 1, shards => 256, memory => '48M'},
        'source tills' => {kind => 'file', path => $node->path('history.jsonl')},
    );
    $small_node->start->wait_for_events(counted => 300_000);
    cmp_ok($small_node->run_json('pause')->{memory}{used_bytes}, '<', 48 << 20, 'keep no more pages than the budget allows');
};

subtest 'more windows than one batch can index' => sub {
    my $window_count = 70_000;
    $node->put_file('seconds.jsonl', map { make_sale(time => format_iso_time(1_709_600_000 + $_), event_id => $_) . "\n" } 1 .. $window_count);
    for my $dedupe (qw(off 1d)) {
        my $sales = run_and_export('seconds.jsonl', "seconds-$dedupe", 'window=1s', "dedupe=$dedupe", 'workers=3');
        is(scalar(() = $sales =~ /,1\.0000,/g), $window_count, "each has its sale, with dedupe = $dedupe");
    }
};

done_testing;
