# The scenarios in which a sink holds rows that its state does not, for every kind of sink.
#
#   run_reconciliation_scenarios(Test::Sink::File->new);
package Test::Sink::Reconciliation;

use v5.36;
use Exporter qw(import);
use File::Path qw(remove_tree);
use Test::Events qw(make_sale);
use Test::More;
use Test::Sink::Scenarios qw(create_sink_node deliver_events);

our @EXPORT_OK = qw(get_sink_totals run_reconciliation_scenarios);

# Returns total_sales by "HH store category".
sub get_sink_totals ($sink, $prefix) {
    my @rows = values %{ $sink->get_latest_rows('sales', $prefix) };
    return {map { (join(' ', substr($_->{window_start}, 11, 2), @$_{qw(store_id category)}) => 0 + $_->{total_sales}) } @rows};
}

sub _run_fresh_state ($sink, $prefix, @events) {
    my $node = create_sink_node($sink, prefix => $prefix);
    $node->append_events('in/a.jsonl', @events);
    $node->get_output('run', '--until-end');
    return $node;
}

sub _test_fresh_state ($sink, $prefix) {
    my @times = ({time => '10:05'}, {time => '11:05'});
    _run_fresh_state($sink, $prefix, (map { make_sale(%$_, category => "wrong\0", amount => 5) } @times), make_sale(store => 'B'));
    _run_fresh_state($sink, $prefix, map { make_sale(%$_, category => 'tea', amount => 5) } @times);
    my %expected = ("10 A wrong\0" => 0, "11 A wrong\0" => 0, '10 A tea' => 5, '11 A tea' => 5, '10 B dairy' => 1);
    is_deeply(get_sink_totals($sink, $prefix), \%expected, 'the old categories are zero, and another store is untouched');

    _run_fresh_state($sink, $prefix, map { make_sale(time => $_) } '11:30', '12:05');
    is_deeply(get_sink_totals($sink, $prefix), {%expected, '11 A dairy' => 1, '12 A dairy' => 1},
        'a state that begins later leaves the earlier windows, and its own first one');
    return;
}

sub _test_missing_history ($sink, $prefix) {
    my @history = map { (make_sale(time => "$_:05"), make_sale(time => "$_:05", store => 'B')) } 11 .. 16;
    _run_fresh_state($sink, $prefix, @history);
    my $expected = get_sink_totals($sink, $prefix);
    my $node = _run_fresh_state($sink, $prefix, map({ make_sale(time => "$_:05", category => 'tea') } 15, 16, 11),
        make_sale(time => '2020-01-01T09:00:00Z', store => 'B'));
    $expected = {%$expected, '09 B dairy' => 1, '16 A dairy' => 0, map { ("$_ A tea" => 1) } 11, 15, 16};
    is_deeply(get_sink_totals($sink, $prefix), $expected, 'only the window after the partly read one is corrected');
    $node->get_output(resync => 'out');
    is_deeply(get_sink_totals($sink, $prefix), $expected, 'resync zeroes no more');
    return;
}

sub _test_restore ($sink, $prefix) {
    my $node = create_sink_node($sink, prefix => $prefix)->configure(pipeline => {state => 'state'})->start;
    deliver_events($node, make_sale());
    $node->get_output(backup => 'kept');
    $node->stop;
    $node->append_events('in/b.jsonl', make_sale(category => '(unknown)', amount => 50), make_sale(amount => 2),
        map { make_sale(time => "$_:05") } qw(09 12 13));
    $node->get_output('run', '--until-end');

    remove_tree($node->path('state'));
    $node->put_file('in/b.jsonl', make_sale(category => 'tea', amount => 50), "\n");
    $node->get_output(restore => 'kept');
    $node->start->wait_for('the reconciliation', sub { my $status = $node->get_status->{sinks}[0]; $status->{reconciled_at} && !$status->{reconciling} });
    is_deeply(get_sink_totals($sink, $prefix), {'10 A dairy' => 1, '10 A (unknown)' => 0, '10 A tea' => 50, '09 A dairy' => 1, '12 A dairy' => 0, '13 A dairy' => 0},
        'the sale is in the sink once, and a total that the state lost has gone back');
    return;
}

