# Events in the shapes that real tills send give exact totals.
use v5.36;
use Test::More;
use Test::Events qw(expand_time make_receipt make_sale);
use Test::Kafka;
use Test::Node;

my $time              = expand_time('10:05');
my $exit_with_rejects = 3;

sub run_to_end ($node) {
    my $run = $node->run('run', '--until-end');
    diag $run->{stderr} if $run->{exit} && $run->{exit} != $exit_with_rejects;
    return $node;
}

sub count_events ($events, %source) {
    my $node = Test::Node->new('source tills' => {kind => 'file', path => 'in', %source});
    $node->put_file('in', join '', map { "$_\n" } @$events);
    return run_to_end($node);
}

sub get_counters ($node, @names) { return [@{ $node->get_status->{events} }{@names}] }

sub sum_receipts ($node) {
    my $receipt_count = 0;
    $receipt_count += $_->{receipts} for @{ $node->export_table('stores') };
    return $receipt_count;
}

subtest 'a return or a void that repeats a coupon' => sub {
    my @lines = (lines => [{amount => 10}, {amount => -2}]);
    for my $case (['return', 4, 2], ['void', 0, 0]) {
        my ($type, $line_count, $receipt_count) = @$case;
        my $node = count_events([make_receipt(@lines), make_receipt(@lines, type => 'BACK')], "type.$type" => 'BACK');
        is_deeply([$node->get_total, $node->get_total('sale_lines'), sum_receipts($node)],
            [0, $line_count, $receipt_count], "$type: sales, lines and receipts");
    }
};

subtest 'an exchange with typed lines' => sub {
    my $exchange = make_receipt(lines => [{type => 'SALE', amount => 100}, {type => 'RETURN', amount => 30}]);
    is(count_events([$exchange], 'type.return' => 'RETURN')->get_total, 70, 'the returned line is subtracted');
};

subtest 'a cash drop with no items' => sub {
    my $node = count_events([make_sale(items => [{amount => 5}]), make_sale(items => [], amount => 250)],
        'field.lines' => 'items');
    is($node->get_total, 5, 'the amount of the header is not read');
    is_deeply(get_counters($node, qw(counted rejected)), [2, 0], 'both events are counted');
};

subtest 'orders in minor units, with returns under another path' => sub {
    my $make_lines = sub ($amount, $currency) { [{total_money => {amount => $amount, currency => $currency}}] };
    my @sold       = map { [line_items => $make_lines->($_, 'USD')] } 972, 700;
    my @returned   = (returns => [{return_line_items => $make_lines->(486, 'USD')}]);
    my $node       = count_events(
        [
            make_sale(@{ $sold[0] }), make_sale(@returned), make_sale(@{ $sold[1] }, @returned),
            make_sale(store => 'B', line_items => $make_lines->(1200, 'JPY')),
        ],
        'field.lines'        => 'line_items',
        'field.return_lines' => 'returns[].return_line_items',
        'field.amount'       => 'total_money.amount',
        'expr.currency'      =>
            'coalesce(line_items[0].total_money.currency, returns[0].return_line_items[0].total_money.currency)',
        amount_scale => 'minor',
    );
    is_deeply([map { $node->get_total('total_sales', store_id => $_) } qw(A B)], [7, 1200], 'each store has its own unit');
};

subtest 'web orders with discounts, no location and cancellations' => sub {
    my $make_order = sub ($line, @fields) { make_sale(financial_status => 'paid', line_items => [$line], @fields) };
    my $node       = count_events(
        [
            $make_order->({quantity => 2, price => '20.00', total_discount => '5.00'}, location_id => 7),
            $make_order->({quantity => 1, price => '20.00'}, location_id => \'null'),
            $make_order->({quantity => 1, price => '99.00'}, location_id => 7, cancelled_at => $time),
        ],
        'field.lines' => 'line_items',
        'expr.store'  => q{coalesce(location_id, 'WEB')},
        'expr.amount' => 'quantity * price - coalesce(total_discount, 0)',
        where         => q{cancelled_at IS NULL AND financial_status IN ('paid', 'refunded')},
    );
    is_deeply([map { $node->get_total('total_sales', store_id => $_) } qw(7 WEB)], [35, 20], 'totals by store');
    is_deeply(get_counters($node, qw(counted ignored)), [2, 1], 'the cancelled order is ignored');
};

subtest 'lines in nested arrays, a lone line and a tender' => sub {
    my @checks = ({selections => [{amount => 3}, {type => 'TENDER', amount => 7}]}, {selections => {amount => 4}});
    my $node = count_events([make_sale(checks => \@checks)], 'field.lines' => 'checks[].selections', 'type.ignore' => 'TENDER');
    is_deeply([$node->get_total, $node->get_total('sale_lines')], [7, 2], 'both lines count, without the tender');
};

subtest 'an export with the status on the first row of each order' => sub {
    my @rows = ('order,status,event_time,store_id,amount', map { s/AT/$time,A/r } '1,paid,AT,8', '1,,AT,5', '2,voided,AT,20', '2,,AT,30');
    for my $filter ([where => q{status <> 'voided'}], [skip => 'status=voided']) {
        is(count_events(\@rows, format => 'csv', fill_down => 'status', fill_down_key => 'order', @$filter)->get_total,
            13, "$filter->[0] drops the whole order");
    }
};

subtest 'a mapped quantity that is renamed after validation' => sub {
    my @sale = (amount => undef, unit_price => 2);
    my $node = count_events([make_sale(@sale, qty => 6), (make_sale(@sale, units => 6)) x 300], 'field.quantity' => 'qty');
    is_deeply([$node->get_total, @{ get_counters($node, 'rejected') }], [12, 300], 'its sales are rejected');
    is($node->export_table('rejects')->[0]{detail}, 'quantity (qty) is missing', 'the detail names the path');
};

subtest 'the store in the name of the file' => sub {
    my $node = count_events([make_sale(store => undef, amount => 3)], 'expr.store' => q{upper(split_part(file_path(), '/', -1))});
    is($node->get_total('total_sales', store_id => 'IN'), 3, 'is counted');
};

subtest 'the store and the time only in the Kafka record' => sub {
    my $kafka = Test::Kafka->start_mock;
    my $sale  = make_sale(store => undef, time => undef, amount => 2);
    $kafka->create_topic('sales')->produce('sales', [
        {value => $sale, key => '{"shop":"A"}'},
        {value => $sale, key => 'B'},
        {value => $sale, headers => {shop => 'C'}},
        {value => $sale, key => qq{\0\0\0\0\7"D"}},
    ], timestamp_ms => 1_709_633_100_000);
    my $node = Test::Node->new('source tills' =>
            $kafka->make_source_section('sales', 'expr.store' => q{kafka_key('shop')}, 'expr.time' => 'kafka_timestamp()'));
    run_to_end($node);
    is_deeply(get_counters($node, qw(counted rejected)), [1, 3], 'a path in the key is read');

    $node->configure('source tills' => {'expr.store' => q{coalesce(kafka_header('shop'), kafka_key())}});
    $node->start->get_output('rejects', 'retry');
    $node->stop;
    is_deeply([map { [@$_{qw(store_id window_start)}] } @{ $node->export_table('sales') }],
        [map { [$_, expand_time('10:00')] } qw(A B C D)], 'a retry has the key, the headers and the timestamp');
};

done_testing;
