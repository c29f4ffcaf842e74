# Each store's totals are in one currency, and different currencies are never added.
use v5.36;
use Test::More;
use Test::Doctor qw(find_finding run_advised_recount);
use Test::Events qw(make_sale);
use Test::Node;
use Test::Util qw(from_json read_file);

my $rates = "currency,rate,valid_from\ngbp,1.25,\nGBP,1.10,2024-03-05T11:00:00Z\nJPY,0.00615,\n";

sub make_node ($pipeline, %dimensions) {
    my $node = Test::Node->new(
        pipeline   => $pipeline,
        'source s' => {kind => 'file', path => 'in'},
        map { ("dimension $_" => {path => "$_.csv"}) } keys %dimensions
    );
    $node->put_file("$_.csv", $dimensions{$_}) for keys %dimensions;
    return $node;
}

sub count_sales ($node, $file, @sales) {
    $node->append_events("in/$file.jsonl", map { make_sale(@$_) } @sales);
    return $node->run('run', '--until-end');
}

sub list_stores ($node, @columns) {
    return [map { join ' ', @$_{ 'store_id', 'total_sales', @columns } } @{ $node->export_table('stores') }];
}

subtest 'a store takes the listed currency, or that of its events, or that of the chain' => sub {
    my $node = make_node({currency => 'eur'}, rates => $rates, stores => "store_id,currency\nA,GBP\n");
    count_sales(
        $node, 'a',
        [store => 'A', amount => 10],
        [store => 'A', amount => 5,    currency => 'EUR'],
        [store => 'A', amount => 1000, currency => 'jpy'],
        [store => 'A', amount => 11,   currency => 'EUR', time => '11:05'],
        [store => 'A', amount => 7,    currency => 'CHF'],
        [store => 'B', amount => 1200, currency => 'JPY'],
        [store => 'B', amount => 800,  currency => 'jpy'],
        [store => 'C', amount => 3],
        [store => 'D', amount => 9, currency => 'SEK']
    );
    is_deeply(
        list_stores($node, qw(currency total_sales_converted)),
        ['A 18.9200 GBP 23.6500', 'B 2000.0000 JPY 12.3000', 'C 3.0000 EUR 3.0000', 'D 9.0000 SEK ', 'A 10.0000 GBP 11.0000'],
        'events are converted at their time, and totals at the start of their window'
    );
    like($node->export_table('rejects')->[0]{detail}, qr/no rate for "CHF"/, 'an event without a rate is rejected');
    ok(find_finding($node, 'missing_rate'), 'doctor reports the store without a rate');

    $node->put_file('rates.csv', $rates, "CHF,1,\n");
    $node->get_output('run', '--until-end');
    $node->get_output('rejects', 'retry');
    is(list_stores($node)->[0], 'A 24.5200', 'the reject counts once it has a rate');
};

subtest 'a sink receives converted totals again when a rate changes' => sub {
    my $node = make_node({currency => 'EUR'}, rates => $rates);
    $node->configure('sink out' => {kind => 'file', path => 'out', tables => 'stores'});
    count_sales($node, 'a', map { [amount => 10, currency => 'GBP', time => $_] } '10:05', '11:05');
    $node->put_file('rates.csv', qq{currency;rate;valid_from\nGBP;1,25;\nGBP;1,2;2024-03-05T11:00:00Z\n});
    $node->get_output('run', '--until-end');
    my @rows = map { from_json($_) } map { split /\n/, read_file($_) } sort glob $node->path('out/stores-*.jsonl');
    is_deeply([map { 0 + $_->{total_sales_converted} } @rows], [12.5, 11, 12], 'only the window with the new rate');
};

