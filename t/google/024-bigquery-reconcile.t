# Reconciliation of a BigQuery sink, against the stand-in.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Sink::BigQuery;
use Test::Sink::Reconciliation qw(run_reconciliation_scenarios);
use Test::Sink::Scenarios qw(create_sink_node);

my $sink = Test::Sink::BigQuery->new;

subtest 'queries' => sub {
    my $node = create_sink_node($sink);
    $node->append_events('in/a.jsonl', make_sale());
    $node->get_output('run', '--until-end') for 1 .. 2;
    is_deeply($sink->get_history('query'), [], 'neither new tables nor a restart cost a query');

    $sink->inject_faults(query => {status => 403, reason => 'accessDenied', always => 1});
    my $run = $node->run(resync => 'out');
    is($run->{exit}, 1, 'resync fails without the right to query');
    like($run->{stderr}, qr{not reconciled: .*roles/bigquery\.jobUser}, 'and names the role');
    $sink->inject_faults('query');
};

run_reconciliation_scenarios($sink);

done_testing;
