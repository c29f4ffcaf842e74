# What the three dimensions add to the tables.
use v5.36;
use Test::More;
use Test::Events qw(expand_time make_receipt make_sale);
use Test::Node;
use Test::Util qw(find_shared_data from_csv read_file to_json);

sub make_sku_sale ($sku, @fields) { return make_sale(category => undef, sku => $sku, @fields) }

# Numbers lose their trailing zeros.
sub format_columns ($rows, @names) {
    return [map { join '|', map { s/\A(-?\d+)(?:(\.\d*[1-9])|\.)0*\z/$1 . ($2 \/\/ '')/er } @$_{@names} } @$rows];
}

subtest 'a product is looked up at the time of the event' => sub {
    my $node = Test::Node->new('dimension products' => {path => 'products.csv'});
    $node->put_file(
        'products.csv', "sku,category,valid_from\n",
        (map { "filler $_,Other,\n" } 1 .. 200_000),    # so that loading takes longer than starting
        "P,Coffee,2024-03-05 10:30\nP,Tea,2024-03-05T09:00Z\n"
    );
    $node->append_events('in.jsonl', make_sku_sale('P', time => '10:10', amount => 2), make_sku_sale('P', time => '10:40', amount => 3),
        make_sku_sale('P', time => '10:30', amount => 10), make_sku_sale('P', time => '08:59', amount => 7));
    $node->get_output('run', 'in.jsonl');
    is_deeply(format_columns($node->export_table('sales'), qw(category total_sales)), ['(unknown)|7', 'Coffee|13', 'Tea|2'],
        'each version holds from its start, and none before the first');
};

subtest 'keys' => sub {
    my $long_sku = '0b6f5c1e-7d0a-4c55-9b52-3f1f4c8e2a10';
    my $node = Test::Node->new(
        'dimension products' => {path => 'products.jsonl', 'field.sku' => 'item.id', 'field.category' => 'group'});
    $node->append_events('products.jsonl', map { to_json({item => {id => $_->[0]}, group => $_->[1]}) }
            [42, 'A'], [' 43 ', 'B'], ['42', 'A'], [$long_sku, 'C'], ['blank', undef]);
    $node->append_events('in.jsonl', make_receipt(lines => [
        (map { {sku => $_, amount => 1} } '42', \'43', $long_sku, 'blank', 'absent', '042'),
        {sku => '42', category => 'Own', amount => 1},
    ]));
    $node->get_output('run', 'in.jsonl');
    is_deeply(format_columns($node->export_table('sales'), qw(category total_sales)), [qw((unknown)|3 A|1 B|1 C|1 Own|1)],
        'integers equal their text, a missing key loses no sale, and an event may name its own category');
};

subtest 'stores and categories' => sub {
    my $node = Test::Node->new(
        pipeline               => {timezone => 'Europe/Paris'},
        'dimension stores'     => {path     => 'stores.csv'},
        'dimension categories' => {path     => 'categories.csv'},
    );
    $node->put_file('stores.csv', "store_id,name,region,timezone,valid_from\n",
        "A,Old,North,,\nA,New,North,,2024-03-05 12:30\nK,Park Street,East,Asia/Kolkata,\n");
    $node->put_file('categories.csv', "category,department\ndairy,Fresh\n");
    $node->append_events('in.jsonl', make_sale(time => '10:05'), make_sale(time => '11:05'), make_sale(store => 'K', time => '04:40'),
        make_sale(store => 'Z', category => 'toys'));
    $node->get_output('run', 'in.jsonl');
    is_deeply(
        format_columns($node->export_table('sales'), qw(window_start store_id store_name region department)),
        [expand_time('04:30') . '|K|Park Street|East|Fresh', expand_time('10:00') . '|A|Old|North|Fresh', expand_time('10:00') . '|Z|||',
            expand_time('11:00') . '|A|New|North|Fresh'],
        'windows follow the store\'s zone, and show what is in force at their end'
    );
};

subtest 'a year of real purchases' => sub {
    my $products = find_shared_data('journey/products.csv.gz') or plan skip_all => 'needs the optional shared data';
    my $node = Test::Node->new('dimension products' =>
            {path => $products, 'field.sku' => 'product_id', 'field.category' => 'product_category'});
    my @fields = qw(time=transaction_timestamp sku=product_id amount=sales_value);
    $node->get_output('run', find_shared_data('journey/transactions.csv.gz'), map { ('--field', $_) } @fields);

    my $expected = from_csv(read_file(find_shared_data('journey/expected-sales.csv.gz')));
    my $format_rows = sub ($rows) { join "\n", sort @{ format_columns($rows, sort keys %{ $expected->[0] }) } };
    my $sales = $node->export_table('sales');
    is(scalar @$sales, 73_142, 'as many rows as the independent computation');
    ok($format_rows->($sales) eq $format_rows->($expected), 'the rows equal the independent computation');
};

done_testing;
