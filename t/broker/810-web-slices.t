# Any node of a sliced cluster answers as one node that reads every partition does.
use v5.36;
use List::Util qw(sum0);
use Test::More;
use Test::Browser;
use Test::Cluster;
use Test::Events qw(make_sale);
use Test::Kafka;
use Test::Util qw(create_temp_directory seed_random write_file);

note 'seed ', seed_random();
my $kafka = Test::Kafka->start_real;
my $stores_path = write_file(create_temp_directory() . '/stores.csv', "store_id,name,region\nA,only-A,North\nB,only-B,North\nC,only-C,South\nD,only-D,South\n");
my $cluster = Test::Cluster->new($kafka, 'web-slices', 'dimension stores' => {path => $stores_path},
    'table products' => {group_by => 'sku', 'measure.revenue' => 'sum(amount)', 'measure.mean' => 'avg(amount)'});

# The events have no keys, so each store but D is in both slices.  The last one moves only one slice's present.
my @events = (
    (map { make_sale(store => (qw(A B C))[rand 3], time => sprintf('%02d:10', 8 + int rand 3), sku => int rand 5, category => 'c' . int rand 3, amount => 1 + int rand 99) } 1 .. 200),
    make_sale(store => 'D', time => '11:20', sku => 1));
$cluster->produce_events(@events);
my ($single, @slices) = map { $cluster->start_web_node($_) } undef, '1/2', '2/2';
$single->node->wait_for_events(counted => scalar @events);
$single->node->wait_for('both slices to read their events', sub { @events == sum0 map { $_->node->get_status->{events}{counted} } @slices });
for my $slice (@slices) {
    $slice->node->wait_for('the other slice', sub { !@{ $slice->get_json('/api/chain')->{missing_slices} } });
    $slice->node->wait_for('the present of the chain', sub { $slice->get_json('/api/chain')->{as_of} ge '2024-03-05T11:20' });
}

for my $path (qw(chain region?region=North stores?sort=-sales_today store?id=A store?id=D table?table=products&group=sku&sort=-mean&limit=3 table?table=products&period=now)) {
    my ($expected, @actual) = map { Test::Cluster::remove_commit_members($_->get_json("/api/$path")) } $single, @slices;
    is_deeply(\@actual, [$expected, $expected], "/api/$path");
}
my %auth_header = (Authorization => 'Bearer open-sesame');
my @totals = map { sum0 map { $_->{total_sales} } @{ Test::Util::from_csv($_->get('/api/export?id=A', %auth_header)->{content}) } } $single, $slices[0];
is($totals[1], $totals[0], "a download has every slice's rows");

my %as_store = (Authorization => 'Bearer ' . $slices[0]->node->get_output(qw(token --store A)) =~ s/\n//r);
is(join(' ', $slices[1]->get('/api/stores', %as_store)->{content} =~ /only-\w/g), 'only-A', "the other slice keeps the caller's scope");
like($slices[0]->get('/metrics', %auth_header)->{content}, qr/^tillring_cluster_replicas\{slice="1\/2"\} 1$/m, 'the metrics show the cluster');

my $stream = $slices[0]->open_stream('/api/chain/stream', %auth_header);
my $sales_before = $stream->wait_for('update')->{sales_today};
$cluster->produce_events(map { make_sale(time => '11:20', amount => 5, sku => $_) } 1 .. 8);
ok($stream->wait_for(update => sub ($chain) { $chain->{sales_today} == $sales_before + 40 }), 'a stream follows both slices');
my $browser = Test::Browser->start;
$browser->visit($slices[0]->url('/pipeline#token=open-sesame'));
ok($browser->wait_for('[aria-label=Cluster] li', qr/(?=.*Slice 1\/2[^|]*this node)(?=.*Slice 2\/2[^|]*leader)/s), 'the Pipeline view lists the nodes');
$browser->visit($slices[0]->url('/'));
$slices[1]->node->stop;
ok($browser->wait_for('#warning', qr/no answer from slice 2\/2/), 'the page says when a slice is missing');
is_deeply($stream->wait_for(update => sub ($chain) { @{ $chain->{missing_slices} } })->{missing_slices}, ['2/2'], 'and so does the API');
is($slices[0]->get('/api/export?id=A', %auth_header)->{status}, 503, 'an incomplete download is refused');

my $mixed_cluster = Test::Cluster->new($kafka, 'currencies', 'table everywhere' => {per => 'chain', 'measure.revenue' => 'sum(amount)'});
$mixed_cluster->produce_events(make_sale(store => 'A', currency => 'EUR', amount => 1), make_sale(store => 'B', currency => 'JPY', amount => 1000));
my @mixed_slices = map { $mixed_cluster->start_web_node($_) } '1/2', '2/2';
$_->node->wait_for_events(counted => 1) for @mixed_slices;
my $get_table_if_complete = sub {
    my $table = $mixed_slices[0]->get_json('/api/table?table=everywhere');
    return !@{ $table->{missing_slices} } && $table;
};
is_deeply([map { "$_->{currency} $_->{rows}[0]{revenue}" } @{ $mixed_slices[0]->node->wait_for('the other slice', $get_table_if_complete)->{by_currency} }],
    ['EUR 1.0000', 'JPY 1000.0000'], "a table per chain does not add the slices' different currencies");
is_deeply([map { "@{ $_->node->export_table('everywhere')->[0] }{qw(slice currency revenue)}" } @mixed_slices],
    ['1 EUR 1.0000', '2 JPY 1000.0000'], "and each slice's rows name their currency");

done_testing;
