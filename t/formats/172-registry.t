# Outages of the schema registry, unknown ids, the stored schemas, and credentials.
use v5.36;
use MIME::Base64 qw(encode_base64);
use Test::More;
use Test::Kafka;
use Test::Node;
use Test::Process;
use Test::Registry;
use Test::Util qw(create_temp_directory reserve_port to_json wait_until write_file);
use Test::Wire qw(encode_avro_bytes encode_prefix encode_zigzag make_avro_record);

my $kafka = Test::Kafka->start_mock;
my $schema = make_avro_record('Sale', store_id => 'string', event_time => 'long', amount => 'int');

sub encode_sale ($id, $amount, $hour = 0) {
    return encode_prefix($id) . encode_avro_bytes('A') . encode_zigzag(1_709_632_800 + $hour * 3600) . encode_zigzag($amount);
}

subtest 'an outage' => sub {
    my $registry = Test::Registry->start->add_schema(1, $schema);
    $kafka->create_topic('sales', 2)->produce('sales', [encode_sale(1, 5)]);
    my $node = Test::Node->new(pipeline => {late => 'drop'},
        'source tills' => $kafka->make_source_section('sales', schema_registry => $registry->get_url));
    $node->start->wait_for_events(counted => 1);

    $registry->stop;
    $kafka->produce('sales', [encode_sale(2, 7), encode_sale(404, 20, 24), encode_sale(1, 1)]);
    $node->wait_for('the problem in status', sub { to_json($node->get_status) =~ m{sales/0 is paused at offset 1: could not fetch schema 2} });
    $kafka->produce('sales', [encode_sale(1, 100, 24)], partition => 1);
    is($node->wait_for_events(counted => 2)->{events}{rejected}, 0, 'rejects nothing');
    is($node->get_total, 105, 'and pauses only the partition that needs a new schema');

    $registry->resume;
    $node->wait_for('the starting registry to deny an id', sub { $registry->has_denied_request });
    $registry->add_schema(2, $schema);
    is($node->wait_for_events(counted => 4)->{events}{rejected}, 1, 'afterwards, only the unknown id is rejected');
    is($node->get_total, 113, 'and no window has closed, though the other partition is a day ahead');
    like($node->export_table('rejects')->[0]{detail}, qr/schema 404: the schema registry does not know it/, 'the reject names the id');
    $node->wait_for('the end of the problem', sub { to_json($node->get_status) !~ /is paused/ });

    $registry->add_schema(404, $schema);
    $node->get_output('rejects', 'retry');
    is($node->get_total, 133, 'it can be retried once the schema is registered');

    $registry->stop;
    $node->crash;
    $kafka->produce('sales', [encode_sale(2, 1000, 24)]);
    $node->get_output('run', '--until-end');
    is($node->get_total, 1133, 'stored schemas need no registry after a restart');

    $kafka->produce('sales', [encode_sale(3, 1)]);
    my $run = $node->run('run', '--until-end');
    is($run->{exit}, 1, 'a run to the end fails if it needs the registry');
    like($run->{stderr}, qr/could not fetch schema 3/, 'with the cause');
};

$kafka->create_topic('single')->produce('single', [encode_sale(1, 5)]);

# Returns the total, or the error.
sub count_single_sale ($url, %keys) {
    my $node = Test::Node->new('source tills' => $kafka->make_source_section('single', schema_registry => $url, %keys));
    $node->put_file('token', "t0ken\n");
    my $run = $node->run('run', '--until-end');
    return $run->{exit} ? $run->{stderr} : $node->get_total;
}

subtest 'credentials' => sub {
    my $registry = Test::Registry->start(authorization => 'Basic ' . encode_base64('ann:pa:ss', ''))->add_schema(1, $schema);
    is(count_single_sale($registry->get_url, schema_registry_auth => 'ann:pa:ss'), 5, 'a password');
    like(count_single_sale($registry->get_url, schema_registry_auth => 'ann:wrong'), qr/status 401; check schema_registry_auth/, 'a wrong one');
    $registry = Test::Registry->start(authorization => 'Bearer t0ken')->add_schema(1, $schema);
    is(count_single_sale($registry->get_url . '/', schema_registry_token_file => 'token'), 5, 'a token file');
    is(count_single_sale($registry->get_url, schema_registry_token_command => 'echo t0ken'), 5, 'a token command');
    like(count_single_sale($registry->get_url . '/wrong', schema_registry_token_file => 'token'), qr/is paused.*check the URL/, 'a wrong path is no unknown id');
};

subtest 'a private certificate authority' => sub {
    my $directory = create_temp_directory();
    Test::Process->spawn([qw(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=registry),
        qw(-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem)], dir => $directory)->get_output;
    write_file("$directory/schemas/ids/1", to_json({schema => to_json($schema)}));
    my $address = '127.0.0.1:' . reserve_port();
    my $server = Test::Process->spawn([qw(openssl s_server -WWW -key key.pem -cert cert.pem -accept), $address], dir => $directory);
    wait_until('the TLS server', sub { $server->stdout =~ /ACCEPT/ });
    like(count_single_sale("https://$address"), qr/certificate/i, 'is not trusted by default');
    is(count_single_sale("https://$address", schema_registry_ca => "$directory/cert.pem"), 5, 'and is with schema_registry_ca');
};

done_testing;
