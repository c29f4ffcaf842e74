# Reconciliation of the sinks that keep superseded rows: files and Kafka.
use v5.36;
use Test::More;
use Test::Events qw(expand_time make_footfall make_sale);
use Test::Kafka;
use Test::Sink::File;
use Test::Sink::Kafka;
use Test::Sink::Reconciliation qw(get_sink_totals run_reconciliation_scenarios);
use Test::Sink::Scenarios qw(create_sink_node);

subtest files => \&run_reconciliation_scenarios, Test::Sink::File->new;
subtest Kafka => \&run_reconciliation_scenarios, Test::Sink::Kafka->new(Test::Kafka->start_mock);

for my $mode (qw(update append)) {
    subtest "a recount of a closed window, with mode = $mode" => sub {
        my $sink = Test::Sink::File->new;
        my $node = create_sink_node($sink, mode => $mode)->configure(pipeline => {late => 'drop'});
        $node->append_events('in/a.jsonl', make_sale(amount => 5, aisle => 'tea'), make_sale(time => '14:00', aisle => 'dairy'));
        $node->get_output('run', '--until-end');
        $node->configure('source tills' => {'field.category' => 'aisle'})
            ->get_output('recount', '--from', expand_time('10:00'), '--to', expand_time('11:00'));
        is_deeply([@{ get_sink_totals($sink, '') }{ '10 A dairy', '10 A tea' }], [0, 5], 'the row that vanished is sent as zero, and the new row too');
    };
}

subtest 'a fresh state clears a row that precedes the first row of its table' => sub {
    my $sink = Test::Sink::File->new;
    my $node = create_sink_node($sink);
    $node->append_events('in/a.jsonl', make_footfall(time => '09:00'), make_sale(amount => 5, time => '10:05'));
    $node->get_output('run', '--until-end');
    $node->put_file('in/a.jsonl', map { "$_\n" } make_footfall(time => '09:00'), make_sale(amount => 5, time => '12:05'));
    $node->configure(pipeline => {state => $node->path('fresh')})->get_output('run', '--until-end');
    is_deeply([@{ get_sink_totals($sink, '') }{ '10 A dairy', '12 A dairy' }], [0, 5], 'the sale is in the sink once');
};

# Counts a sale in each of the hours, which are numbered from the start of March 5, in a new state.  Returns the hours
# in which the sink then has the category "old".
sub count_in_fresh_state ($sink, $category, @hours) {
    my $node = create_sink_node($sink);
    $node->append_events('in/a.jsonl', map { make_sale(time => 1_709_596_800 + 3600 * $_, category => $category, amount => $_) } @hours);
    $node->get_output('run', '--until-end');
    return [sort { $a <=> $b } grep { $_ } map { 0 + $_->{total_sales} } grep { $_->{category} eq 'old' } values %{ $sink->get_latest_rows('sales') }];
}

for my $case (
    ['a corrected time zone',            [10 .. 18, 34 .. 42], [5 .. 13, 29 .. 37],       []],
    ['a backfill of the first days',     [1 .. 120],           [1 .. 72],                 [72 .. 120]],
    ['late events in several windows',   [1 .. 60],            [3, 4, 5, 9, 20, 50 .. 60], [1 .. 50]],
    ['an outage that the state skipped', [1 .. 120],           [1 .. 48, 90 .. 120],      [48 .. 90]],
    )
{
    my ($name, $old_hours, $new_hours, $expected_hours) = @$case;
    my $sink = Test::Sink::File->new;
    count_in_fresh_state($sink, old => @$old_hours);
    is_deeply(count_in_fresh_state($sink, new => @$new_hours), $expected_hours, "the rows that remain after $name");
}

done_testing;
