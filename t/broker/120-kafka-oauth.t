# OAUTHBEARER against Apache Kafka, which validates unsigned JWTs and ends each session when its token expires.
use v5.36;
use MIME::Base64 qw(encode_base64url);
use Test::Events qw(make_sale);
use Test::Kafka;
use Test::More;
use Test::Node;
use Test::Process;
use Test::Sink qw(wait_for_delivery);
use Test::Util qw(create_temp_directory get_program_path read_file to_json write_file);

my $kafka = Test::Kafka->start_real('--secure', 'connections.max.reauth.ms=3000');
my $directory = create_temp_directory();
my $header = encode_base64url('{"alg":"none"}');

sub make_token (%claims) { return "$header." . encode_base64url(to_json({sub => 'tillring', %claims})) . '.' }

sub get_login (%keys) {
    return (brokers => $kafka->brokers('SASL_SSL'), 'kafka.ssl.ca.location' => $kafka->ca_file, %keys);
}

sub make_reader ($topic, %keys) {
    $kafka->create_topic($topic)->produce($topic, [make_sale()]);
    return Test::Node->new(pipeline => {workers => 1}, 'source in' => $kafka->make_source_section($topic, get_login(%keys)));
}

sub assert_no_token ($text) { return unlike($text, qr/\Q$header\E|SECRET/, 'no token is shown') }

my $valid_file = write_file("$directory/valid", make_token(exp => time + 3600), "\r\n");

# Each of these waits for a timeout, so they run beside the other subtests.
my @failures = map { [$_->[0], $_->[1], $_->[2]->spawn('run', '--until-end'), $_->[2]] } (
    ['a missing file', qr/token_file: .*No such file/, make_reader('missing', token_file => 'absent')],
    ['a failing command', qr/token_command: it exited with status 3/,
        make_reader('failing', token_command => 'echo SECRET; echo SECRET >&2; exit 3')],
    ['an expired token', qr/token expired at 1970/,
        make_reader('expired', token_file => write_file("$directory/expired", make_token(exp => 60)))],
    ['a token that the broker refuses', qr/SASL.*invalid_token/,
        make_reader('refused', token_file => write_file("$directory/refused", make_token(sub => '', exp => time + 3600)))],
);

subtest 'every section refreshes its token' => sub {
    my $script = write_file("$directory/make-token", <<~"END");
        use MIME::Base64 qw(encode_base64url);
        print '$header.', encode_base64url('{"sub":"tillring","exp":' . (time + 3) . '}'), ".\\n";
        END
    my %token = (token_command => "$^X $script", 'kafka.debug' => 'security',
        'kafka.sasl.oauthbearer.extensions' => 'logicalCluster=lkc-1, identityPoolId=pool-2');
    $kafka->create_topic('stores')->produce('stores', [{key => 'A', value => '{"store_id":"A","region":"North"}'}]);
    my $node = make_reader('sales', %token)->configure(
        'dimension stores' => {topics => 'stores', get_login(%token)},
        'sink out'         => {kind => 'kafka', prefix => 'out.', tables => 'sales', every => '100ms', get_login(%token)},
    )->start;
    $node->wait_for_events(counted => 1);

    my ($event_count, $end_time) = (1, time + 7);    # two token lifetimes
    while (time < $end_time) {
        $kafka->produce('sales', [make_sale()]);
        $node->wait_for_events(counted => ++$event_count);
    }
    $kafka->produce('stores', [{key => 'A', value => '{"store_id":"A","region":"South"}'}]);
    $node->wait_for('the new region in the sink', sub { $kafka->consume('out.sales')->[-1]{value} =~ /South/ });
    wait_for_delivery($node);
    is($node->get_total, $event_count, 'each event is counted once');
    like($kafka->consume('out.sales')->[-1]{value}, qr/"total_sales":$event_count\.0/, 'and delivered');
    unlike($node->read_log, qr/invalid_token/, 'no login used an expired token');
    assert_no_token($node->read_log . $node->get_output('status', '--json'));
};

subtest 'a token file that appears late, and is replaced' => sub {
    my $node = make_reader('late', token_file => 'token')->start;
    my $expiry = time + 3;
    $node->put_file(token => make_token(exp => $expiry));
    $node->wait_for('the first token to expire', sub { time > $expiry });
    $node->put_file(token => read_file($valid_file));
    $kafka->produce('late', [make_sale()]);
    is($node->wait_for_events(counted => 2)->{events}{counted}, 2, 'needs no restart');
};

subtest 'generate' => sub {
    $kafka->create_topic('generated');
    Test::Process->spawn([get_program_path(), qw(generate --count 50 --topic generated --brokers), $kafka->brokers('SASL_PLAINTEXT'),
        '--token-file', $valid_file, qw(--kafka security.protocol=SASL_PLAINTEXT)])->get_output;
    is_deeply($kafka->get_end_offsets('generated'), [50], 'logs in');
};

for my $failure (@failures) {
    my ($name, $expected, $process) = @$failure;
    my $run = $process->finish;
    like("exit $run->{exit}: $run->{stderr}", qr/\Aexit 1: .*$expected/s, "$name is named");
    assert_no_token($run->{stdout} . $run->{stderr});
}

done_testing;
