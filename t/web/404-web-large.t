# The web server on a chain of 20,000 stores.
use v5.36;
use Test::More;
use Test::Events qw(make_receipt make_sale);
use Test::Node;
use Test::Util qw(wait_until);
use Test::Web;

my @stores = map { "S$_" } 1 .. 20_000;
sub copy_for_all_stores ($event) { return map { $event =~ s/STORE/$_/r } @stores }
sub select_figures ($chain) { return [@$chain{qw(stores sales_today sales_now)}, 0 + $chain->{categories_omitted}, 0 + @{ $chain->{categories} }] }

my $node = Test::Node->new;
my $web = Test::Web->start($node);
$node->append_events('in/a.jsonl', copy_for_all_stores(make_sale(store => 'STORE', time => '09:00', category => 'c1', amount => 2)));
$node->wait_for_events(counted => 20_000);
my $stream = $web->open_stream('/api/chain/stream');
my $expected = [20_000, '40000.0000', '40000.0000', 0, 1];
is_deeply(select_figures($web->get_json('/api/chain')), $expected, 'a request is answered once every store has been read');
is_deeply(select_figures($stream->wait_for('update')), $expected, 'a stream starts once every store has been read');

my $large_path = '/api/stores?limit=2000';
my @stalled_sockets;
wait_until('large answers to be refused', sub {
    push @stalled_sockets, map { $web->send_bytes("GET $large_path HTTP/1.1\r\nHost: localhost\r\n\r\n" x 20) } 1 .. 12;
    return $web->get($large_path)->{status} == 503;
});
is($web->get($_)->{status}, 200, "clients that never read do not keep out $_") for qw(/metrics /api/chain /api/store?id=S1);
ok($web->open_stream('/api/store/stream?id=S1')->wait_for('update'), 'clients that never read do not block a stream');
@stalled_sockets = ();

my @lines = map { {category => "c$_", amount => 1} } 1 .. 51;
$node->append_events('in/a.jsonl', copy_for_all_stores(make_receipt(store => 'STORE', time => '10:00', lines => \@lines)));
$node->wait_for_events(counted => 40_000);
is_deeply(select_figures($web->get_json('/api/chain')), [20_000, '1060000.0000', '1020000.0000', 1, 0],
    'with too many categories, only they are left out');
is($web->get_json('/api/store?id=S7')->{category_count}, 51, 'and a store still has its own');
$node->append_events('in/a.jsonl', map { make_sale(store => 'S7', time => $_, amount => 5) } qw(09:30 10:00));
is($stream->wait_for(update => sub ($chain) { $chain->{sales_today} == 1_060_010 })->{sales_now},
    '1020005.0000', 'the other figures go on, late sales included');

done_testing;
