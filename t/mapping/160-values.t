# Values as spreadsheets, databases and data frames write them give exact totals, for any worker count.
use v5.36;
use Test::More;
use Test::Events qw(expand_time);
use Test::Node;

my $time   = expand_time('10:05');
my $header = "event_time,store_id,category,amount\n";

sub create_node ($csv, %source) {
    my $node = Test::Node->new(pipeline => {workers => 2, shards => 2},
        'source tills' => {kind => 'file', path => 'in.csv', %source});
    $node->put_file('in.csv', $csv);
    return $node;
}

sub run_to_end ($node) {
    my $run = $node->run('run', '--until-end');
    diag $run->{stderr} if $run->{exit};
    return $node;
}

sub get_totals ($node, $column) {
    my %totals;
    $totals{ $_->{$column} } += $_->{total_sales} for @{ $node->export_table('sales') };
    return \%totals;
}

sub get_reject_details ($node) {
    return [map { $_->{detail} } @{ $node->export_table('rejects') }];
}

# Retries the rejects with changed source settings, and returns once the retry is committed.
sub retry_rejects ($node, %source) {
    $node->configure('source tills' => \%source)->start->get_output('rejects', 'retry');
    $node->stop;
    return $node;
}

subtest 'refunds in accounting notation' => sub {
    my $node = create_node($header . join '', map { "$time,S1,tea,$_\n" } '100.00', '1.00-', '(2.00)', q{'-3.00}, '−4.00');
    is(run_to_end($node)->get_total, '90', 'all four are negative');
};

subtest 'a thousands point, long before the first decimal comma' => sub {
    my $node = create_node(join '', $header, "$time,S1,tea,1.299\n", "$time,S1,tea,0\n" x 5000,
        qq{$time,S1,tea,"899,99"\n}, qq{$time,S1,tea,"1.299,50"\n});
    is(run_to_end($node)->get_total, '2199.49', '1.299 is not counted');
    like(get_reject_details($node)->[0], qr/"1\.299" is ambiguous.*set decimal/, 'the reject names the setting');
    is(retry_rejects($node)->get_total,                 '2199.49', 'a retry under the same settings rejects it again');
    is(retry_rejects($node, decimal => ',')->get_total, '3498.49', 'a retry with the setting reads 1299');
};

subtest 'a backslash before a quote' => sub {
    my $node = create_node(join '', $header, qq{$time,S1,"pizza 12\\"",5\n}, "$time,S1,tea,1\n" x 1000,
        qq{$time,S1,"a, b",2\n});
    is(run_to_end($node)->get_total, '1002', 'one row is lost');
    like(get_reject_details($node)->[0], qr/escape = backslash/, 'the reject names the setting');
    is(get_totals(retry_rejects($node, escape => 'backslash'), 'category')->{'pizza 12"'}, 5, 'a retry reads it');
};

subtest 'null categories and float identifiers join the dimensions' => sub {
    my $node = create_node(join '', "event_time,store_id,sku,category,amount\n",
        "$time,7,4011,,1\n", "$time,7.0,4011,\\N,2\n", "$time,7,4011.0,NULL,4\n", "$time,7,5,,8\n", "$time,7,6,,16\n");
    $node->put_file('products.csv', qq{sku,category,valid_from\n4011.0,"12\\" tea",\\N\n6,,NULL\n5,NULL,\n});
    $node->put_file('stores.csv',   "store_id,name,timezone\n7.0,Seven,#N/A\n");
    $node->configure('dimension stores' => {path => 'stores.csv'},
        'dimension products' => {path => 'products.csv', escape => 'backslash', fill_down => 'category'});
    is_deeply(get_totals(run_to_end($node), 'category'), {'12" tea' => 23, '(unknown)' => 8}, 'categories');
    is_deeply(get_totals($node, 'store_name'), {Seven => 31}, 'one store');
};

subtest 'formula quotes and no-break spaces are dropped in events and dimensions alike' => sub {
    my $space = "\xc2\xa0";
    my $node  = create_node(qq{event_time,store_id,sku,amount\n$time,07$space,="0040",1\n$time,="07",0041,2\n$time,07,0042$space,4\n});
    $node->put_file('products.csv', qq{sku,category\n0040,tea\n="0041",tea$space\n"=""0042""",tea\n});
    $node->configure('dimension products' => {path => 'products.csv'});
    is_deeply(get_totals(run_to_end($node), 'category'), {tea => 7}, 'one category');
    is_deeply(get_totals($node, 'store_id'), {'07' => 7}, 'one store');
};

subtest 'identifiers that a spreadsheet has formatted' => sub {
    my $node = create_node(join '', "event_time,store_id,event_id,amount\n", map { "$time,7,$_,1\n" } 'a', ('4.00638E+12') x 2);
    $node->put_file('products.csv', qq{sku,category\n7,tea\n"4,011",tea\n});
    $node->configure(pipeline => {dedupe => '1h'}, 'dimension products' => {path => 'products.csv'});
    like($node->run('run', '--until-end')->{stderr}, qr/products\.csv:3: sku "4,011" looks like a formatted number/,
        'a key with a thousands separator is named');
    is(scalar(grep { /rounded by a spreadsheet/ } @{ get_reject_details($node) }), 2, 'rounded ids are not duplicates');
};

subtest 'times with AM, PM or a literal Z' => sub {
    my $date = substr $time, 0, 10;
    for my $case (['%F %H:%M %p', "$date 7:05 PM", 'UTC', '19:00'],
        ['%Y-%m-%dT%H:%M:%SZ', "${date}T10:05:00Z", 'America/New_York', '10:00']) {
        my ($format, $cell, $zone, $expected) = @$case;
        my $node = create_node("$header$cell,S1,tea,1\n", time_format => $format);
        is_deeply(get_totals(run_to_end($node->configure(pipeline => {timezone => $zone})), 'window_start'),
            {expand_time($expected) => 1}, $format);
    }
    like(create_node("${header}20261031100500,S1,tea,1\n")->run('check')->{stderr},
        qr/time_format/, 'a date without punctuation is not an epoch number');
};

my %fill_down    = (fill_down => 'event_time, store_id', fill_down_key => 'order');
my $order_header = "order,event_time,store_id,type,amount,note\n";

subtest 'fill_down across ranges' => sub {
    # 14 MB, so that the file is cut within an order.
    my $line = ',,,,1,"' . 'x' x 500 . "\n" . 'y' x 500 . qq{"\n};
    my $csv  = join '', $order_header, map { "$_,$time,S$_,,1,\n" . "$_$line" x 1999 } 1 .. 7;
    my %expected = map { ("S$_" => 2000) } 1 .. 7;
    for my $worker_count (1, 2) {
        my $node = create_node($csv, %fill_down)->configure(pipeline => {workers => $worker_count});
        is_deeply(get_totals(run_to_end($node), 'store_id'), \%expected, "$worker_count workers");
    }
    my $node = create_node('', %fill_down, format => 'csv');
    $node->get_output('run', '--source', 'tills', '-', {stdin => $csv});
    is_deeply(get_totals($node, 'store_id'), \%expected, 'standard input');
};

subtest 'fill_down across restarts and retries' => sub {
    my $node = create_node("${order_header}1,$time,A,,1,\n1,,,POS,2,\n2,$time,B,,4,\n", %fill_down);
    run_to_end($node)->append_events('in.csv', '2,,,,8,', '3,,,,16,', "4,$time,C,,x,", '4,,,,32,', "5,$time,D,,1,2,", '4,,,,64,');
    is_deeply(get_totals(run_to_end($node), 'store_id'), {A => 1, B => 12, C => 32},
        'values continue in a grown file and after a bad value, but not after a new key or a malformed row');
    is_deeply(get_totals(retry_rejects($node, 'type.sale' => 'POS'), 'store_id'), {A => 3, B => 12, C => 32},
        'a retried row has the values that were above it');
    like(create_node("$header$time,S1,tea,1\n", fill_down => 'shop')->run('check')->{stderr},
        qr/no column "shop"/, 'a missing column is named');
};

like(create_node('')->run('export', 'products')->{stderr}, qr/the valid names are: sales, stores/,
    'a table name that is close to none gets the list');

done_testing;
