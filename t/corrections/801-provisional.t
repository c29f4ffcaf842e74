# An event whose product or store is unknown counts at once, and moves when the dimension row arrives.
use v5.36;
use Test::More;
use Test::Doctor qw(find_finding run_advised_recount);
use Test::Events qw(expand_time make_receipt make_sale);
use Test::Kafka;
use Test::Node;
use Test::Util qw(to_json wait_until);

sub create_node (%pipeline) {
    my $node = Test::Node->new(
        pipeline             => {workers => 2, shards => 4, %pipeline},
        'source s'           => {kind => 'file', path => 'in'},
        'dimension products' => {path => 'products.csv'},
        'dimension stores'   => {path => 'stores.csv'},
    );
    $node->put_file('products.csv', "sku,category\nP1,tea\n");
    $node->put_file('stores.csv', "store_id,timezone\nA,UTC\n");
    return $node;
}

sub make_sku_sale ($sku, @fields) { return make_sale(category => undef, sku => $sku, @fields) }

sub run_and_list ($node) {
    $node->get_output('run', '--until-end');
    return [map { join ' ', @$_{qw(window_start store_id category)}, 0 + $_->{total_sales} } @{ $node->export_table('sales') }];
}

for my $dedupe (qw(off 400d)) {
    subtest "a product that arrives between two runs, with dedupe = $dedupe" => sub {
        my $node = create_node(window => '1d', dedupe => $dedupe);
        my $receipt = make_receipt(id => 1, lines => [{sku => 'P1', amount => 1}, {sku => 'P2', amount => 2}, {sku => 'P3', amount => 4}]);
        $node->append_events('in/a.jsonl', $receipt, $dedupe eq 'off' ? () : $receipt);
        is_deeply(run_and_list($node), ['2024-03-05T00:00:00Z A (unknown) 6', '2024-03-05T00:00:00Z A tea 1'], 'the lines count at once');
        my $counters = $node->get_status->{events};
        $node->put_file('products.csv', "sku,category\nP1,tea\nP2,tea\nP3,jam\n");
        is_deeply(run_and_list($node), ['2024-03-05T00:00:00Z A jam 4', '2024-03-05T00:00:00Z A tea 3'], 'and then move');
        is_deeply($node->get_status->{events}, $counters, 'no event counter changes');
    };
}

subtest 'a sale that moves to the zone of its store keeps the category that it had' => sub {
    my $node = create_node(window => '1d');
    my $versions = "P2,jam,\nP2,honey,2024-03-05T12:00:00Z\n";
    $node->put_file('products.csv', "sku,category,valid_from\nP1,tea,\n$versions");
    $node->append_events('in/a.jsonl', map { make_sku_sale("P$_", store => 'B', amount => $_, time => '2024-03-05 10:00') } 1, 2);
    is_deeply(run_and_list($node), ['2024-03-05T00:00:00Z B jam 2', '2024-03-05T00:00:00Z B tea 1'], 'in UTC at first');
    $node->put_file('products.csv', "sku,category,valid_from\nP1,coffee,\n$versions");
    $node->put_file('stores.csv',   "store_id,timezone\nB,America/New_York\n");
    is_deeply(run_and_list($node), ['2024-03-05T05:00:00Z B honey 2', '2024-03-05T05:00:00Z B tea 1'], 'unless its new time has another version');
};

subtest 'a product that reaches its topic after its sale' => sub {
    my $kafka = Test::Kafka->start_mock->create_topic('products');
    $kafka->produce('products', [{key => 'P1', value => to_json({sku => 'P1', category => 'tea'})}]);
    my $node = create_node()->configure('dimension products' => {path => undef, brokers => $kafka->brokers, topics => 'products'});
    $node->append_events('in/a.jsonl', make_sku_sale('P2', amount => 50));
    $node->start->wait_for_events(counted => 1);
    is($node->get_total('total_sales', category => '(unknown)'), 50, 'the sale is unknown at first');
    $kafka->produce('products', [{key => 'P2', value => to_json({sku => 'P2', category => 'jam'})}]);
    $node->wait_for('the move', sub { $node->get_total('total_sales', category => 'jam') == 50 });
    is(scalar @{ $node->export_table('sales') }, 1, 'the unknown row is gone');
    $kafka->produce('products', [{key => 'P3', value => to_json({sku => 'P3', category => 'oil'})}]);
    $node->append_events('in/a.jsonl', make_sku_sale('P3', amount => 7));
    ok($node->wait_for('the category', sub { $node->get_total('total_sales', category => 'oil') == 7 }), 'a sale just after its product gets its category too');
    $node->stop;
};

