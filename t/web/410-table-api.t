# The API for declared tables, currencies, downloads and reject examples.
use v5.36;
use Test::More;
use Fcntl qw(LOCK_EX);
use IO::File ();
use Test::Events qw(make_sale);
use Test::Node;
use Test::Util qw(read_file);
use Test::Web;

my $node = Test::Node->new(
    pipeline             => {currency => 'GBP'},
    'dimension stores'   => {path => 'stores.csv'},
    'dimension products' => {path => 'products.csv'},
    'table products'     => {group_by => 'sku, channel', 'measure.revenue' => 'sum(amount)', 'measure.mean' => 'avg(amount)'},
    'table everywhere'   => {group_by => 'channel', per => 'chain', 'measure.lines' => 'count(*)'},
);
$node->put_file('stores.csv', "store_id,name,region,timezone,currency\n",
    "A,Ayr,North,UTC,GBP\nB,Bath,North,America/New_York,GBP\n東京,Tokyo,Asia,Asia/Tokyo,JPY\n");
$node->put_file('products.csv', "sku,category,name\n1,tea,=Assam\n2,tea,Sencha\n");
my $web = Test::Web->start($node, token => 'open-sesame');
my %auth_header = (Authorization => 'Bearer open-sesame');
my $tokyo = '%E6%9D%B1%E4%BA%AC';
$node->append_events('in/a.jsonl', map { make_sale(store => $_->[0], time => $_->[1], sku => $_->[2], channel => $_->[3], amount => $_->[4]) }
    [qw(A 09:00 1 web 10)], [qw(A 10:05 1 till 2)], [qw(A 10:05 2 web 30)], [qw(B 10:05 1 web 3)], [qw(B 02:00 2 web 100)],
    [qw(東京 01:00 1 web 1000)], [qw(東京 10:05 2 web 2000)]);
$node->wait_for_events(counted => 7);

