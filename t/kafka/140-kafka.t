# Kafka, as far as librdkafka's mock cluster can show it.  The rest is in t/broker/.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Files qw(list_rejects);
use Test::Kafka;
use Test::Node;
use Test::Util qw(reserve_port);

my $kafka = Test::Kafka->start_mock;
my $unreachable_run = Test::Node->new('source in' => $kafka->make_source_section('any', brokers => '127.0.0.1:' . reserve_port()))
    ->spawn('run', '--until-end');

sub make_sales (@amounts) {
    return [map { make_sale(amount => $_) } @amounts];
}

subtest 'positions' => sub {
    $kafka->create_topic('a', 3)->produce('a', make_sales(1, 2, 4), spread => 2);
    my $node = Test::Node->new(pipeline => {workers => 2}, 'source in' => $kafka->make_source_section('a'));
    $node->get_output('run', '--until-end') for 1 .. 2;
    is($node->get_total, 7, 'a second run reads nothing again');
    is_deeply($kafka->get_group_offsets('tillring', 'a'), [2, 1, 0], 'offsets are committed to a consumer group');

    $kafka->produce('a', make_sales(8));
    my %unsafe = ('kafka.auto.offset.reset' => 'latest', 'kafka.enable.auto.commit' => 'true');
    $node->configure('source in' => undef,
        map { ("source $_" => $kafka->make_source_section('a', 'kafka.group.id' => 'mine', %unsafe)) } qw(one two));
    $node->get_output('run', '--until-end');
    is($node->get_total, 15, 'offsets survive a renamed source, two sources and offset-related properties');
    is_deeply($kafka->get_group_offsets('mine', 'a'), [3, 1, 0], 'the group can be chosen');
};

subtest 'start = latest' => sub {
    $kafka->create_topic('b')->produce('b', make_sales(100));
    my $node = Test::Node->new('source in' => $kafka->make_source_section('b', start => 'latest'));
    $node->get_output('run', '--until-end');
    $kafka->produce('b', make_sales(1));
    $node->get_output('run', '--until-end');
    is($node->get_total, 1, 'applies only the first time');
};

subtest 'bad messages' => sub {
    $kafka->create_topic('c')->produce('c', [make_sale(amount => 5), '{"amount":', '{"a":"\u12"}', undef, make_sale(amount => 7)]);
    my $node = Test::Node->new('source in' => $kafka->make_source_section('c'));
    is($node->run('run', '--until-end')->{exit}, 3, 'are reported');
    is_deeply([$node->get_total, list_rejects($node), $node->get_status->{events}{ignored}],
        [12, ['1 malformed', '2 malformed'], 1], 'with their offsets, and block nothing');
};

subtest 'a daemon' => sub {
    $kafka->create_topic('d', 4)->produce('d', make_sales((1) x 8000), spread => 4);
    my $node = Test::Node->new(pipeline => {workers => 2, batch_events_max => 100}, 'source in' => $kafka->make_source_section('d'));
    $node->start->wait_for_events(counted => 500);
    kill 'KILL', ($node->get_worker_pids)[1];
    $node->wait_for_events(counted => 8000);
    $node->get_output($_) for qw(pause resume resume);
    $kafka->produce('d', make_sales('0.5'));
    $node->wait_for_events(counted => 8001);
    is($node->get_total, '8000.5', 'repeats nothing after a dead worker, or a pause');

    $kafka->stop;
    $node->wait_for('a problem', sub { $node->get_status->{sources}[0]{problem} });
    $kafka->start->produce('d', make_sales('0.25'));
    $node->wait_for_events(counted => 8002);
    $node->wait_for('the problem to clear', sub { !$node->get_status->{sources}[0]{problem} });
    is($node->get_total, '8000.75', 'goes on when the broker returns');
};

subtest 'a backlog of small batches' => sub {
    $kafka->create_topic('small', 3);
    $kafka->produce('small', make_sales(1 .. 6000), spread => 3, properties => {'batch.num.messages' => 5});
    my $node = Test::Node->new(pipeline => {workers => 1, batch_events_max => 70},
        'source in' => $kafka->make_source_section('small', 'kafka.debug' => 'topic', 'kafka.message.max.bytes' => 1_000_000));
    $node->start->wait_for_events(counted => 6000);
    my @sizes = $node->read_log =~ /worker 0: .* fetches of (\d+) bytes/g;
    ok(@sizes == 2 && $sizes[0] == 1024 && $sizes[1] > 32_768, 'takes one new connection, for larger fetches')
        or diag "@sizes";
    $node->stop;
    $node->get_output('run', '--until-end');
    is($node->get_total, 6000 * 6001 / 2, 'and is counted exactly');
};

subtest 'fetches grow while the only broker in the settings is down' => sub {
    my $cluster = Test::Kafka->start_mock(2);
    $cluster->create_topic('e', 2)->produce('e', [make_sale()], partition => 1);
    my ($first) = split /,/, $cluster->brokers;
    my $node = Test::Node->new(pipeline => {workers => 1}, 'source in' => $cluster->make_source_section('e', brokers => $first));
    $node->start->wait_for_events(counted => 1);
    $cluster->stop(1)->produce('e', make_sales(1 .. 6000), partition => 1, properties => {'batch.num.messages' => 50});
    $node->wait_for_events(counted => 6001);
    is($node->get_total, 1 + 6000 * 6001 / 2, 'the partition on the other broker is still read');
};

subtest 'one leader of several is down for longer than idle' => sub {
    my $cluster = Test::Kafka->start_mock(2);
    $cluster->create_topic('e', 2)->produce('e', [make_sale(time => '09:05')], partition => 1);
    my $node = Test::Node->new(pipeline => {workers => 2, late => 'drop', idle => '1s'}, 'source in' => $cluster->make_source_section('e'));
    $node->start->wait_for_events(counted => 1);
    $node->stop;
    $cluster->produce('e', [make_sale(time => '10:10', amount => 4)], partition => 1);
    $cluster->produce('e', [make_sale(time => '12:00', amount => 2)])->stop(2);
    $node->start->wait_for_events(counted => 2);
    is($node->get_total, 3, 'the other partition is read');

    # The problem is reported only after a request times out, which takes longer than idle.
    like($node->wait_for('a problem', sub { $node->get_status->{sources}[0]{problem} }), qr/topic "e"/, 'the outage is reported');
    my $probe_lateness = sub ($time) {
        my $read = $node->get_status->{events}{read};
        $cluster->produce('e', [make_sale(time => $time, amount => 0)]);
        return $node->wait_for_events(read => $read + 1)->{events}{rejected};
    };
    $probe_lateness->('12:00');
    $cluster->start(2);
    is($node->wait_for_events(read => 4)->{events}{rejected}, 0, 'nothing is late');
    is($node->get_total, 7, 'and the blocked sale counts');
    ok($node->wait_for('the window to close', sub { $probe_lateness->('10:10') }), 'its window closes afterwards');
};

my $run = $unreachable_run->finish;
is($run->{exit}, 1, 'an unreachable broker fails a bounded run');
like($run->{stderr}, qr/127\.0\.0\.1:\d+.*Connection refused/, 'with the cause');

done_testing;
