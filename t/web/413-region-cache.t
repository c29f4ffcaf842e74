# A slow table query is cached, but the cached document must not outlive a change of the region's stores.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Node;
use Test::Web;

my $sku_count = 100_000;    # enough for the query to take over 20 ms
my $node = Test::Node->new('dimension stores' => {path => 'stores.csv'},
    'table products' => {group_by => 'sku', 'measure.revenue' => 'sum(amount)'});
$node->put_file('stores.csv', "store_id,region\nA,North\nB,North\n");
my $web = Test::Web->start($node);
my $sale = make_sale(store => 'B', sku => 'SKU');
$node->append_events('in/a.jsonl', make_sale(store => 'A', sku => 'tea'), map { $sale =~ s/SKU/$_/r } 1 .. $sku_count);
$node->wait_for_events(counted => $sku_count + 1);

sub count_products () { return $web->get_json('/api/table?table=products&region=North&group=sku&limit=1')->{found} }

is(count_products(), $sku_count + 1, "the region has both stores' products");
$node->put_file('stores.csv', "store_id,region\nA,North\nB,South\n");
$node->wait_for('store B to leave the region', sub { count_products() && $web->get_json('/api/stores?region=North')->{found} == 1 });
is(count_products(), 1, 'and loses those of a store as soon as it has left');

done_testing;