sub list_rows ($query, @columns) {
    my $result = $web->get_json("/api/table?table=products&$query");
    return join '; ', map { "$_->{currency}: " . join ', ', map { "@$_{@columns}" =~ s/\.0000//gr } @{ $_->{rows} } } @{ $result->{by_currency} // [$result] };
}
is(list_rows('region=North&group=sku&sort=-revenue', qw(product_name revenue mean)), 'GBP: Sencha 30 30, =Assam 15 5', "today is on each store's clock, and a mean is recomputed");
is(list_rows('region=North&group=date,store_id&from=2024-03-04', qw(date store_name revenue)), 'GBP: 2024-03-04 Bath 100, 2024-03-05 Ayr 42, 2024-03-05 Bath 3', 'a range of dates');
is(list_rows('id=A&group=sku&where.channel=web&sort=revenue&offset=1&limit=1', qw(sku revenue)), 'GBP: 2 30', 'a filter and a page');
is($web->get_json('/api/table?table=products&id=A&group=sku&sort=revenue&limit=1')->{found}, 2, 'groups past the limit are counted');
is(list_rows('period=now', 'revenue'), 'GBP: 35; JPY: 2000', 'the present window, with currencies apart');
is($web->get('/api/table.csv?table=products&group=sku&sort=-revenue&where.sku=1', %auth_header)->{content},
    "\xef\xbb\xbfsku,product_name,mean,revenue,currency\n1,'=Assam,5.0000,15.0000,GBP\n1,'=Assam,1000.0000,1000.0000,JPY\n", 'a download');
is_deeply($web->get_json('/api/table?table=everywhere&group=channel&where.channel=till')->{rows}, [{channel => 'till', lines => 1}], 'a table per chain');

my %as_store = (Authorization => 'Bearer ' . $node->get_output(qw(token --store A)) =~ s/\n//r);
is($web->get('/api/table?table=everywhere', %as_store)->{status}, 404, 'which a store token cannot read');
unlike($web->get('/api/tables', %as_store)->{content}, qr/everywhere/, 'or list');
for my $case (['group=colour', qr/store_id, sku, channel/], ['sort=sku', qr/mean, revenue/], ['where.revenue=1', qr/groups/], ['group=sku,sku', qr/twice/],
    ['from=2024-03-05&to=2024-03-04', qr/after/], ['period=soon', qr/must be now/], [join('&', ('where.sku=1') x 9), qr/at most/]) {
    my $response = $web->get("/api/table?table=products&$case->[0]", %auth_header);
    like("$response->{status} $response->{content}", qr/^400 .*$case->[1]/, "$case->[0] is refused");
}

my $chain = $web->get_json('/api/chain');
is_deeply([@$chain{qw(sales_today currency)}, map { "$_->{currency} $_->{sales_today}" } @{ $chain->{by_currency} }],
    [undef, undef, 'GBP 45.0000', 'JPY 3000.0000'], 'without rates, the chain has no total');
sub set_rates (@rows) {
    $node->put_file('rates.csv', "currency,rate,valid_from\n", @rows);
    $node->configure('dimension rates' => {path => 'rates.csv'})->run_json('reload');
    $node->wait_for('the web server', sub { $web->get('/')->{status} == 401 });
    return $web->get_json('/api/chain');
}
is(set_rates("JPY,0.01,2024-03-05T05:00:00Z\n")->{sales_today}, undef, 'nor while one window of today lacks a rate');
$chain = set_rates("JPY,0.005,2024-01-01\nJPY,0.01,2024-03-05T05:00:00Z\n");
is_deeply([@$chain{qw(currency sales_today by_currency)}], ['GBP', '70.0000', undef], 'each window is converted at the rate of its start');
is_deeply([@{ $web->get_json("/api/store?id=$tokyo") }{qw(currency sales_today)}], ['JPY', '3000.0000'], 'a store keeps its own currency');

my $download = $web->get("/api/export?id=$tokyo&format=spreadsheet", %auth_header);
like($download->{content}, qr/\A\xef\xbb\xbfwindow_start,.*,local_start,local_end\n2024-03-05T01:00:00Z,.*,2024-03-05 10:00:00,2024-03-05 11:00:00\n/,
    "a day's download for a spreadsheet has a byte order mark and local times");
like($download->{headers}{'content-disposition'}, qr/filename\*=UTF-8''sales-$tokyo-2024-03-05\.csv/, 'and the store id in its name');

$node->configure('table products' => {'measure.units' => 'sum(quantity)'})->run_json('reload');
my $measures = $node->wait_for('the new measure', sub {
    my $tables = eval { $web->get_json('/api/tables')->{tables} } // [];
    my ($table) = grep { $_->{name} eq 'products' && @{ $_->{measures} } == 3 } @$tables;
    return $table && $table->{measures};
});
is_deeply([map { $_->{name} } grep { $_->{complete_since} } @$measures], ['units'], 'an added measure says since when it is complete');

$node->append_events('in/a.jsonl', (map { "not json $_" } 1 .. 60_000), make_sale(amount => 'x'));
$node->wait_for_events(rejected => 60_001);
ok($web->open_stream('/api/pipeline/stream', %auth_header)->wait_for(update => sub ($pipeline) { 2 == grep { @{ $_->{examples} } } @{ $pipeline->{rejects} } }),
    'a rare reason gets an example beside a common one');

my $euro_node = Test::Node->new('table everywhere' => {per => 'chain', 'measure.revenue' => 'sum(amount)'});
my $euro_web = Test::Web->start($euro_node);
$euro_node->append_events('in/a.jsonl', make_sale(currency => 'EUR', amount => 3));
$euro_node->wait_for_events(counted => 1);
is_deeply([@{ $euro_web->get_json('/api/table?table=everywhere') }{qw(currency rows)}], ['EUR', [{revenue => '3.0000'}]],
    "without [pipeline] currency, a table per chain has its stores' currency");

# A query's process locks each shard's file to open it, so holding that lock makes the query slow.
sub lock_shards ($state_node) {
    my @locks = map { IO::File->new($_) } glob $state_node->path('tillring-state/shards/*.mdb');
    flock $_, LOCK_EX for @locks;
    return @locks;
}
$euro_web->get_json('/api/chain');    # so that the server has opened the shards before they are locked
my @locks = lock_shards($euro_node);
my $slow_query = $euro_web->send_bytes("GET /api/table?table=everywhere&limit=7 HTTP/1.0\r\nHost: localhost\r\n\r\n");
my $web_pid = $euro_node->get_status->{web}{pid};
my $query_pid = $euro_node->wait_for("the query's process", sub { read_file("/proc/$web_pid/task/$web_pid/children") =~ s/\s+//r });
is($euro_web->get_json('/api/chain')->{sales_today}, '3.0000', 'other requests are answered while a query runs');
kill KILL => $query_pid;
like(do { local $/ = undef; readline $slow_query }, qr/\AHTTP\S+ 503 .*ended without a result/s, 'a query whose process is killed gets an error');
@locks = ();
is($euro_web->get_json('/api/table?table=everywhere&limit=7')->{found}, 1, 'and the next one its result');

done_testing;
