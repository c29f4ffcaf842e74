# Store and region tokens: every route and stream, with each kind of credential.
use v5.36;
use MIME::Base64 qw(encode_base64url);
use Test::More;
use Test::Events qw(make_sale);
use Test::Node;
use Test::Util qw(get_source_directory read_file);
use Test::Web;

my $secret = 'open-sesame';
my $node = Test::Node->new('dimension stores' => {path => 'stores.csv'},
    'table products' => {group_by => 'sku', 'measure.revenue' => 'sum(amount)'});
sub write_stores ($region_of_b) {
    return $node->put_file('stores.csv', "store_id,name,region\nA,only-A,North\nB,only-B,$region_of_b\n東京,only-C,Süd\n");
}
write_stores('North');
$node->put_file('token', "$secret\n");
my $web = Test::Web->start($node, token_file => 'token');
my %marker_of = (A => 'only-A', B => 'only-B', '東京' => 'only-C');
$node->append_events('in/a.jsonl', 'only-reject', map { make_sale(store => $_, category => $marker_of{$_}, sku => $marker_of{$_}) } sort keys %marker_of);
$node->wait_for_events(read => 4);

sub derive_token (@options) { return $node->get_output('token', @options) =~ s/\n\z//r }
sub make_bearer ($token) { return (Authorization => "Bearer $token") }
sub make_cookie ($token) { return (Cookie => $web->get('/', make_bearer($token))->{headers}{'set-cookie'} =~ s/;.*//r) }

# Returns the status and the body; for a stream, its first pulse and document.
sub fetch_route ($path, %headers) {
    return @{ $web->get($path, %headers) }{qw(status content)} if $path !~ m{/stream};
    my $socket = $web->open_stream($path, %headers)->{socket};
    my $reply = '';
    1 while $reply !~ m{^event: (update|refusal)\n.*\n\n|\AHTTP/1.1 [^2].*\}}ms && sysread $socket, $reply, 1 << 16, length $reply;
    return ($reply =~ m{\AHTTP/1.1 (\d+)}, $reply);
}

# The routes come from the source, so a new resource is walked without a change here.
my @resources = map { read_file($_) =~ m{struct api_resource \w+ = \{\s*"([^"]+)"}g } glob get_source_directory() . '/coordinator/web/api/*.c';
cmp_ok(scalar @resources, '>=', 9, 'the resources are found');
my @selections = ('', 'id=A', 'id=B', 'id=%E6%9D%B1%E4%BA%AC', 'region=North', 'region=S%C3%BCd', 'id=A&region=S%C3%BCd', 'search=only');
my @paths = grep { (fetch_route($_, make_bearer($secret)))[1] !~ /there is nothing at this path/ } map { ($_, "$_/stream", "$_/slice") } @resources;
sub list_requests ($path) {
    my $table = $path =~ m{^/api/table\b} ? '&table=products&group=sku' : '';
    return map { "$path?$_$table" } @selections;
}

my %tokens = (store => derive_token('--store', 'A'), region => derive_token('--region', 'North'),
    'non-Latin store' => derive_token('--store', '東京'), 'empty region' => derive_token('--region', 'A'));
my %expected_markers = (store => 'only-A', region => 'only-A only-B', 'non-Latin store' => 'only-C', 'empty region' => '', full => 'only-A only-B only-C only-reject');
for my $kind (sort keys %expected_markers) {
    for my $make_credential (\&make_bearer, \&make_cookie) {
        my %headers = $make_credential->($tokens{$kind} // $secret);
        my (%markers, %served);
        for my $path (@paths) {
            for my $request ($kind eq 'full' ? (list_requests($path))[0] : list_requests($path)) {
                my ($status, $body) = fetch_route($request, %headers);
                $markers{$_} = 1 for $body =~ /only-(?:reject|\w)/g;
                $served{$path} = 1 if $status != 403;
            }
        }
        my ($header) = keys %headers;
        is(join(' ', sort keys %markers), $expected_markers{$kind}, "the $kind token, in $header, sees exactly its scope");
        is_deeply([grep { m{^/(api/chain|api/pipeline|api/present|metrics)} } keys %served], [], 'and nothing of the chain') if $kind ne 'full';
    }
}

my %as_store = make_bearer($tokens{store});
is($web->get('/pipeline', %as_store)->{status}, 403, 'the pipeline page is refused');
is($web->get("/api/store?id=$_", %as_store)->{status}, 403, "store $_ is refused, whether or not it exists") for qw(B Z);
is($web->get('/api/session', %as_store)->{content}, '{"scope":"store","name":"A"}', 'the session names the scope');
like($web->get('/api/region', make_bearer($tokens{region}))->{content}, qr/"region":"North".*"stores":2,/, 'a region is the default selection of its token');

my $short_token = derive_token('--store', 'A', '--expires', '4s');
my %short_cookie = make_cookie($short_token);
my $stream = $web->open_stream('/api/store/stream?id=A', make_bearer($short_token));
ok($stream->wait_for('update'), 'a token works until it expires');
like($stream->read_to_end, qr/event: refusal\ndata: \{"error":"the token has expired","status":401\}\n\n\z/, 'and then its stream ends');

my ($name_of_a, $name_of_b) = map { encode_base64url($_) } qw(A B);
my @invalid_tokens = ($short_token, $short_token =~ s/\.\d+\./.0./r, $tokens{store} =~ s/\.$name_of_a\./.$name_of_b./r,
    $tokens{store} =~ s/^store/region/r, $tokens{store} =~ s/^store\.\w+/chain./r, $tokens{store} =~ s/.$//r, "$tokens{store}0", uc $tokens{store}, '...');
my ($cookie_name) = $short_cookie{Cookie} =~ /^([^=]+)/;
for my $index (keys @invalid_tokens) {
    my $token = $invalid_tokens[$index];
    my @served = grep { (fetch_route("$_?id=A", make_bearer($token)))[0] != 401 || (fetch_route("$_?id=A", Cookie => "$cookie_name=$token"))[0] != 401 } @paths, '/', '/assets/main.js';
    is_deeply(\@served, [], "expired or altered token $index opens nothing");
}
is($web->get('/api/store?id=A', %short_cookie)->{status}, 401, 'a cookie expires with its token');

$node->configure(pipeline => {backup_to => 'token/below-a-file', backup_every => '1s'})->run_json('reload');
$node->wait_for('the web server', sub { $web->get('/api/session', %as_store)->{success} });
my $full_stream = $web->open_stream('/api/store/stream?id=A', make_bearer($secret));
ok($full_stream->wait_for(pulse => sub ($pulse) { $pulse->{problem} }), 'the full token is told a problem');
my $store_stream = $web->open_stream('/api/store/stream?id=A', %as_store);
is($store_stream->wait_for(pulse => sub ($pulse) { $pulse->{state} })->{problem}, undef, 'and a store token is not');

my $region_stream = $web->open_stream('/api/store/stream?id=B', make_bearer($tokens{region}));
$region_stream->wait_for('update');
write_stores('West');
is($region_stream->wait_for('refusal')->{status}, 403, 'an open stream is refused once its store leaves the region');

$node->put_file('token', '');
like($node->run('reload')->{stderr}, qr/token_file.*is empty/, 'an empty token_file is refused');
is($web->get('/api/chain')->{status}, 401, 'and the old token stays in force');
$node->put_file('token', "another\r\n");
$node->run_json('reload');
ok($node->wait_for('the new token', sub { $web->get('/api/chain', make_bearer('another'))->{success} }), 'reload reads token_file again');
is($web->get('/api/store?id=A', %as_store)->{status}, 401, 'which revokes every derived token');

for my $case ([[], qr/either --store ID or --region NAME/], [[qw(--store A --region B)], qr/either/], [['--store', ''], qr/1 to 255 bytes/],
    [[qw(--store A --expires soon)], qr/must be a duration/], [[qw(--store A --expires 0s)], qr/above 0/]) {
    my $run = $node->run('token', @{ $case->[0] });
    like("$run->{exit} $run->{stderr}", qr/^2 .*$case->[1]/, "token @{ $case->[0] } is a usage error");
}
like(Test::Node->new->run(qw(token --store A))->{stderr}, qr/no token to derive from/, 'so is a missing [web] token');

my $variable_node = Test::Node->new;
{
    local $ENV{TILLRING_TOKEN} = 'first';
    Test::Web->start($variable_node, token => '${TILLRING_TOKEN}');    ## no critic (RequireInterpolationOfMetachars)
    is($variable_node->run('reload')->{stderr}, '', 'reload says nothing of an unchanged variable');
    like($variable_node->run('reload', {env => {TILLRING_TOKEN => 'second'}})->{stderr},
        qr/TILLRING_TOKEN\} has changed.*token in \[web\].*restart/, 'but that a changed one needs a restart');
}
like($variable_node->run('reload')->{stderr}, qr/a new value needs a restart/, 'as one may that it cannot compare');

done_testing;