subtest 'most events of the first commit decide among several currencies' => sub {
    my $node = make_node({workers => 2, currency => 'EUR'}, rates => $rates);
    $node->append_events('in/a.jsonl', make_sale(amount => 5, currency => 'EUR'));
    count_sales($node, 'b', map { [amount => $_, currency => 'GBP'] } 1, 2);
    is_deeply(list_stores($node, 'currency'), ['A 7.0000 GBP'], 'the others are converted');
    ok(find_finding($node, 'mixed_currencies'), 'doctor asks for the column');
    count_sales($node, 'c', map { [amount => 2.5 * $_, currency => 'EUR'] } 4 .. 7);
    is_deeply(list_stores($node, 'currency'), ['A 51.0000 GBP'], 'later events do not change the choice');
};

subtest 'without settings, a second currency is rejected and no column is added' => sub {
    my $node = make_node({});
    count_sales($node, 'a', [amount => 5, currency => 'USD']);
    count_sales($node, 'b', [amount => 600, currency => 'JPY'], [amount => 2]);
    is($node->get_total, 7, 'yen are not added to dollars');
    is($node->export_table('rejects')->[0]{reason}, 'bad_value', 'the reason');
    ok(!exists $node->export_table('stores')->[0]{currency}, 'the columns are the usual ones');
};

subtest 'amount_scale = minor uses the minor unit of the event, the store or the chain' => sub {
    my $node = make_node({currency => 'EUR'}, stores => "store_id,currency\nB,JPY\n");
    $node->configure('source s' => {amount_scale => 'minor'});
    count_sales($node, 'a', [store => 'A', amount => 1234, currency => 'KWD'], [store => 'B', amount => 1234], [store => 'C', amount => 1234]);
    is_deeply(list_stores($node), ['A 1.2340', 'B 1234.0000', 'C 12.3400'], 'the totals');
};

subtest 'doctor prints the recount when a listed currency changes' => sub {
    my $node = make_node({currency => 'EUR'}, rates => $rates, stores => "store_id,currency\nA,EUR\n");
    count_sales($node, 'a', [amount => 5, currency => 'EUR']);
    $node->put_file('stores.csv', "store_id,currency\nA,EUR\nB,JPY\n");
    $node->get_output('run', '--until-end');
    ok(!find_finding($node, 'stale_totals'), 'another store changes nothing');
    $node->put_file('stores.csv', "store_id,currency\nA,GBP\n");
    $node->get_output('run', '--until-end');
    run_advised_recount($node);
    is_deeply(list_stores($node, 'currency'), ['A 4.0000 GBP'], 'the sale is converted');

    $node->put_file('stores.csv', "store_id,currency\nB,JPY\n");
    $node->get_output('run', '--until-end');
    is_deeply(list_stores($node, 'currency'), ['A 4.0000 GBP'], 'a store that is no longer listed keeps its currency');
};

subtest 'doctor prints the recount when events first name a currency after sales were stored' => sub {
    my $node = make_node({currency => 'EUR'}, rates => $rates);
    $node->configure('table chain' => {per => 'chain', 'measure.revenue' => 'sum(amount)'});
    count_sales($node, 'a', [amount => 4], [store => 'B', amount => 1, currency => 'GBP']);
    ok(!find_finding($node, 'stale_totals'), 'not for a new store');
    count_sales($node, 'b', [amount => 8, currency => 'GBP']);
    run_advised_recount($node);
    is($node->export_table('chain')->[0]{revenue}, '16.2500', 'every sale is converted');
};

subtest 'ambiguous dimensions are refused' => sub {
    my $node = make_node({currency => 'EUR'}, stores => "store_id,currency,valid_from\nA,GBP,\nA,EUR,2024-03-06\n");
    like(count_sales($node, 'a', [])->{stderr}, qr/a store has one currency/, 'versions with different currencies');
    $node = make_node({currency => 'EUR'}, rates => "currency;rate\nUSD;1,085\n");
    like(count_sales($node, 'a', [])->{stderr}, qr/comma before three digits is ambiguous/, 'a rate such as 1,085');
};
done_testing;
