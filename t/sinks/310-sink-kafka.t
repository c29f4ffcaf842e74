# The scenarios that every sink must pass, with a kafka sink, and a broker's refusals.
use v5.36;
use Test::Events qw(make_sale);
use Test::Kafka;
use Test::More;
use Test::Sink::Kafka;
use Test::Sink::Scenarios qw(create_sink_node deliver_events run_sink_scenarios);

my $kafka = Test::Kafka->start_mock;
my $sink = Test::Sink::Kafka->new($kafka);

subtest 'a topic whose end cannot be found' => sub {
    $sink->create_tables('leaderless.');
    $kafka->inject_error(ListOffsets => 'NOT_LEADER_FOR_PARTITION', 3);
    my $node = create_sink_node($sink, prefix => 'leaderless.', tables => 'sales')->start;
    deliver_events($node, make_sale());
    like($node->read_log, qr/could not find the end of the topic leaderless\.sales/, 'is not taken to hold rows');
    $sink->assert_equals_export($node, 'and is tried again', prefix => 'leaderless.', tables => ['sales']);
};

subtest 'properties that could lose rows' => sub {
    my %unsafe = ('enable.idempotence' => 'false', acks => 0, 'delivery.report.only.error' => 'true', 'max.in.flight' => 9);
    my $node = create_sink_node($sink, prefix => 'unsafe.', tables => 'sales', 'kafka.debug' => 'conf',
        map { ("kafka.$_" => $unsafe{$_}) } keys %unsafe);
    $sink->create_tables('unsafe.');
    $kafka->inject_error(Produce => 'TOPIC_AUTHORIZATION_FAILED');
    deliver_events($node->start, make_sale());
    $sink->assert_equals_export($node, 'lose none that the broker refuses once', prefix => 'unsafe.', tables => ['sales']);
    like($node->read_log, qr/kafka\.\Q$_\E has no effect: a sink/, "$_ is warned of") for qw(acks delivery.report.only.error);
    like($node->read_log, qr/max\.in\.flight\S* = 1$/m, 'without idempotence, requests go one at a time');
};

subtest 'a topic that the sink cannot create' => sub {
    my $node = create_sink_node($sink)->configure('sink out' => {prefix => 'missing.', tables => 'sales'})->start;
    my $problem = $node->wait_for('the problem', sub { $node->get_status->{sinks}[0]{problem} });
    like($problem, qr/--create --topic missing\.sales --config cleanup\.policy=compact/, 'the error gives the command');
    $kafka->create_topic('missing.sales');
    deliver_events($node, make_sale());
    $sink->assert_equals_export($node, 'rows arrive once the topic exists', prefix => 'missing.', tables => ['sales']);
};

run_sink_scenarios($sink);

done_testing;