subtest 'a new store sells before the master gives its zone' => sub {
    my $node = create_node(window => '1d');
    $node->append_events('in/a.jsonl', make_sku_sale('P2', store => 'New', amount => '0.01', time => '20:00'),
        make_sku_sale('P3', store => 'New', amount => 2, time => '2024-03-05 20:00:00'));
    is_deeply(run_and_list($node), ['2024-03-05T00:00:00Z New (unknown) 2.01'], 'the sales count in the default zone');
    $node->put_file('products.csv', "sku,category\nP2,jam\n");
    is_deeply(run_and_list($node), ['2024-03-05T00:00:00Z New (unknown) 2', '2024-03-05T00:00:00Z New jam 0.01'], 'a product does not wait for the store');
    $node->put_file('stores.csv', "store_id,timezone\nA,UTC\nNew,Asia/Tokyo\n");
    is_deeply(run_and_list($node), ['2024-03-04T15:00:00Z New (unknown) 2', '2024-03-05T15:00:00Z New jam 0.01'],
        'an instant changes its window, and a local time keeps its date');
    $node->put_file('products.csv', "sku,category\nP2,jam\nP3,tea\n");
    is_deeply(run_and_list($node), ['2024-03-04T15:00:00Z New tea 2', '2024-03-05T15:00:00Z New jam 0.01'], 'the other product moves later');
    is(find_finding($node, 'stale_totals'), undef, 'no recount is needed');
};

subtest 'a store whose zone changes' => sub {
    my $node = create_node(window => '1d');
    $node->append_events('in/a.jsonl', make_sku_sale('P1'));
    run_and_list($node);
    $node->put_file('stores.csv', "store_id,timezone\nA,Asia/Tokyo\n");
    $node->append_events('in/a.jsonl', make_sku_sale('P1', time => '2024-03-07T20:00:00Z'));
    is_deeply(run_and_list($node), ['2024-03-05T00:00:00Z A tea 1', '2024-03-07T15:00:00Z A tea 1'], 'later events use the new zone');
    like(find_finding($node, 'stale_totals')->{remedy}, qr/tillring recount --from 2024-03-0[23]T15:00:00Z --to 2024-03-06T15:00:00Z --store A\b/, 'doctor prints the recount');
    is_deeply(run_and_list(run_advised_recount($node)), ['2024-03-04T15:00:00Z A tea 1', '2024-03-07T15:00:00Z A tea 1'], 'which moves the earlier event');
};

for my $limit ([provisional_max => 1], [provisional_ttl => '1s']) {
    subtest "past $limit->[0]" => sub {
        my $node = create_node(window => '1d', @$limit);
        $node->append_events('in/a.jsonl', make_sku_sale('P2'));
        wait_until('a recount to be advised', sub { run_and_list($node); find_finding($node, 'stale_totals') });
        like(find_finding($node, 'stale_totals')->{remedy}, qr/tillring recount --from 2024-03-05T00:00:00Z --to 2024-03-06T00:00:00Z --store A\b/, 'doctor prints the recount');
        $node->put_file('products.csv', "sku,category\nP2,jam\n");
        is_deeply(run_and_list($node), ['2024-03-05T00:00:00Z A (unknown) 1'], 'the sale no longer moves');
        is_deeply(run_and_list(run_advised_recount($node)), ['2024-03-05T00:00:00Z A jam 1'], 'but the recount moves it');
    };
}

subtest 'a truncated CSV row with an unknown sku' => sub {
    my $node = create_node(window => '1d');
    my $start = "store_id,event_time,sku,amount\nA," . expand_time('10:00') . ',P2,1';
    $node->put_file('in/a.csv', $start);
    run_and_list($node);
    $node->put_file('in/a.csv', $start, "2\n");
    run_and_list($node);
    $node->put_file('products.csv', "sku,category\nP2,jam\n");
    is_deeply(run_and_list($node), ['2024-03-05T00:00:00Z A jam 12'], 'only the complete row remains');
    is($node->get_total('sale_lines'), 1, 'as one line');
};

done_testing;
