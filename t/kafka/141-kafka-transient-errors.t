# Retriable broker errors and leader changes, on librdkafka's mock cluster, which can return any error on demand.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Kafka;
use Test::Node;

my @errors = qw(UNKNOWN_SERVER_ERROR REQUEST_TIMED_OUT NETWORK_EXCEPTION LEADER_NOT_AVAILABLE KAFKA_STORAGE_ERROR);

sub assert_healthy_total ($node, $expected_total, $name) {
    $node->wait_for_events(counted => $expected_total);
    $node->wait_for('a source with no problem and no lag', sub { !grep { $_->{problem} || $_->{lag} } @{ $node->get_status->{sources} } });
    return is_deeply([$node->get_total, $node->get_status->{sources}[0]{gaps}], [$expected_total, []], $name);
}

subtest 'an error in a fetch response' => sub {
    my $kafka = Test::Kafka->start_mock->create_topic('sales', 2)->produce('sales', [make_sale(), make_sale()], spread => 2);
    my $node = Test::Node->new('source tills' => $kafka->make_source_section('sales'));
    my $expected_total = 2;
    $node->start->wait_for_events(counted => $expected_total);
    for my $error (@errors) {
        $kafka->inject_error(Fetch => $error)->produce('sales', [(make_sale()) x 200], spread => 2);
        assert_healthy_total($node, $expected_total += 200, "$error does not stop a daemon");
    }
    $node->stop;

    $kafka->produce('sales', [(make_sale()) x 200], spread => 2)->inject_error(Fetch => 'UNKNOWN_SERVER_ERROR')->inject_error(Fetch => 'REQUEST_TIMED_OUT');
    is_deeply([$node->run('run', '--until-end')->{exit}, $node->get_total], [0, $expected_total + 200], 'or a run with --until-end');
};

subtest 'an error in a fetch response for a dimension topic' => sub {
    my $kafka = Test::Kafka->start_mock->create_topic('stores')->produce('stores', [{key => 'A', value => '{"name":"First"}'}]);
    my $node = Test::Node->new('dimension stores' => {brokers => $kafka->brokers, topics => 'stores'},
        'source tills' => {kind => 'file', path => 'in.jsonl'});
    $node->append_events('in.jsonl', make_sale());
    $node->start->wait_for_events(counted => 1);
    for my $error (@errors[0, 1]) {
        $kafka->inject_error(Fetch => $error)->produce('stores', [{key => 'A', value => qq({"name":"After $error"})}]);
        ok($node->wait_for('the new name', sub { $node->export_table('stores')->[0]{store_name} eq "After $error" }),
            "$error does not stop updates");
    }
};

subtest 'an error in an offset commit response' => sub {
    my $kafka = Test::Kafka->start_mock->create_topic('sales')->produce('sales', [make_sale()]);
    $kafka->inject_error(OffsetCommit => 'UNKNOWN_SERVER_ERROR');
    my $node = Test::Node->new('source tills' => $kafka->make_source_section('sales'))->start;
    $node->wait_for_log(qr/could not copy the positions/);
    $kafka->produce('sales', [make_sale()]);
    ok($node->wait_for('group offset 2', sub { ($kafka->get_group_offsets('tillring', 'sales')->[0] // 0) == 2 }),
        'does not stop later commits to the group');
};

subtest 'leader changes during a backlog' => sub {
    my $kafka = Test::Kafka->start_mock(3)->create_topic('sales', 3);
    my $node = Test::Node->new(pipeline => {workers => 2, batch_events_max => 100}, 'source tills' => $kafka->make_source_section('sales'))->start;
    for my $round (1 .. 4) {
        $kafka->produce('sales', [(make_sale()) x 900], spread => 3, properties => {'batch.num.messages' => 10});
        $node->wait_for_events(counted => 900 * ($round - 1) + 1);
        $kafka->set_leader('sales', $_, ($_ + $round) % 3 + 1) for 0 .. 2;
    }
    $kafka->produce('sales', [(make_sale()) x 3], spread => 3);
    assert_healthy_total($node, 3603, 'skip nothing, repeat nothing and list no gap');
};

done_testing;
