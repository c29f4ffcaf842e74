# What a declared table computes, and which definitions are refused.
use v5.36;
use Test::More;
use Test::Events qw(make_footfall make_inventory make_receipt make_sale);
use Test::Node;

my $day = '2024-03-05T00:00:00Z,2024-03-06T00:00:00Z';

sub count_events ($sections, @events) {
    my $node = Test::Node->new('source tills' => {kind => 'file', path => 'in'}, %$sections);
    $node->put_file('products.csv', <<~'CSV');
        sku,category,brand,unit_cost,valid_from
        tea,drinks,Acme,1.5,
        tea,drinks,Acme,2,2024-03-05T12:00:00Z
        jam,,Bell,0.25,
        CSV
    $node->put_file('stores.csv', "store_id,timezone,format,currency\nA,UTC,mall,EUR\nB,Asia/Tokyo,kiosk,JPY\n");
    $node->put_file('rates.csv', "currency,rate\njpy,0.006\n");
    $node->put_file('categories.csv', "category,department,floor\ndrinks,food,2\n");
    $node->append_events('in/a.jsonl', @events);
    $node->get_output('run', '--until-end');
    return $node;
}

sub make_line (@fields) { return make_sale(category => undef, sku => 'tea', @fields) }

subtest 'groups, filters, custom fields and product columns' => sub {
    my $node = count_events(
        {
            'dimension products' => {path => 'products.csv'},
            'table products'     => {
                group_by                => 'sku, channel',
                window                  => '1d',
                where                   => q{coalesce(channel, '') <> 'staff'},
                'measure.revenue'       => 'sum(amount)',
                'measure.margin'        => 'sum(amount - quantity * products.unit_cost)',
                'measure.lines'         => 'count(*)',
                'measure.average_price' => 'sum(amount) / sum(quantity)',
            },
        },
        make_line(channel => 'web', amount => 10, quantity => 2),
        make_line(channel => ' web ', amount => 10, quantity => 1, time => '12:00'),
        make_line(channel => 'staff', amount => 99),
        make_line(sku => 'new', amount => 3, quantity => 0),
        make_line(sku => 'jam', store => 'AA', channel => \'7.0', amount => 1),
    );
    is($node->get_output('export', 'products'), <<~"CSV", 'the cost is that of the time of sale, and an absent value is null');
        window_start,window_end,store_id,sku,channel,average_price,lines,margin,revenue
        $day,A,new,(unknown),,1,,3.0000
        $day,A,tea,web,6.6667,2,15.0000,20.0000
        $day,AA,jam,7,1.0000,1,0.7500,1.0000
        CSV
    like($node->get_output('check'), qr/table products: window 2024-03-05T00:00:00Z, sku tea, channel web, .*margin 7.0000/, 'check shows the rows of an event');
    is(scalar @{ $node->export_table('products', '--store', 'A') }, 2, '--store does not match a longer name');
    is($node->get_total('total_sales', category => '(unknown)'), 4, 'a product with a brand and no category is (unknown) in sales');
};

