# A file goes in and exact tables come out; what cannot be counted is kept.
use v5.36;
use Test::More;
use Test::Events qw(expand_time make_footfall make_inventory make_receipt make_sale);
use Test::Node;
use Test::Util qw(find_shared_data from_csv from_json read_file);

subtest 'all three types' => sub {
    my $node = Test::Node->new;
    $node->append_events(
        'a.jsonl',
        make_sale(amount => '7.98', quantity => 2),
        make_receipt(lines => [{sku => '4011', quantity => '0.454', amount => '0.59'}, {category => 'dairy', amount => -1}]),
        make_inventory(quantity => -6), make_inventory(quantity => '2.5'),
        make_footfall(count => 17), make_footfall(store => 42, time => '11:00'),
    );
    my $run = $node->run('run', 'a.jsonl');
    is($run->{exit}, 0, 'the run exits with 0');
    like($run->{stdout}, qr/Read 6 events.*tillring export sales/s, 'the summary gives the count and the next command');
    is($node->get_output('export', 'sales'), <<~'END', 'sales');
        window_start,window_end,store_id,category,total_sales,units,sale_lines,stock_in,stock_out,store_name,region,department
        2024-03-05T10:00:00Z,2024-03-05T11:00:00Z,A,(unknown),0.5900,0.4540,1,0.0000,0.0000,,,
        2024-03-05T10:00:00Z,2024-03-05T11:00:00Z,A,dairy,6.9800,3.0000,2,2.5000,6.0000,,,
        END
    is($node->get_output('export', 'stores'), <<~'END', 'stores');
        window_start,window_end,store_id,total_sales,units,sale_lines,receipts,footfall,store_name,region
        2024-03-05T10:00:00Z,2024-03-05T11:00:00Z,A,7.5700,3.4540,3,1,17,,
        2024-03-05T11:00:00Z,2024-03-05T12:00:00Z,42,0.0000,0.0000,0,0,1,,
        END
    is($node->run('run', 'a.jsonl')->{exit}, 0, 'a second run succeeds');
    is($node->get_total, '7.57', 'the second run adds nothing');
    is_deeply($node->get_status->{workers}, [], 'status has no workers when stopped');
};

subtest 'export filters rows' => sub {
    my $node = Test::Node->new;
    for my $store (qw(A AA B)) {
        $node->append_events('a.jsonl', map { make_sale(store => $store, time => "$_:30") } 10 .. 13);
    }
    $node->get_output('run', 'a.jsonl');
    my $export_keys = sub (@options) { [map { "$_->{store_id} $_->{window_start}" } @{ $node->export_table('sales', @options) }] };
    is_deeply($export_keys->('--store', 'AA', '--from', expand_time('11:00'), '--to', expand_time('13:00')),
        ['AA ' . expand_time('11:00'), 'AA ' . expand_time('12:00')], 'by store and half-open range');
    is_deeply($export_keys->('--from', '2024-03-05 12:01'), [map { "$_ " . expand_time('13:00') } qw(A AA B)], 'in key order');
    is_deeply($export_keys->('--store', 'C'), [], 'an unknown store has no rows');
    my ($first) = split /\n/, $node->get_output('export', 'sales', '--format', 'jsonl');
    is_deeply([@{ from_json($first) }{qw(store_id total_sales region)}], ['A', 1, undef], 'as JSON lines');
    like($node->run('export', 'sale')->{stderr}, qr/did you mean "sales"/, 'a misspelt table is named');
};

subtest 'totals are exact, and never wrap' => sub {
    my $node = Test::Node->new(pipeline => {workers => 3});
    $node->put_file('dimes.jsonl', (make_sale(amount => '0.10') . "\n") x 1_000_000);
    $node->append_events('huge.jsonl', (make_sale(store => 'B', amount => '900000000000000.0001')) x 1000);
    $node->get_output('run', 'dimes.jsonl', 'huge.jsonl');
    is($node->get_total('total_sales', store_id => 'A'), '100000', 'a million dimes');
    is($node->get_total('total_sales', store_id => 'B'), '900000000000000000.1', 'past 64 bits');
    is($node->export_table('velocity')->[1]{sales_today}, '900000000000000000.1000', 'in the day rows too');
};

