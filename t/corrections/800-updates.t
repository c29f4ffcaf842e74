# With updates = on, an event replaces the earlier one of the same store, id and kind.
use v5.36;
use Test::More;
use Test::Events qw(expand_time make_footfall make_inventory make_receipt make_sale);
use Test::Kafka;
use Test::Node;
use Test::Util qw(to_json);

sub create_node ($pipeline = {}, %source) {
    return Test::Node->new(
        pipeline   => {workers => 2, shards => 4, window => '1h', %$pipeline},
        'source s' => {kind => 'file', path => 'in', updates => 'on', 'type.cancel' => 'cancelled', %source},
    );
}

# Appends the events to one file, and reads them in a run of their own.
sub read_events ($node, @events) {
    $node->append_events('in/a.jsonl', @events);
    like($node->run('run', '--until-end')->{exit}, qr/^[03]\z/, 'the run succeeds');
    return $node;
}

sub list_sales ($node) {
    return [map { join ' ', substr($_->{window_start}, 11, 5), @$_{qw(store_id category)}, 0 + $_->{total_sales}, $_->{sale_lines} }
            @{ $node->export_table('sales') }];
}

sub get_counters ($node) { return join ' ', @{ $node->get_status->{events} }{qw(counted duplicate rejected ignored)} }

subtest 'the old amounts leave their window and category' => sub {
    my $node = read_events(create_node(), make_receipt(id => 1, lines => [{category => 'tea', amount => 5}, {category => 'jam', amount => 2}]));
    read_events($node, make_receipt(id => 1, time => '11:30', lines => [{category => 'tea', amount => 4}]));
    is_deeply(list_sales($node), ['11:00 A tea 4 1'], 'sales has only the later record');
    is_deeply([map { $_->{receipts} } @{ $node->export_table('stores') }], [1], 'stores has one window and one receipt');
    is(get_counters($node), '2 0 0 0', 'a superseded version stays counted');
};

subtest 'an id as pandas writes it, and versions a nanosecond apart' => sub {
    my $node = read_events(
        create_node({}, 'field.version' => 'version'),
        make_sale(id => '5',   amount => 1, version => '2024-03-05T12:00:00.000000999Z'),
        make_sale(id => '5.0', amount => 2, version => '2024-03-05T12:00:00.000001Z'),
        make_sale(id => '5',   amount => 4, version => '2024-03-05T12:00:00.000001001Z'),
        make_sale(id => '5',   amount => 8, version => '2024-03-05T12:00:00.000000998Z')
    );
    is($node->get_total,    4,         'the highest version counts');
    is(get_counters($node), '3 1 0 0', 'only the last record is a duplicate');
};

subtest 'the identity is the store, the id and the kind' => sub {
    my $node = read_events(create_node({}, 'type.return' => 'refund'),
        make_sale(id => 1, amount => 10), make_sale(id => 1, store => 'B', amount => 20), make_sale(id => 1, type => 'refund', amount => 3),
        make_inventory(id => 1), make_sale(amount => 100), make_sale(amount => 100), make_sale(id => 'x' x 500, amount => 7));
    read_events($node, make_sale(id => 'x' x 500, amount => 1000));
    is($node->get_total, 10 + 20 - 3 + 200 + 1000, 'only the repeated long id is replaced');
    is($node->get_total('stock_in'), 1, 'the inventory event stays');
};

subtest 'versions and removals' => sub {
    my $node = create_node({}, 'field.version' => 'v');
    my @steps = (
        ['a first version', 5, v => 2, amount => 5],
        ['an older version is a duplicate', 5, v => 1, amount => 9],
        ['an equal version is a duplicate', 5, v => 2, amount => 9],
        ['an older removal is a duplicate', 5, v => 1, type => 'cancelled'],
        ['a removal wins at an equal version', 0, v => 2, type => 'cancelled'],
        ['the removal is remembered', 0, v => 2, amount => 9],
        ['a higher version revives the sale', 7, v => 10, amount => 7],
        ['a removal wins without a version', 0, type => 'cancelled'],
        ['it keeps the version that it removed', 0, v => 10, amount => 9],
        ['a higher version revives the sale again', 8, v => 11, amount => 8],
    );
    for my $step (@steps) {
        my ($name, $expected, @fields) = @$step;
        is(read_events($node, make_sale(id => 1, @fields))->get_total, $expected, $name);
    }
    is(get_counters($node), '5 5 0 0', 'the counters');
};

