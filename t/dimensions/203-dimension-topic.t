# Dimensions from a compacted topic, on librdkafka's mock cluster.
use v5.36;
use Test::More;
use IO::Socket::INET ();
use Test::Events qw(make_sale);
use Test::Kafka;
use Test::Node;
use Test::Util qw(to_json);

my $kafka = Test::Kafka->start_mock;
sub make_topic_section ($name) { return {brokers => $kafka->brokers, topics => $name} }
sub make_message ($key, $row, @more) { return {key => $key, value => $row && to_json($row), @more} }

subtest 'the latest message of each key is loaded before the first event' => sub {
    $kafka->create_topic('products', 3);
    $kafka->produce('products', [map { make_message("filler $_", {category => 'Other'}) } 1 .. 30_000], spread => 2);
    $kafka->produce('products', [
        make_message('replaced', {category => 'Old'}), make_message('replaced', {category => 'New'}),
        make_message('deleted',  {category => 'Old'}), make_message('deleted',  undef),
        {key => 'modified', value => '{"cate'},     make_message('modified',   {category => 'Modified'}),
        make_message('row 9',           {sku      => 'own', category => 'Own'}),
        make_message('{"sku":77}',      {category => 'Connect'}),
        make_message(undef,             {sku      => 'keyless', category => 'Old'}),
        make_message(undef,             {sku      => 'keyless', category => 'Keyless'}),
        make_message('moved', {category => 'Moved'}, partition => 0, timestamp_ms => 2000),
        make_message('moved', {category => 'Old'},   partition => 1, timestamp_ms => 1000),
    ]);
    my $node = Test::Node->new('dimension products' => make_topic_section('products'));
    $node->append_events('in.jsonl',
        map { make_sale(category => undef, sku => $_) } qw(replaced deleted modified own 77 keyless moved), 'filler 30000');
    $node->get_output('run', 'in.jsonl');
    is_deeply([map { $_->{category} } @{ $node->export_table('sales') }],
        [qw((unknown) Connect Keyless Modified Moved New Other Own)], 'each sale has its category');
};

subtest 'a topic that is large enough for fetches to grow' => sub {
    $kafka->create_topic('long')->produce('long', [map { make_message($_, {category => 'Listed'}) } 1 .. 3000],
        properties => {'batch.num.messages' => 30});
    my $node = Test::Node->new('dimension products' => {%{ make_topic_section('long') }, 'kafka.debug' => 'topic'});
    $node->append_events('in.jsonl', map { make_sale(category => undef, sku => $_, amount => 1) } 1 .. 3000);
    my $run = $node->run('run', 'in.jsonl');
    is(scalar(() = $run->{stderr} =~ /fetches of \d+ bytes/g), 2, 'takes one new connection');
    is_deeply([$run->{exit}, $node->get_total('total_sales', category => 'Listed')], [0, 3000], 'and is loaded whole');
};

subtest 'a certificate file that is missing' => sub {
    my $node = Test::Node->new('dimension stores' =>
            {%{ make_topic_section('any') }, 'kafka.security.protocol' => 'SSL', 'kafka.ssl.ca.location' => 'absent.pem'});
    $node->append_events('in.jsonl', make_sale());
    my $run = $node->run('run', 'in.jsonl');
    is($run->{wait_status}, 1 << 8, 'fails the run, and not by a signal');
    like($run->{stderr}, qr/cannot set up Kafka.*ssl\.ca\.location/, 'with the cause');
};

subtest 'a daemon follows the topic' => sub {
    $kafka->create_topic('stores')->produce('stores', [make_message('A', {name => 'First'})]);
    my $node = Test::Node->new('dimension stores' => make_topic_section('stores'),
        'source tills' => {kind => 'file', path => 'in.jsonl'});
    my $name = sub { $node->export_table('stores')->[0]{store_name} };
    my $wait_for_name = sub ($expected) { $node->wait_for("the name '$expected'", sub { $name->() eq $expected }) };
    $node->append_events('in.jsonl', make_sale());
    $node->start->wait_for_events(counted => 1);
    is($name->(), 'First', 'from its start');

    $kafka->produce('stores', [make_message('A', {name => 'Bad', timezone => 'Mars/Olympus'})]);
    $node->wait_for_log(qr{"stores" partition 0 offset 1: .*Mars/Olympus});
    is($name->(), 'First', 'a bad message leaves the last good rows in force');

    $kafka->produce('stores', [make_message('A', {name => 'Second'})]);
    ok($wait_for_name->('Second'), 'a valid message for the key is applied');

    $kafka->stop->start->produce('stores', [make_message('A', undef)]);
    ok($wait_for_name->(''), 'a tombstone deletes, also after an outage');
    is($node->stop->{exit}, 0, 'the daemon stops cleanly');
};

subtest 'a broker connection that closes at every fetch' => sub {
    my $failing_kafka = Test::Kafka->start_mock->create_topic('stores')->produce('stores', [make_message('A', {name => 'x' x 5000})]);
    my $node = Test::Node->new('dimension stores' => {brokers => $failing_kafka->brokers, topics => 'stores', 'kafka.receive.message.max.bytes' => 2000});
    $node->append_events('in.jsonl', make_sale());
    my $run = $node->run('run', 'in.jsonl');
    is($run->{exit}, 1, 'fails a bounded run');
    like($run->{stderr}, qr/could not read topic "stores".*receive\.message\.max\.bytes/, 'the error names the cause');
};

subtest 'a broker that never answers' => sub {
    my $silent_listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 9, Blocking => 0);
    my $node = Test::Node->new('dimension stores' => {brokers => '127.0.0.1:' . $silent_listener->sockport, topics => 'stores'},
        'source tills' => {kind => 'file', path => 'in.jsonl'});
    $node->append_events('in.jsonl', make_sale());
    my @connections = $node->start->wait_for('a connection', sub { scalar $silent_listener->accept });

    $node->daemon->signal('HUP');
    push @connections, $node->wait_for('the next connection', sub { scalar $silent_listener->accept });
    $connections[0]->blocking(0);
    my $received;
    1 while $received = sysread $connections[0], my $request, 4096;
    ok(!defined $received, 'a reload does not wait for the first connection to give up');
    $node->wait_for_log(qr/could not read topic "stores"/);
    $node->daemon->signal('HUP');
    push @connections, $node->wait_for('another', sub { scalar $silent_listener->accept });
    is($node->stop->{wait_status}, 0, 'a reload and a stop abandon pending requests without a crash');
};

done_testing;