subtest 'names stay text' => sub {
    my $node = Test::Node->new;
    my @names = ('=1+1', '@x', '-2+3', 'a,"b"', "two\nlines", '-5');
    $node->append_events('a.jsonl', map { make_sale(category => $_) } @names);
    $node->get_output('run', 'a.jsonl');
    is_deeply([map { $_->{category} } @{ $node->export_table('sales') }],
        ["'-2+3", '-5', "'=1+1", "'\@x", 'a,"b"', "two\nlines"], 'CSV export escapes formulas');
    is_deeply([map { from_json($_)->{category} } split /\n/, $node->get_output('export', 'sales', '--format', 'jsonl')],
        [sort @names], 'JSON has them as written');
};

subtest 'bad events are rejected one by one' => sub {
    my $node = Test::Node->new;
    $node->append_events('a.jsonl', make_sale(amount => 5), '{"cut":', '', make_sale(store => undef), make_sale(type => 'gift'),
        make_sale(time => '2999-01-01T00:00:00Z'), "\xff", make_sale(amount => 7));
    my $run = $node->run('run', 'a.jsonl');
    is($run->{exit}, 3, 'exits 3');
    like($run->{stdout}, qr/malformed +2/, 'the summary gives the reasons');
    is($node->get_total, '12', 'the others count');
    my $rejects = $node->export_table('rejects');
    is_deeply([map { ($_->{position} =~ s/.*\/|#\w+//gr) . " $_->{reason}" } @$rejects],
        [map { "a.jsonl:$_" } '2 malformed', '4 missing_field', '5 unknown_type', '6 future', '7 malformed'], 'with their lines');
    is_deeply([map { $_->{payload} } @$rejects[0, 4]], ['{"cut":', 'base64:/w=='], 'and their bytes');
    is($node->run('run', 'a.jsonl')->{exit}, 0, 'the next run rejects nothing');
};

subtest 'a wrong mapping commits nothing' => sub {
    my $node = Test::Node->new;
    $node->append_events('a.jsonl', (make_sale(store => undef, shop => 'A', group => 'tea', category => undef)) x 3);
    my $run = $node->run('run', 'a.jsonl');
    is($run->{exit}, 1, 'the run fails when no event can be decoded');
    like($run->{stderr}, qr/store_id.*shop/s, 'the error names the missing field and the fields seen');
    $run = $node->run('run', 'a.jsonl', '--field', 'store=shop', '--field', 'category=grup');
    is($run->{exit}, 1, 'the run fails when no event has a mapped field');
    like($run->{stderr}, qr/grup/, 'the error names the path');
    is($node->get_status->{events}{read}, 0, 'nothing was read');
    like($node->get_output('check', 'a.jsonl', '--field', 'store=shop', '--field', 'category=group'),
        qr/sale in store A at 2024-03-05T10:05:00Z.*category tea, quantity 1.0000, amount 1.0000/s, 'check shows the corrected mapping');
    $node->get_output('run', 'a.jsonl', '--field', 'store=shop', '--field', 'category=group');
    is($node->get_total('total_sales', category => 'tea'), '3', 'the corrected run reads them all');
};

SKIP: {
    my $events = find_shared_data('journey/events.jsonl.gz') or skip 'needs the optional shared data', 1;
    my $node = Test::Node->new;
    $node->get_output('run', $events);
    my $format_rows = sub ($rows) { join "\n", sort map { "@$_{qw(window_start store_id category total_sales units sale_lines)}" } @$rows };
    ok($format_rows->($node->export_table('sales')) eq $format_rows->(from_csv(read_file(find_shared_data('journey/expected-sales.csv.gz')))),
        'a year of real purchases equals the batch query');
}

subtest "rejects from command-line paths are retried with a named source's settings" => sub {
    my $node = Test::Node->new('source pos' => {kind => 'file', path => 'in', 'type.sale' => 'POS'});
    $node->append_events('a.jsonl', make_sale(), make_sale(type => 'POS', amount => 4));
    $node->run('run', 'a.jsonl', '--set', 'window=15m');
    $node->get_output('rejects', 'retry', '--source', 'pos');
    is($node->get_total, 5, "the retry uses the state's window size");

    $node->append_events('in/b.jsonl', make_sale(store => 'B'), '{');
    $node->run('run', '--until-end', '--set', 'window=15m');
    my $retry = $node->configure('source pos' => undef)->run('rejects', 'retry');
    like($retry->{stderr}, qr/not retried.*no \[source pos\]/, 'rejects of a removed source are reported as not retried');
};

done_testing;
