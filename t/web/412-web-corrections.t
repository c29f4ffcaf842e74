# The API and its streams follow corrections, which change totals without any new event.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Node;
use Test::Web;

my $node = Test::Node->new('dimension products' => {path => 'products.csv'});
$node->put_file('products.csv', "sku,category\n1,tea\n");
my $web = Test::Web->start($node);
sub make_product_sale ($time, $sku, $amount) { return make_sale(time => $time, sku => $sku, amount => $amount, category => undef) }
$node->append_events('in/a.jsonl', make_product_sale('08:05', 1, 4), make_product_sale('09:05', 2, 5), make_product_sale('10:05', 1, 11));
$node->wait_for_events(counted => 3);
my @streams = map { $web->open_stream($_) } '/api/chain/stream', '/api/store/stream?id=A';

# $expected is the sales, their provisional share and the categories.
sub assert_streams ($expected, $name) {
    my $is_expected = sub ($day) { join(' ', @$day{qw(sales_today provisional_share)}, map { $_->{name} // $_->{category} } @{ $day->{categories} }) eq $expected };
    return ok($streams[0]->wait_for(update => $is_expected) && $streams[1]->wait_for(update => $is_expected), $name);
}
assert_streams('20.0000 0.2500 tea (unknown)', 'a sale of an unknown product is provisional');
$node->put_file('products.csv', "sku,category\n1,tea\n2,dairy\n");
assert_streams('20.0000 0.0000 tea dairy', 'and moves when the product arrives');

$node->append_events('corrected.jsonl', make_product_sale('08:05', 1, 6));
$node->get_output(qw(recount --from 2024-03-05T08:00:00Z --to 2024-03-05T10:00:00Z corrected.jsonl));
assert_streams('17.0000 0.0000 tea', 'a recount replaces one window and empties another');
unlike($web->get('/api/export?id=A')->{content}, qr/dairy|unknown/, 'a download has no emptied row');

done_testing;
