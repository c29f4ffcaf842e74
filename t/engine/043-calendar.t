# day_start moves each store's day, and baseline chooses the dates that make a usual day.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Node;

sub count_sales ($pipeline, %amounts) {
    my $node = Test::Node->new(pipeline => $pipeline, 'source s' => {kind => 'file', path => 'in'});
    $node->append_events('in/a.jsonl', map { make_sale(time => $_, amount => $amounts{$_}) } sort keys %amounts);
    $node->get_output('run', '--until-end');
    return $node;
}

subtest 'a day begins at day_start, also when the clocks change' => sub {
    my $node = count_sales(
        {window => '1d', day_start => '03:00', timezone => 'Europe/Paris'},
        '2024-03-30T02:59:59' => 1,
        '2024-03-30T03:00:00' => 2,
        '2024-03-31T01:59:00' => 4,
        '2024-03-31T03:00:00' => 8
    );
    is_deeply(
        [map { "$_->{window_start} $_->{window_end} $_->{total_sales}" } @{ $node->export_table('stores') }],
        [
            '2024-03-29T02:00:00Z 2024-03-30T02:00:00Z 1.0000',
            '2024-03-30T02:00:00Z 2024-03-31T01:00:00Z 6.0000',
            '2024-03-31T01:00:00Z 2024-04-01T01:00:00Z 8.0000'
        ],
        'the windows run from 03:00 to 03:00'
    );
    $node->configure(pipeline => {day_start => '04:00'});
    like($node->run('run', '--until-end')->{stderr}, qr/cannot change.*day_start = 03:00/, 'day_start is fixed');
};

subtest 'velocity counts the hours after midnight with the evening before' => sub {
    my $node = count_sales(
        {day_start => '03:00'},
        '2024-03-03T22:00:00Z' => 10,
        '2024-03-04T00:30:00Z' => 20,
        '2024-03-04T02:30:00Z' => 40,
        '2024-03-04T23:00:00Z' => 5,
        '2024-03-05T01:00:00Z' => 10
    );
    my $row = $node->export_table('velocity')->[0];
    is("@$row{qw(sales_today usual_by_now sales_30d days)}", '15.0000 30.0000 70.0000 1', 'the figures');
};

subtest 'baseline = weekday compares a Saturday with Saturdays' => sub {
    my %amounts = map { (sprintf('2024-03-%02dT10:00:00Z', $_) => $_ % 7 == 2 ? 240 : 100) } 1 .. 29;
    my $node    = count_sales({}, %amounts, '2024-03-30T12:00:00Z' => 240);
    is($node->export_table('velocity')->[0]{usual_by_now}, '119.3103', 'by default every date counts');
    $node->configure(pipeline => {baseline => 'weekday'});
    $node->get_output('run', '--until-end');
    my $row = $node->export_table('velocity')->[0];
    is("@$row{qw(usual_by_now velocity sales_30d days)}", '240.0000 1.0000 3460.0000 29', 'only the same weekday counts');
};
done_testing;
