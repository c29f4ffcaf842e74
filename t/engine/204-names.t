# A name may contain NUL, and then differs from its prefix up to the NUL.
use v5.36;
use Test::Events qw(expand_time make_sale);
use Test::More;
use Test::Node;
use Test::Util qw(from_json to_json);
use Test::Web;

my $node = Test::Node->new(
    'source json'          => {kind => 'file', path => 'a.jsonl'},
    'source csv'           => {kind => 'file', path => 'b.csv'},
    'dimension stores'     => {path => 'stores.jsonl'},
    'dimension categories' => {path => 'categories.csv'},
    'dimension products'   => {path => 'products.csv'},
);
$node->append_events('stores.jsonl', map { to_json({store_id => $_->[0], name => $_->[1]}) } ['A', "Ash\0x"], ["A\0z", "Ash\0y"]);
$node->append_events('categories.csv', 'category,department', 'tea,Dry', "tea\0pot,\0");
$node->append_events('products.csv',   'sku,category',        '7,tea',   "7\0,tea\0pot");
$node->append_events('a.jsonl', make_sale(category => undef, sku => '7'), make_sale(store => "A\0z", category => undef, sku => "7\0", amount => 2));
$node->append_events('b.csv', 'event_time,store_id,category,amount,note', expand_time('10:00') . ",A\0z,tea\0pot,4,", expand_time('10:00') . ",A,tea,8,\0");

like($node->get_output('check'), qr/in store A z at .*\n +category tea pot,/, 'check shows the whole name, and finds its product');
$node->get_output('run', '--until-end');
my @rows = map { from_json($_) } split /\n/, $node->get_output(qw(export sales --format jsonl));
is_deeply(
    [map { [@$_{qw(store_id category store_name department)}, 0 + $_->{total_sales}] } @rows],
    [['A', 'tea', "Ash\0x", 'Dry', 9], ["A\0z", "tea\0pot", "Ash\0y", "\0", 6]],
    'every sale is counted and joined under its whole name'
);
like($node->get_output(qw(export sales)), qr/,A\0z,tea\0pot,6\.0000,/, 'in CSV too');

my $web = Test::Web->start($node);
my $hot_store = $node->wait_for('a hot store', sub {
    $node->append_events('a.jsonl', make_sale(store => "A\0z"));
    return (map { @{ $_->{hottest} } } @{ $node->run_json('shards')->{shards} })[0];
});
is($hot_store->{store}, "A\0z", 'the admin socket returns the whole name');
is_deeply([map { $_->{store_id} } @{ $web->get_json('/api/stores?search=z')->{stores} }], ["A\0z"], 'the API searches past the NUL');
like(to_json($web->get_json('/api/store?id=A%00z')), qr/Ash\\u0000y/, 'and finds the store');

$node->stop;
$node->put_file('stores.jsonl', to_json({store_id => 'B', timezone => "UTC\0"}), "\n");
like($node->run('check')->{stderr}, qr/is not a time zone/, 'a time zone name is not truncated at a NUL');

done_testing;
