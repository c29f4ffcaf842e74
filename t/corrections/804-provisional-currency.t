# A sale that is counted before its store's currency is known ends up as if it had been known from the start.
use v5.36;
use Test::More;
use Test::Events qw(make_receipt make_sale);
use Test::Node;

sub make_node (%source) {
    my $node = Test::Node->new(
        pipeline   => {currency => 'USD',  workers => 2},
        'source s' => {kind     => 'file', path    => 'in', %source},
        'table chain'    => {per  => 'chain',    'measure.revenue' => 'sum(amount)'},
        'table receipts' => {from => 'receipts', 'measure.revenue' => 'sum(amount)'},
        map { ("dimension $_" => {path => "$_.csv"}) } qw(stores products rates)
    );
    $node->put_file('stores.csv',   "store_id,currency\nZ,USD\n");
    $node->put_file('products.csv', "sku,category\nz,Other\n");
    $node->put_file('rates.csv',    "currency,rate\nGBP,2\nEUR,1.5\nJPY,0.01\n");
    return $node;
}

sub make_order ($id, $amount, %fields) {
    return make_receipt(event_id => $id, lines => [{sku => 'tea', amount => $amount}], %fields);
}

sub get_totals ($node) {
    $node->get_output('run', '--until-end');
    return join ' ', $node->export_table('stores')->[0]{total_sales},
        map { $node->export_table($_)->[0]{revenue} } qw(receipts chain);
}

subtest 'a move converts from the currency that the event names' => sub {
    my $node = make_node(updates => 'on');
    $node->append_events('in/a.jsonl', (map { make_order($_, 20, currency => 'EUR') } 1, 2), make_order(3, 1, currency => 'GBP'));
    is(get_totals($node), '41.3333 41.3333 62.0000', 'in euros at first');
    $node->put_file('stores.csv', "store_id,currency\nA,GBP\n");
    is(get_totals($node), '31.0000 31.0000 62.0000', 'in pounds once the store is listed');
    $node->put_file('products.csv', "sku,category\ntea,Tea\n");
    is(get_totals($node), '31.0000 31.0000 62.0000', 'the product converts nothing again');
};

subtest 'a move scales by the minor unit of the listed currency' => sub {
    my $node = make_node(amount_scale => 'minor');
    $node->append_events('in/a.jsonl', make_order(1, 1200));
    is(get_totals($node), '12.0000 12.0000 12.0000', 'cents at first');
    $node->put_file('products.csv', "sku,category\ntea,Tea\n");
    is(get_totals($node), '12.0000 12.0000 12.0000', 'the product arrives first');
    $node->put_file('stores.csv', "store_id,currency\nA,JPY\n");
    is(get_totals($node), '1200.0000 1200.0000 12.0000', 'yen once the store is listed');
};

subtest 'minor amounts take the currency that other events of the first commit name' => sub {
    my $node = make_node(amount_scale => 'minor');
    $node->append_events('in/a.jsonl', make_order(1, 1200), make_order(2, 1000, currency => 'JPY'), make_order(3, 1));
    is(get_totals($node), '2201.0000 2201.0000 22.0100', 'all are yen');
};

subtest 'a duplicate is recognised after its store is listed in another currency' => sub {
    my $node = make_node();
    $node->configure(pipeline => {dedupe => '1h'});
    $node->append_events('in/a.jsonl', make_order(1, 20, currency => 'EUR'));
    is(get_totals($node), '20.0000 20.0000 30.0000', 'in euros at first');
    $node->put_file('stores.csv', "store_id,currency\nA,GBP\n");
    $node->append_events('in/a.jsonl', make_order(1, 20, currency => 'EUR'));
    is(get_totals($node), '15.0000 15.0000 30.0000', 'counted once');
};

subtest 'a chain table does not add currencies that different workers read' => sub {
    my $node = Test::Node->new(
        pipeline      => {workers => 2},
        'source s'    => {kind    => 'file',  path              => 'in'},
        'table chain' => {per     => 'chain', 'measure.revenue' => 'sum(amount)'}
    );
    $node->append_events("in/$_.jsonl", (make_sale(store => $_, currency => $_)) x 9) for qw(EUR JPY);
    $node->get_output('run', '--until-end');
    isnt($node->export_table('chain')->[0]{revenue}, '18.0000', 'euros are not added to yen');
};
done_testing;
