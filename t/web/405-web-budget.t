# The web server's cache of the chain's daily totals stays within its share of "memory".
use v5.36;
use Test::More;
use Test::Events qw(make_receipt make_sale);
use Test::Node;
use Test::Web;

my $node = Test::Node->new(pipeline => {workers => 1, memory => '64M'});
my $web = Test::Web->start($node);
my $event_count = 0;

sub send_to_stores ($event, @numbers) {
    $node->append_events('in/a.jsonl', map { $event =~ s/STORE/S$_/r } @numbers);
    return $node->wait_for_events(counted => $event_count += @numbers);
}

sub get_figures () {
    my $chain = $web->get_json('/api/chain');
    return [$chain->{sales_today}, 0 + $chain->{categories_omitted}, map { $_->{sales_today} } @{ $chain->{categories} }];
}

send_to_stores(make_receipt(store => 'STORE', lines => [map { {category => "c$_", amount => 1} } 1 .. 60]), 1 .. 5000);
is_deeply(get_figures(), ['300000.0000', 1], 'categories that do not fit are left out');

send_to_stores(make_sale(store => 'STORE', time => '2024-03-06T09:00:00Z', amount => 2), 1 .. 5000);
is_deeply(get_figures(), ['10000.0000', 0, '10000.0000'], 'and are back the next day');

send_to_stores(make_sale(store => 'STORE'), 5001 .. 11_000);
my $refusal = $web->get('/api/chain');
is($refusal->{status}, 503, 'stores that do not fit are refused');
like($refusal->{content}, qr/all that memory has room for/, 'with the cause');
is($web->get('/api/store?id=S7')->{status}, 200, 'while one store can still be seen');
done_testing;
