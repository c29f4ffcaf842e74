# Transactions stay exact while their index is merged and their blocks are reclaimed, and their size stays bounded.
use v5.36;
use List::Util qw(sum);
use Test::More;
use Test::Events qw(make_sale);
use Test::Node;

sub create_node ($pipeline, %source) {
    return Test::Node->new(
        pipeline   => {workers => 1, shards => 1, window => '1h', %$pipeline},
        'source s' => {kind => 'file', path => 'in', updates => 'on', 'type.cancel' => 'cancelled', %source},
    );
}

sub get_transaction_bytes ($node, $read_count) {
    $node->start;
    my $status = $node->wait_for('the size', sub {
        my $current = $node->get_status;
        return $current->{events}{read} == $read_count && $current->{transaction_bytes} && $current;
    });
    $node->stop;
    return $status->{transaction_bytes};
}

subtest 'amendments over several tiers of the index, with kills during merges' => sub {
    srand 1;
    my $node = create_node({batch_events_max => 150});
    mkdir $node->path('points');
    my (%amounts, $read_count);
    for my $round (1 .. 4) {
        my @events;
        for (1 .. 4000) {
            my ($id, $store) = (int rand 100, 'S' . int rand 20);
            if (rand() < 0.002) {
                delete $amounts{$id};
                push @events, make_sale(id => $id, store => undef, type => 'cancelled');
            } else {
                push @events, make_sale(id => $id, store => $store, amount => $amounts{$id}{$store} = 1 + int rand 1000);
            }
        }
        $read_count += @events;
        $node->append_events('in/a.jsonl', @events);
        $node->put_file('points/index-merged');
        $node->get_output('run', '--until-end', {env => {TILLRING_CRASH_POINTS => $node->path('points')}});
        ok(!-e $node->path('points/index-merged'), "round $round: a worker was killed in a merge");
        is($node->get_total, sum(map { values %$_ } values %amounts), "round $round: the total is that of the last versions");
    }
    cmp_ok(get_transaction_bytes($node, $read_count), '<', 16_000 * 35, 'most of the 70 bytes of each version are reclaimed');
};

subtest 'a merge that spans batches' => sub {
    my $node = create_node({batch_events_max => 3000});
    $node->append_events('in/a.jsonl', map { make_sale(id => $_, amount => 1) } 1 .. 21_000);
    $node->get_output('run', '--until-end');
    $node->configure(pipeline => {batch_events_max => 50});
    $node->append_events('in/a.jsonl', map { make_sale(id => 20 * $_, amount => 3) } 1 .. 1000);
    $node->get_output('run', '--until-end');
    is($node->get_total, 21_000 + 2 * 1000, 'each amendment finds its transaction');
};

subtest 'expired transactions give their space back' => sub {
    my $node = create_node({batch_events_max => 250}, updates_ttl => '1h');
    for my $hour (1 .. 20) {
        $node->append_events('in/a.jsonl', map { make_sale(id => "$hour-$_", time => sprintf('%02d:05', $hour), amount => 1) } 1 .. 500);
        $node->get_output('run', '--until-end') if $hour % 4 == 0;
    }
    $node->append_events('in/a.jsonl', map { make_sale(id => "20-$_", time => '20:05', amount => 2) } 1 .. 500);
    $node->get_output('run', '--until-end');
    is($node->get_total, 500 * 21, 'the newest are still replaced');
    cmp_ok(get_transaction_bytes($node, 500 * 21), '<', 500 * 21 * 30, 'most of their 60 bytes each are reclaimed');
};

subtest 'an expired transaction still moves when its product arrives' => sub {
    my $node = create_node({batch_events_max => 100}, updates_ttl => '1h');
    $node->configure('dimension products' => {path => $node->put_file('products.csv', "sku,category\nother,Bakery\n")});
    for my $hour (1 .. 8) {
        my %sale = (time => sprintf('%02d:05', $hour), category => undef, amount => 1);
        $node->append_events('in/a.jsonl', map { make_sale(%sale, id => "$hour-$_", sku => $_ % 10 ? 'other' : 'new') } 1 .. 200);
        $node->get_output('run', '--until-end');
    }
    $node->put_file('products.csv', "sku,category\nother,Bakery\nnew,Dairy\n");
    $node->get_output('run', '--until-end');
    my %totals;
    $totals{ $_->{category} } += $_->{total_sales} for @{ $node->export_table('sales') };
    is_deeply(\%totals, {Bakery => 8 * 180, Dairy => 8 * 20}, 'no sale stays in (unknown)');
    cmp_ok(get_transaction_bytes($node, 1600), '<', 1600 * 50, 'the other expired transactions are reclaimed');
};

done_testing;