subtest 'without a version, the later file name wins whichever is read first' => sub {
    my $node = create_node();
    for my $file (['b', 2], ['a', 1], ['c', 3]) {
        $node->append_events("in/$file->[0].jsonl", make_sale(id => 1, amount => $file->[1]));
        $node->get_output('run', '--until-end');
        is($node->get_total, $file->[0] eq 'c' ? 3 : 2, "after $file->[0]");
    }
};

subtest 'a removal without a version wins against a sale of another file in any order' => sub {
    my %events = (sale => make_sale(id => 1, v => 5, amount => 7), removal => make_sale(id => 1, type => 'cancelled'));
    for my $files (map { ([[a => $_->[0]], [b => $_->[1]]], [[b => $_->[0]], [a => $_->[1]]]) } [qw(sale removal)], [qw(removal sale)]) {
        my $node = create_node({}, 'field.version' => 'v');
        $node->append_events('in/0.jsonl', make_sale(id => 2, v => 1, amount => 100));
        for my $file (@$files) {
            $node->append_events("in/$file->[0].jsonl", $events{ $file->[1] });
            $node->get_output('run', '--until-end');
        }
        my @totals = $node->get_total;
        for my $version (5, 6) {
            $node->append_events("in/c$version.jsonl", make_sale(id => 1, v => $version, amount => 1));
            $node->get_output('run', '--until-end');
            push @totals, $node->get_total;
        }
        is("@totals", '100 100 101', "@{ $files->[0] }, then @{ $files->[1] }: only a higher version revives the sale");
    }
};

subtest 'a corrected export replaces the sales that it repeats' => sub {
    my $node = read_events(create_node(), map { make_sale(id => $_) } 1 .. 100);
    $node->append_events('in/b.jsonl', make_sale(id => 100, amount => 5), map { make_sale(id => $_) } 1 .. 99);
    $node->get_output('run', '--until-end');
    is($node->get_total, 104, 'the file is not refused');
};

subtest 'a version that is filtered out removes the sale' => sub {
    my $node = create_node({}, where => "status <> 'draft'", until => expand_time('12:00'));
    read_events($node, map { make_sale(id => $_, amount => $_, status => 'paid') } 1, 2, 4);
    read_events($node, make_sale(id => 1, status => 'draft'), make_sale(id => 2, status => 'paid', time => '13:00'));
    is($node->get_total, 4, 'by where, and by until');
};

subtest 'a row that was always 0 is not a removed row' => sub {
    my $node = read_events(create_node(), make_footfall(id => 1, count => 5), make_footfall(id => 2, count => 0));
    read_events($node, make_footfall(id => 1, count => 5, time => '11:05'));
    is_deeply([map { $_->{footfall} } @{ $node->export_table('stores') }], [0, 5], 'the window with a count of 0 stays');
};

subtest 'a retried reject keeps its position' => sub {
    my $node = read_events(create_node(), make_sale(id => 1, type => 'sold', amount => 5), make_sale(id => 1, amount => 4),
        make_sale(id => 2, amount => 10), make_sale(id => 2, type => 'sold', amount => 20));
    $node->configure('source s' => {'type.sale' => 'sold'})->get_output('rejects', 'retry');
    is($node->get_total, 24, 'it replaces an earlier line, and not a later one');
    is(get_counters($node), '3 1 0 0', 'the counters');
};

