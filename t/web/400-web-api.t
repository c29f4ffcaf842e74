# Compares the JSON API and its streams with export.
use v5.36;
use Math::BigFloat ();
use POSIX qw(tzset);
use Test::More;
use Test::Events qw(format_iso_time make_footfall make_inventory make_receipt make_sale);
use Test::Node;
use Test::Util qw(from_json seed_random);
use Test::Web;
use Time::Local qw(timegm);

note 'seed ', seed_random();

sub sum_column ($column, @rows) {
    my $sum = Math::BigFloat->bzero;
    $sum->badd($_->{$column}) for @rows;
    return $sum->bfround(-4)->bstr;
}

sub sum_sales_by ($key, @rows) {
    my %groups;
    push @{ $groups{ $_->{$key} } }, $_ for grep { $_->{sale_lines} } @rows;
    return {map { $_ => sum_column(total_sales => @{ $groups{$_} }) } keys %groups};
}

sub get_local_date ($time, $zone) {
    my @parts = $time =~ /(\d+)/g;
    my $epoch = timegm(@parts[5, 4, 3, 2], $parts[1] - 1, $parts[0]);
    local $ENV{TZ} = $zone;
    tzset();
    return POSIX::strftime('%F', localtime $epoch);
}

# Stores in three zones trade through the night when New York's clocks go back.  Some sales come hours or days late.
for my $window (qw(1h 15m 2h)) {
    subtest "figures equal export after every batch, with windows of $window" => sub {
        my %zone = (A => 'America/New_York', B => 'America/New_York', C => 'Asia/Kolkata', D => 'UTC');
        my $node = Test::Node->new(pipeline => {window => $window}, 'dimension stores' => {path => 'stores.csv'});
        $node->put_file('stores.csv', "store_id,name,region,timezone\n", map { "$_,Shop $_,$zone{$_},$zone{$_}\n" } sort keys %zone);
        my $web = Test::Web->start($node);
        my ($now, $count) = (timegm(0, 0, 15, 2, 10, 2024), 0);
        for my $round (1 .. 12) {
            $now += int($round % 2 ? rand 1500 : 9000 + rand 9000);
            my @ages = $round == 1 ? (0, map { rand 33 * 86400 } 1 .. 300) : (0, rand 600, (rand 20000) x ($round % 3 == 0), (rand 3e5) x ($round % 5 == 0));
            my @events;
            for my $store (sort keys %zone) {
                push @events, map {
                    make_sale(store => $store, time => format_iso_time($now - int), category => 'c' . int rand 5, amount => sprintf '%.4f', rand(90) - 9)
                } @ages;
            }
            $node->append_events('in/a.jsonl', @events);
            $node->wait_for_events(counted => $count += @events);

            my ($chain, $stores) = map { $web->get_json("/api/$_") } qw(chain stores);
            my @columns = qw(store_id as_of sales_today usual_by_now velocity days store_name region);
            my $lines = sub (@rows) { join "\n", map { join ',', map { $_ // '' } @$_{@columns} } @rows };
            my $expected = $lines->(@{ $node->export_table('velocity') });
            my @today = grep { get_local_date($_->{window_start}, $zone{ $_->{store_id} }) eq get_local_date(format_iso_time($now), $zone{ $_->{store_id} }) }
                @{ $node->export_table('sales', '--from', format_iso_time($now - 30 * 3600)) };
            my @open = grep { $_->{window_end} gt format_iso_time($now) } @today;
            my $by_name = sub ($ranks) { return {map { $_->{name} => $_->{sales_today} } @$ranks} };
            is_deeply(
                [   $lines->(@{ $stores->{stores} }), $lines->(map { $web->get_json("/api/store?id=$_") } sort keys %zone),
                    @$chain{qw(sales_today sales_now)}, sum_column(total_sales => @{ $chain->{curve} }),
                    $by_name->($chain->{categories}), $by_name->($chain->{regions})
                ],
                [   $expected, $expected, (map { sum_column(total_sales => @$_) } \@today, \@open, \@today),
                    sum_sales_by(category => @today), sum_sales_by(region => @today)
                ],
                'at ' . format_iso_time($now)
            );
        }
    };
}

subtest 'a store loses its days to retention, as in export' => sub {
    my $node = Test::Node->new(pipeline => {retention => '31d'});
    my $web = Test::Web->start($node);
    my $days = sub { join ' ', map { $_->[0]{days} } $web->get_json('/api/stores')->{stores}, $node->export_table('velocity') };
    $node->append_events('in/a.jsonl', map { make_sale(time => "2024-03-${_}T10:00:00Z") } qw(01 02 20));
    $node->wait_for_events(counted => 3);
    is($days->(), '2 2', 'before');
    $node->append_events('in/a.jsonl', make_sale(store => 'B', time => '2024-04-10T10:00:00Z'));
    $node->wait_for('the deletion', sub { @{ $node->export_table('sales') } == 2 });
    is($days->(), '1 1', 'after');
};

subtest 'the average basket counts only receipts' => sub {
    my $node = Test::Node->new;
    my $web = Test::Web->start($node);
    $node->append_events('in/a.jsonl', make_sale(amount => 500), make_sale(amount => -7), make_inventory(quantity => 3),
        make_receipt(lines => [{category => 'tea', amount => 4, quantity => 2}, {category => 'dairy', amount => 1}]),
        make_receipt(lines => [{category => 'tea', amount => 15}]));
    $node->wait_for_events(counted => 5);
    is_deeply([@{ $web->get_json('/api/store?id=A') }{qw(receipts basket_sales basket_units stock_in)}],
        [2, qw(10.0000 2.0000 3.0000)], 'flat sales and returns do not change it');
};

my $node = Test::Node->new('dimension stores' => {path => 'stores.csv'}, 'dimension categories' => {path => 'kinds.csv'});
$node->put_file('stores.csv', "store_id,name,region\nA,Zürich Nord,East\nB,Bern,West\n");
$node->put_file('kinds.csv', "category,department\ndairy,Fresh\ntea,Pantry\n");
my $web = Test::Web->start($node);
is_deeply([@{ $web->get_json('/api/chain') }{qw(stores sales_today velocity dates)}], [0, '0.0000', undef, []], 'an empty state');

my $stream = $web->open_stream('/api/store/stream?id=A');
is($web->open_stream('/api/store/stream?id=gone')->wait_for('refusal')->{status}, 404, 'a stream may be opened before its store exists');
$node->append_events(
    'in/a.jsonl',
    make_sale(time => '2024-03-04T09:30:00Z', amount => 10),
    make_receipt(time => '09:10', lines => [{category => 'dairy', amount => 4, quantity => 2}, {category => 'tea', amount => 1}]),
    make_receipt(time => '10:05', lines => [{category => 'tea', amount => 15}]),
    make_footfall(count => 8), make_inventory(quantity => 7), make_inventory(quantity => -2),
    make_sale(store => 'B', amount => 3), make_sale(store => 'gone', time => '2024-03-01T12:00:00Z', amount => 500), 'not json',
);
my $store = $stream->wait_for(update => sub ($store) { $store->{stock_out} == 2 });
is_deeply(
    [@$store{qw(date sales_today sales_now usual_by_now velocity footfall receipts conversion basket_sales basket_units stock_in)}],
    [qw(2024-03-05 20.0000 15.0000 10.0000 2.0000 8 2 0.2500 10.0000 2.0000 7.0000)],
    "and then gets the store's day"
);
is_deeply([map { "@$_{qw(category department total_sales sales_now)}" } @{ $store->{categories} }],
    ['tea Pantry 16.0000 15.0000', 'dairy Fresh 4.0000 0.0000'], 'by category, the best first');
is_deeply($store->{curve}[9], {from => '09:00', total_sales => '5.0000', usual => '10.0000', usual_by_now => '10.0000', last_week => '0.0000'}, 'and by hour');
is_deeply([@{ $web->get_json('/api/store?id=A&date=2024-03-04') }{qw(sales_today today now days)}],
    ['10.0000', '2024-03-05', undef, 0], 'an earlier day can be picked');

$node->wait_for_events(read => 9);
my $chain = $web->get_json('/api/chain');
is_deeply([@$chain{qw(stores stores_today sales_today velocity)}], [3, 2, '23.0000', '2.0000'],
    'a store that stopped days ago adds no sales, and only stores with a history are compared');
is_deeply([map { "$_->{name} $_->{sales_today}" } @{ $chain->{departments} }], ['Pantry 16.0000', 'Fresh 7.0000'], 'departments');
is_deeply([map { $_->{store_id} } @{ $chain->{hottest} }, @{ $chain->{flagged} }], ['A'], 'one store is hot, and a backfill flags none');

sub list_store_ids ($query) { return join ' ', map { $_->{store_id} } @{ $web->get_json("/api/stores?$query")->{stores} } }
is(list_store_ids('search=east+ZURICH'), 'A', 'search goes by words, without case or accents');
is(list_store_ids('sort=-sales_today&offset=1&limit=1'), 'B', 'stores are sorted and paged');
is(list_store_ids('sort=region') . ', ' . list_store_ids('sort=-region'), 'A B gone, B A gone', 'nulls come last');

my ($rejects) = @{ $web->get_json('/api/pipeline')->{rejects} };
is_deeply([@$rejects{qw(reason count)}, $rejects->{examples}[0]{payload}], ['malformed', 1, 'not json'], 'rejects have examples');

for my $case (['store', 400], ['store?id=Z', 404], ['store?id=A&date=2024-02-30', 400], ['stores?sort=x', 400],
    ['stores?limit=-1', 400], ['export?id=A&table=rejects', 400], ['nothing', 404]) {
    my $response = $web->get("/api/$case->[0]");
    is("$response->{status} " . from_json($response->{content})->{status}, "$case->[1] $case->[1]", "$case->[0] is refused");
}

# Enough rows for a download of several chunks, and for documents that fill the buffers of a stalled client.
my @stalled_streams = map { $web->open_stream('/api/store/stream?id=B') } 1 .. 300;
for my $hour ('00' .. '09') {
    $node->append_events('in/a.jsonl', map { make_sale(store => 'B', time => "$hour:00", category => "=kind $_") } 1 .. 400);
    $node->wait_for_events(counted => 8 + 400 * ($hour + 1));
}
is($web->get("/api/export?id=B&date=2024-03-05&table=$_")->{content}, $node->get_output('export', $_, '--store', 'B'),
    "a download of $_ is what export prints")
    for qw(sales stores);
$node->append_events('in/a.jsonl', make_sale(amount => '900000000000.0001') . ("\n" . make_sale(amount => '900000000000')) x 20);
ok($stream->wait_for(update => sub ($store) { $store->{sales_today} eq '18900000000020.0001' }),
    'beside streams that nobody reads, a sale is pushed with more digits than a double has');
ok($stalled_streams[0]->wait_for(update => sub ($store) { $store->{sales_today} == 4003 }), 'a stalled client that resumes gets the latest document');

done_testing;
