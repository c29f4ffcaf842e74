# Adding, changing, dropping, expiring and restoring declared tables.
use v5.36;
use Test::More;
use Test::Doctor qw(assert_finding);
use Test::Events qw(make_sale);
use Test::Node;

my %by_sku = (group_by => 'sku', window => '1d', 'measure.revenue' => 'sum(amount)');

sub create_node (%sections) {
    my $node = Test::Node->new('source tills' => {kind => 'file', path => 'in'}, %sections);
    mkdir $node->path('in');
    return $node;
}

sub feed_sale ($node, @fields) {
    my $counted = $node->get_status->{events}{counted};
    $node->append_events('in/a.jsonl', make_sale(sku => 'tea', @fields));
    return $node->wait_for_events(counted => $counted + 1);
}

sub get_column ($node, $table, $column, @arguments) {
    return [map { $_->{$column} } @{ $node->export_table($table, @arguments) }];
}

subtest 'reload and drop-table' => sub {
    my $node = create_node()->start;
    feed_sale($node, amount => 1);
    $node->configure('table t' => {%by_sku})->get_output('reload');
    my $table = feed_sale($node, amount => 2)->{tables}[0];
    is_deeply(get_column($node, 't', 'revenue'), ['2.0000'], 'a new table counts from the reload');
    like($table->{since}, qr/^20\d\d-/, 'status says since when');

    $node->configure('table t' => {'measure.lines' => 'count(*)', 'measure.revenue' => 'SUM( amount )'})->get_output('reload');
    feed_sale($node, amount => 4);
    is_deeply([map { get_column($node, 't', $_) } qw(revenue lines)], [['6.0000'], [1]], 'so does a new measure');

    for my $change ({group_by => 'category'}, {'measure.revenue' => 'sum(quantity)'}, {'measure.lines' => undef}, undef) {
        $node->configure('table t' => {%by_sku, 'measure.lines' => 'count(*)'})->configure('table t' => $change);
        my $run = $node->run('reload');
        is_deeply([$run->{exit}, $run->{stderr} =~ /tillring drop-table t/], [2, 1], 'a changed or removed definition is refused');
    }
    feed_sale($node, amount => 8);
    is_deeply(get_column($node, 't', 'revenue'), ['14.0000'], 'and the table goes on');

    $node->configure('table t' => {%by_sku, 'measure.revenue' => 'sum(2 * amount)'});
    like($node->run('drop-table', 'u')->{stderr}, qr/no declared table "u"; it has t/, 'an unknown table is named');
    $node->get_output('drop-table', 't');
    is($node->run('export', 't')->{exit}, 2, 'the dropped table is gone');
    $node->get_output('reload');
    feed_sale($node, amount => 16);
    is_deeply(get_column($node, 't', 'revenue'), ['32.0000'], 'the new definition starts empty');
    is($node->get_total, 31, 'sales has every event');
    $node->stop;
};

subtest 'drop-table without a daemon' => sub {
    my $node = create_node('table t' => {%by_sku});
    $node->append_events('in/a.jsonl', make_sale(sku => 'tea'), make_sale(sku => 'jam'));
    $node->get_output('run', '--until-end');
    $node->configure('table t' => {window => '1h'});
    like($node->run('run', '--until-end')->{stderr}, qr/"window" in \[table t\] differs/, 'run names the changed key');
    $node->get_output('drop-table', 't');
    $node->append_events('in/a.jsonl', make_sale(sku => 'tea', time => '00:05', amount => 5));
    $node->get_output('run', '--until-end');
    is_deeply(get_column($node, 't', 'revenue'), ['5.0000'], 'a row with the key of a dropped row does not include it');
};

subtest 'retention, backup and restore' => sub {
    my $node = create_node(
        pipeline      => {workers => 2},
        'table short' => {%by_sku, retention => '2d'},
        'table chain' => {%by_sku, per => 'chain'},
    );
    for my $date (qw(01 08 09)) {
        $node->append_events('in/a.jsonl', map { make_sale(store => $_, sku => "s$date", time => "2024-03-${date}T10:00:00Z") } qw(A B));
        $node->get_output('run', '--until-end');
    }
    is_deeply(get_column($node, 'short', 'sku', '--store', 'A'), [qw(s08 s09)], 'old windows leave the table');
    is($node->get_total, 6, 'and stay in sales');

    my $backup = $node->run_json('backup', $node->path('backups'));
    $node->get_output('restore', $backup->{path}, '--state', 'restored');
    is($node->get_output('export', $_, '--state', 'restored'), $node->get_output('export', $_), "a backup holds $_") for qw(short chain);
    is_deeply(get_column($node, 'chain', 'revenue', '--state', 'restored'), [('2.0000') x 3], 'with every window');
};

subtest 'status, doctor and size' => sub {
    my $node = create_node('table t' => {%by_sku, 'measure.given' => 'sum(discount)'})->start;
    assert_finding($node, table_errors => qr/Table t leaves out values/, sub { feed_sale($node, discount => 'none') });
    my $table = $node->get_status->{tables}[0];
    ok($table->{rows} == 1 && $table->{bytes} > 0, 'status has the size of the table');
    $node->stop;
    my $plan = $node->run_json('size', '--stores', 3, '--products', 7, '--days', 10);
    is($plan->{tables}[0]{rows_per_day}, 21, 'size counts a row for each store and product');
};

done_testing;