sub _test_product_after_backup ($sink, $prefix) {
    my $node = create_sink_node($sink, prefix => $prefix)->configure(pipeline => {state => 'state'}, 'dimension products' => {path => 'products.csv'});
    $node->put_file('products.csv', "sku,category\nP1,jam\n");
    $node->append_events('in/a.jsonl', make_sale());
    $node->get_output(@$_) for [qw(run --until-end)], [qw(backup kept)];
    $node->append_events('in/a.jsonl', make_sale(category => undef, sku => 'P2', amount => 50));
    $node->get_output('run', '--until-end');
    is(get_sink_totals($sink, $prefix)->{'10 A (unknown)'}, 50, 'the sale is delivered before its product arrives');

    $node->put_file('products.csv', "sku,category\nP1,jam\nP2,tea\n");
    remove_tree($node->path('state'));
    $node->get_output(@$_) for [qw(restore kept)], [qw(run --until-end)];
    is_deeply(get_sink_totals($sink, $prefix), {'10 A dairy' => 1, '10 A (unknown)' => 0, '10 A tea' => 50}, 'the sink then has it once');

    $node->configure('dimension stores' => {path => 'stores.csv'})->put_file('stores.csv', "store_id,timezone\nA,UTC\n");
    $node->append_events('in/a.jsonl', make_sale(store => 'B', time => '2024-03-05 10:15:00', amount => 7));
    $node->get_output('run', '--until-end');
    $node->put_file('stores.csv', "store_id,timezone\nA,UTC\nB,America/New_York\n");
    remove_tree($node->path('state'));
    $node->get_output(@$_) for [qw(restore kept)], [qw(run --until-end)];
    is_deeply([@{ get_sink_totals($sink, $prefix) }{'10 B dairy', '15 B dairy'}], [0, 7], "and likewise a store's first sale, delivered before its zone arrives");
    return;
}

sub _test_resync ($sink, $prefix) {
    my $node = _run_fresh_state($sink, $prefix, make_sale(amount => 3));
    _run_fresh_state($sink, $prefix, make_sale(amount => 4), make_sale(category => 'tea'));
    like($node->get_output(resync => 'out'), qr/Sink out equals the state/, 'resync works without a daemon');
    is_deeply(get_sink_totals($sink, $prefix), {'10 A dairy' => 3, '10 A tea' => 0}, "and replaces another installation's rows");

    $node->start;
    _run_fresh_state($sink, $prefix, make_sale(amount => 9));
    is($node->run_json(resync => 'out')->{sink}, 'out', 'resync works with a daemon');
    is(get_sink_totals($sink, $prefix)->{'10 A dairy'}, 3, 'and has repaired the row when it returns');
    my $run = $node->run(resync => 'other');
    is_deeply([$run->{exit}, $run->{stderr}], [2, "tillring: the settings have no [sink other]\n"], 'an unknown sink is refused');
    return;
}

sub _test_other_writer ($sink, $prefix) {
    my $node = create_sink_node($sink, prefix => $prefix)->start;
    deliver_events($node, make_sale(amount => 3));
    _run_fresh_state($sink, $prefix, make_sale(amount => 4), make_sale(category => 'tea'));
    $node->wait_for_log(qr/\Q$prefix\Esales .*Does another program write to it.*reconciled the destination/s);
    is_deeply(get_sink_totals($sink, $prefix), {'10 A dairy' => 3, '10 A tea' => 0}, 'the rows are repaired without a command');
    ok($node->wait_for('health', sub { $node->get_status->{healthy} }), 'and the problem clears');
    return;
}

sub _test_added_measure ($sink, $prefix) {
    $sink->create_tables($prefix);
    $sink->{kafka}->create_topic("${prefix}margins", 1) if $sink->{kafka} && !$sink->{kafka}{dir};
    my $node = create_sink_node($sink, prefix => $prefix, tables => 'margins')
        ->configure('table margins' => {group_by => 'category', 'measure.revenue' => 'sum(amount)'})->start;
    deliver_events($node, make_sale(amount => 3));
    $node->configure('table margins' => {'measure.largest' => 'sum(amount * 2)'})->get_output('reload');
    deliver_events($node, make_sale(amount => 4));
    my ($latest) = sort { $b->{version} <=> $a->{version} } @{ $sink->read_rows("${prefix}margins") };
    is_deeply([map { 0 + $_ } @$latest{qw(revenue largest)}], [7, 8], 'the destination gains the column');
    return;
}

sub run_reconciliation_scenarios ($sink) {
    my @scenarios = (
        ['a fresh state with a corrected mapping', \&_test_fresh_state,   'mapping_'],
        ['an old event in a state without history', \&_test_missing_history, 'history_'],
        ['a restore',                              \&_test_restore,       'restore_'],
        ['a product that arrives after the backup', \&_test_product_after_backup, 'product_'],
        ['resync',                                 \&_test_resync,        'resync_'],
        ['another writer',                         \&_test_other_writer,  'other_'],
        ['a measure added to a declared table',    \&_test_added_measure, 'measure_'],
    );
    subtest($_->[0], $_->[1], $sink, $_->[2]) for @scenarios;
    return;
}

1;