subtest 'receipts, inventory, footfall and voids' => sub {
    my @lines = ({sku => 'tea', amount => 2, quantity => 1, discount => 1}, {sku => 'jam', amount => 3, quantity => 4});
    my $node = count_events(
        {
            'source tills'         => {kind => 'file', path => 'in', 'type.void' => 'void'},
            'dimension products'   => {path => 'products.csv'},
            'dimension categories' => {path => 'categories.csv'},
            'table tenders' => {from => 'receipts', group_by => 'tender', window => '1d', 'measure.n' => 'count(*)', 'measure.paid' => 'sum(amount)'},
            'table discounts' => {window => '1d', 'measure.given' => 'sum(discount)', 'measure.n' => 'count(discount)'},
            'table stock' => {from => 'inventory', group_by => 'categories.floor', window => '1d', 'measure.net' => 'sum(quantity)'},
            'table doors' => {from => 'footfall', group_by => 'door', window => '1d', 'measure.mean' => 'avg(count)'},
        },
        (map { make_receipt(tender => $_, lines => \@lines) } qw(card card cash)),
        make_receipt(type => 'void', tender => 'cash', lines => \@lines),
        make_inventory(category => undef, sku => 'tea', quantity => -4),
        (map { make_footfall(door => 'north', count => $_) } 1, 2),
    );
    my %expected = (
        tenders   => "$day,A,card,2,10.0000\n$day,A,cash,0,0.0000\n",
        discounts => "$day,A,2.0000,2\n",
        stock     => "$day,A,2,-4.0000\n",
        doors     => "$day,A,north,1.5000\n",
    );
    is($node->get_output('export', $_) =~ s/.*\n//r, $expected{$_}, $_) for sort keys %expected;
};

subtest 'paths as names' => sub {
    my $node = count_events(
        {'table t' => {group_by => '$.payment.method', window => '1d', 'measure.tax' => 'sum("Line Tax" + taxes[0].value)'}},
        make_receipt(payment => {method => 'card'}, lines => [({amount => 5, 'Line Tax' => '$1.50', taxes => [{value => 1}]}) x 2]),
    );
    is($node->get_output('export', 't'), "window_start,window_end,store_id,method,tax\n$day,A,card,5.0000\n", 'need no mapping');
};

subtest 'per = chain' => sub {
    my $node = count_events(
        {
            pipeline           => {currency => 'EUR', workers => 2},
            'dimension stores' => {path => 'stores.csv'},
            'dimension rates'  => {path => 'rates.csv'},
            'table total'      => {per => 'chain', window => '1d', 'measure.revenue' => 'sum(amount)'},
            'table formats'    => {group_by => 'stores.format', window => '1d', 'measure.revenue' => 'sum(amount)'},
        },
        make_sale(amount => 5),
        make_sale(store => 'B', time => '20:00', amount => 1000),
    );
    is($node->get_output('export', 'total'), "window_start,window_end,revenue\n$day,11.0000\n", 'one row, in the zone and currency of the pipeline');
    like($node->get_output('export', 'formats'), qr/^2024-03-05T15:00:00Z,2024-03-06T15:00:00Z,B,kiosk,1000.0000$/m, 'a store keeps its own');
    my $run = $node->run('export', 'total', '--store', 'A');
    is_deeply([$run->{exit}, $run->{stderr} =~ /per = chain/], [2, 1], '--store is refused');
};

subtest 'per = chain with several currencies and no rates' => sub {
    my $node = count_events(
        {'dimension stores' => {path => 'stores.csv'}, 'table total' => {per => 'chain', window => '1d', 'measure.revenue' => 'sum(amount)'}},
        make_sale(amount => 5),
        make_sale(store => 'B', amount => 1000),
    );
    is($node->export_table('total')->[0]{revenue}, '', 'the amounts are not added');
    is($node->get_status->{tables}[0]{errors}, 2, 'and are counted as errors');
};

subtest 'errors and long values' => sub {
    my @long = map { $_ x 255 } qw(a b c);
    my $node = count_events(
        {'table t' => {group_by => 'x, y, z', window => '1d', 'measure.ratio' => 'sum(amount / divisor)'}},
        (map { make_sale(x => $long[0], y => $long[1], z => $_, divisor => 4) } $long[2], $long[2], 'd' x 255),
        make_sale(x => 'a' x 256, divisor => 0),
        make_sale(divisor => 'none'),
    );
    is_deeply(
        {map { ("$_->{x}/$_->{z}" => $_->{ratio}) } @{ $node->export_table('t') }},
        {"$long[0]/$long[2]" => '0.5000', "$long[0]/" . 'd' x 255 => '0.2500', '(unknown)/(unknown)' => ''},
        'groups beyond the size of a key stay apart, and an error is null'
    );
    my $status = $node->get_status;
    is_deeply([@{ $status->{events} }{qw(counted rejected)}, $status->{tables}[0]{errors}], [5, 0, 3], 'errors are counted, and reject nothing');
    like($node->get_output('status'), qr/^table +t: 3 expression errors$/m, 'status prints them');
};

subtest 'sums beyond 64 bits' => sub {
    my $node = count_events(
        {'table t' => {window => '1d', 'measure.a' => 'sum(amount)', 'measure.b' => 'sum(amount * 1000)', 'measure.n' => 'count(*)'}},
        (make_sale(amount => 900_000_000_000_000)) x 200,
    );
    is($node->get_output('export', 't') =~ s/.*\n//r, "$day,A,180000000000000000.0000,180000000000000000000.0000,200\n", 'are exact');
};

subtest 'refused definitions' => sub {
    my @cases = (
        [{group_by => 'a, b, c, d, e'},                    qr/has 5 groups, and the limit is 4/],
        [{map { ("measure.m$_" => 'count(*)') } 1 .. 32},  qr/past the limit of 32 measures/],
        [{'measure.n' => undef},                           qr/"measure\.NAME" .* is missing/],
        [{'measure.n' => 'sum(amount'},                    qr/"measure\.n" .* column 11/],
        [{'measure.Store_ID' => 'count(*)'},               qr/already has a column of that name/],
        [{group_by => 'version'},                         qr/which sinks add/],
        [{window => '90m'},                                qr/multiple of the pipeline's window, 1h/],
        [{group_by => 'products.brand'},                   qr/no \[dimension products\]/],
        [{from => 'receipts', group_by => 'sku'},          qr/needs from = lines/],
        [{where => q{kafka_topic() = 'a'}},                qr/expr\.NAME/],
    );
    for my $case (@cases) {
        my ($keys, $pattern) = @$case;
        my $node = Test::Node->new('source s' => {kind => 'file', path => '.'}, 'table t' => {'measure.n' => 'count(*)', %$keys});
        my $run = $node->run('check', '--settings-only');
        is($run->{exit}, 2, 'exits with 2');
        like($run->{stderr}, $pattern, 'and names the cause');
    }
    my $node = Test::Node->new('source s' => {kind => 'file', path => '.'}, 'table sales' => {'measure.n' => 'count(*)'});
    like($node->run('check', '--settings-only')->{stderr}, qr/built-in table/, 'a built-in name is refused');
};

done_testing;
