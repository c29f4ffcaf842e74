# Reconciliation of a PostgreSQL sink, and the audit that finds changes made with SQL.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Sink::Postgres;
use Test::Sink::Reconciliation qw(run_reconciliation_scenarios);
use Test::Sink::Scenarios qw(create_sink_node deliver_events);

my $sink = Test::Sink::Postgres->new;
run_reconciliation_scenarios($sink);

sub deliver_sales ($count) {
    my $node = create_sink_node($sink);
    $node->append_events('in/a.jsonl', map { make_sale(store => 'S' . $_ % 100, category => "it's $_", amount => $_) } 1 .. $count);
    $node->get_output('run', '--until-end');
    return $node;
}

# Only a short audit runs at every start, so these tables are small.
subtest 'changes made with SQL' => sub {
    my $node = deliver_sales(100);

    $sink->run_sql(q{UPDATE sales SET total_sales = 0.5 WHERE store_id = 'S99'; DELETE FROM stores WHERE store_id = 'S7'});
    my $log = $node->run('run', '--until-end')->{stderr};
    like($log, qr/sales has rows that differ from the state/, 'an update that keeps the version is reported');
    like($log, qr/stores lacks 1 row/,                        'so is a deletion');
    $sink->assert_equals_export($node, 'both are repaired');

    deliver_events($node->start, make_sale());
    $sink->run_sql('TRUNCATE sales');
    $node->wait_for_log(qr/sales (?:was emptied|lacks).*reconciled the destination/s);
    $sink->assert_equals_export($node, 'a table that is truncated under a daemon is filled again');
};

unlike(deliver_sales(9000)->run('run', '--until-end')->{stderr}, qr/repairing/, 'an audit of several chunks finds no fault in an intact table');

done_testing;