subtest 'late = drop' => sub {
    my $node = create_node({late => 'drop', watermark => '5m'});
    read_events($node, make_sale(id => 1, amount => 5), make_sale(id => 2, amount => 1, time => '14:00'));
    read_events($node, make_sale(id => 1, amount => 9, time => '14:01'), make_sale(id => 1, type => 'cancelled', time => '14:02'),
        make_sale(id => 2, amount => 9, time => '10:06'), make_sale(id => 2, amount => 2, time => '14:03'));
    is($node->get_total, 7, 'only the update between open windows counts');
    is_deeply([map { $_->{reason} } @{ $node->export_table('rejects') }], [('late') x 3], 'the others are late');
    $node->configure(pipeline => {late => undef})->get_output('rejects', 'retry');
    is($node->get_total, 2, 'and can be retried');
};

subtest 'updates_ttl' => sub {
    my $node = create_node({}, updates_ttl => '1h');
    read_events($node, make_sale(id => 1, amount => 5), make_sale(id => 2, amount => 1, time => '15:00'));
    read_events($node, make_sale(id => 1, amount => 9));
    is_deeply([map { $_->{reason} } @{ $node->export_table('rejects') }], ['expired'], 'an event for a forgotten window is expired');
    read_events($node, make_sale(id => 1, type => 'cancelled', time => '15:01'));
    is($node->get_total, 6, 'and its transaction is gone');
};

subtest 'transactions survive a backup and a restore' => sub {
    my $node = read_events(create_node({retention => '36500d'}), map { make_sale(id => $_, amount => 5) } 1 .. 20);
    $node->get_output('backup', 'saved.backup');
    $node->configure(pipeline => {state => 'restored'})->get_output('restore', 'saved.backup');
    is(read_events($node, map { make_sale(id => $_, amount => 1) } 1 .. 20)->get_total, 20, 'they are still replaced');
};

my $kafka = Test::Kafka->start_mock;

subtest 'a tombstone removes its id in every store' => sub {
    $kafka->create_topic('sales');
    my $node = Test::Node->new(pipeline => {shards => 4, workers => 2}, 'source s' => $kafka->make_source_section('sales', updates => 'on'));
    $kafka->produce('sales', [(map { make_sale(id => 'r1', store => "S$_") } 1 .. 30), make_sale(id => 'r10', amount => 100)]);
    $node->get_output('run', '--until-end');
    $kafka->produce('sales', [make_sale(id => 'r1', store => 'New'), {key => 'r1', value => undef}, make_sale(id => 'r1', store => 'S7', amount => 3)]);
    $node->get_output('run', '--until-end');
    is_deeply([map { $_->{store_id} } @{ $node->export_table('sales') }], [qw(A S7)], 'other ids and later records stay');
    is($node->get_total, 103, 'the total');
};

sub make_change ($op, $id, $amount = undef, $store = 'A') {
    my $row = defined $amount ? {id => $id, store_id => $store, event_time => expand_time('10:05'), amount => $amount} : undef;
    return {key => to_json({id => $id}),
        value => to_json({op => $op, before => $op eq 'd' ? {id => $id} : undef, after => $row, source => {table => 'sales'}, ts_ms => 1})};
}

subtest 'Debezium under the default replica identity' => sub {
    $kafka->create_topic('shop.sales');
    my $node = Test::Node->new(pipeline => {shards => 4}, 'source s' => $kafka->make_source_section('shop.sales', envelope => 'debezium'));
    my @steps = (
        [12, make_change('r', 1, 5), make_change('c', 2, 7)],
        [4, make_change('u', 1, 4), make_change('d', 2), {key => to_json({id => 2}), value => undef}],
        [4, make_change('r', 1, 4)],
        [10, make_change('u', 1, 4, 'B'), make_change('c', 2, 6, 'B')],
    );
    for my $step (@steps) {
        my ($expected, @messages) = @$step;
        $kafka->produce('shop.sales', \@messages);
        $node->get_output('run', '--until-end');
        is($node->get_total, $expected, "the total is $expected");
    }
    is_deeply([map { $_->{store_id} } @{ $node->export_table('sales') }], ['B'], 'a row that changes its store leaves the old one');
};

done_testing;
