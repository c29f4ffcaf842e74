# Compares random stores, zones, clock drift, disorder, duplicates, worker counts and kills with Test::Model.
use v5.36;
use Test::More;
use Test::Model;
use Test::Node;
use Test::Util qw(seed_random);

note 'seed ', seed_random();
for my $window_s (900, 3600, 7200, 10_800, 86_400) {
    my $model = Test::Model->new(window_s => $window_s, dedupe => int rand 2);
    my $node = Test::Node->new(
        pipeline => {window => "${window_s}s", shards => 1 + int rand 8, dedupe => $model->{dedupe} ? '400d' : 'off', batch_events_max => 500},
        'dimension stores' => {path => 'stores.csv'},

        # The model's duplicates can make up a fifth of a file, which would be refused as a repeat.
        'source s' => {kind => 'file', path => 'in', overlap => 'count'},
    );
    $node->put_file('stores.csv', $model->format_stores_csv);
    for my $round (1 .. 3) {
        $node->append_events("in/$_.jsonl", $model->generate_events(700)) for 1 .. 3;

        # Each run commits at most one batch of 500 events, so every kill leaves events unread.
        for my $point (map { (qw(barrier-called all-prepared committed))[rand 3] } 0 .. rand 3) {
            my $run = $node->run('run', '--until-end', '--set', 'workers=' . (1 + int rand 4), $node->enable_crash_points($point));
            is($run->{wait_status}, 9, "round $round: the run is killed at $point");
        }
    }
    $node->run('run', '--until-end');
    is_deeply(Test::Model::export_tables($node), $model->compute_tables, "the tables, with windows of $window_s s");
    is_deeply(Test::Model::read_counters($node), $model->get_counters, 'the counters equal the model');
}

done_testing;
