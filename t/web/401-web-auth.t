# What the web server refuses, and how it is supervised.
use v5.36;
use IO::Select ();
use IO::Socket::INET ();
use Test::More;
use Test::Node;
use Test::Util qw(reserve_port wait_until);
use Test::Web;

my %source = ('source tills' => {kind => 'file', path => '.'});
for my $case (
    [{listen => '0.0.0.0:8480'}, qr/other machines can reach, so "token" must be set/],
    [{listen => '[::]:8480'}, qr/"token" must be set/],
    [{listen => '8480'}, qr/must be an IP address and a port/],
    [{listen => '127.0.0.1:70000'}, qr/must be an IP address and a port/],
    [{listen => '127.0.0.1:8480', token => 'sésame'}, qr/token.*printable ASCII/],
) {
    my $run = Test::Node->new(%source, web => $case->[0])->run('run', '--until-end');
    is($run->{exit}, 2, "$case->[0]{listen} is a bad setting");
    like($run->{stderr}, $case->[1], 'and the reason is given');
}

my $token = 'open sesame+1';
my $node = Test::Node->new;
my $web = Test::Web->start($node, token => $token);
my %auth_header = (Authorization => "Bearer $token");
my $slow_socket = $web->send_bytes("GET / HTTP/1.1\r\nHost: localhost\r\nX-Slow: ");

my @paths = qw(/ /store /pipeline /assets/main.js /metrics /api/chain /api/stores /api/pipeline);
is_deeply([grep { $web->get($_)->{status} != 401 } @paths, qw(/api/chain/stream /api/export /nothing)], [],
    'nothing is served without the token');
is_deeply([grep { $web->get($_, %auth_header)->{status} != 200 } @paths], [], 'every path is served with the token');
is($web->get('/api/chain', Authorization => "Bearer $_")->{status}, 401, "\"$_\" is not the token") for 'open', "${token}1";
is($web->get('/healthz')->{content}, "ok\n", '/healthz needs no token, and reveals only the health');

my $page = $web->get('/', %auth_header);
my ($cookie) = $page->{headers}{'set-cookie'} =~ /^([^;]+);.*HttpOnly/;
unlike($cookie, qr/sesame/, 'the page leaves a cookie that is not the token');
is($web->get('/api/chain', Cookie => $cookie)->{status}, 200, 'the cookie authenticates');
is($web->get('/api/chain', Cookie => $cookie =~ s/.$/x/r)->{status}, 401, 'a modified cookie is refused');
like($page->{headers}{'content-security-policy'}, qr/^default-src 'none'; script-src 'self';/, 'the page runs only its own scripts');
is($web->get('/', %auth_header, 'If-None-Match' => $page->{headers}{etag})->{status}, 304, 'and can be cached');

sub get_http_status ($line, @headers) {
    my $request = join "\r\n", "$line HTTP/1.1", "Authorization: Bearer $token", 'Connection: close', @headers, '', '';
    return ($web->exchange_bytes($request) =~ m{^HTTP/1.1 (\d+)})[0] // 'cut off';
}
is(get_http_status('GET /api/chain', "Host: $_"), 200, "the host $_ is loopback") for qw(localhost:1 127.0.0.1 [::1]:8480);
is(get_http_status('GET /api/chain', "Host: $_"), 403, "the host $_ is foreign") for qw(shop.example 127.0.0.1.example:80 localhost.example);
is(get_http_status('POST /api/chain', 'Host: localhost'), 405, 'nothing can be posted');
is(get_http_status('GET /', 'Host: localhost', 'Content-Length: 1000000000'), 413, 'a body is refused before it is sent');
like(get_http_status('GET /', 'Host: localhost', 'X-Large: ' . 'x' x 100_000), qr/^(431|cut off)$/, 'an oversized header is refused');
like(get_http_status('GET /' . 'x' x 100_000, 'Host: localhost'), qr/^(414|cut off)$/, 'an oversized path is refused');

{
    local $SIG{PIPE} = 'IGNORE';
    wait_until('the end of a slow request', sub { $slow_socket->syswrite('x'); IO::Select->new($slow_socket)->can_read(0.2) });
    my $reply = '';
    $slow_socket->sysread($reply, 1);
    is($reply, '', 'a slow request is closed');
}
my @idle = map { $web->send_bytes('GET') } 1 .. 300;
is($web->get('/healthz')->{status}, 200, 'idle connections beyond the limit do not block other clients');

my $before = $node->get_status->{web};
is($before->{listen}, $web->address, 'status gives the address');
kill 'KILL', $before->{pid};
$node->wait_for('a new web server', sub { $web->get('/healthz')->{status} == 200 });
isnt($node->get_status->{web}{pid}, $before->{pid}, 'a web server that dies is replaced');
unlike($node->read_log . $node->get_output('status', '--json'), qr/sesame/, 'the token is never printed');

$node->configure(web => {token => 'another'})->run_json('reload');
ok($node->wait_for('the new token', sub { $web->get('/', Authorization => 'Bearer another')->{success} }), 'a reload changes the token');
is($web->get('/api/chain', Cookie => $cookie)->{status}, 401, 'the old cookie is refused');

my $port_holder = IO::Socket::INET->new(LocalAddr => '127.0.0.1', LocalPort => reserve_port(), Listen => 1, ReuseAddr => 1);
my $other = Test::Node->new('source tills' => {kind => 'file', path => 'in'}, web => {listen => '127.0.0.1:' . $port_holder->sockport});
mkdir $other->path('in');
ok($other->start->wait_for_log(qr/could not listen on 127.0.0.1:\d+: Address already in use/), 'a port in use is named');
close $port_holder;
ok($other->wait_for('the port', sub { $other->get_status->{web}{listen} }), 'the port is bound once it is free');

done_testing;
