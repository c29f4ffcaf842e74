# Faults of one partition or topic on a real broker: gaps, recreation, open transactions, compaction and ACLs.
use v5.36;
use Test::More;
use Test::Doctor qw(assert_finding list_conditions);
use Test::Events qw(make_sale);
use Test::Kafka;
use Test::Node;
use Test::Util qw(wait_until);

my $kafka = Test::Kafka->start_real('--authorizer');

sub make_sales ($count, @fields) { return [(make_sale(@fields)) x $count] }
sub create_node ($topic, %keys) { return Test::Node->new('source tills' => $kafka->make_source_section($topic, %keys)) }
sub get_source_status ($node) { return $node->get_status->{sources}[0] }

sub wait_for_lag ($node, $lag_min) {
    return $node->wait_for("a lag of $lag_min", sub { get_source_status($node)->{lag} >= $lag_min });
}

# A transaction's marker is written after the commit or abort has returned.
sub wait_for_end_offset ($topic, $offset) {
    return wait_until("offset $offset in $topic", sub { $kafka->get_end_offsets($topic)->[0] == $offset });
}

subtest 'a recreated topic has a transaction marker at the last offset that was read' => sub {
    my $node = create_node('recreated');
    $kafka->create_topic('recreated')->produce('recreated', make_sales(5));
    $node->get_output('run', '--until-end');
    $kafka->delete_topic('recreated')->create_topic('recreated');
    $kafka->produce('recreated', make_sales(4, amount => 10), transaction => 'commit');
    wait_for_end_offset('recreated', 5);
    $kafka->produce('recreated', make_sales(3, amount => 100));

    my $run = $node->run('run', '--until-end');
    is_deeply([$run->{exit}, $node->get_total], [1, 5], 'the run fails, and reads nothing from the new topic');
    like($run->{stderr}, qr/recreated/, 'the error names the cause');
    $node->configure('source tills' => {on_gap => 'skip'})->get_output('run', '--until-end');
    is($node->get_total, 345, 'on_gap = skip reads the new topic from its start');
};

subtest 'a topic is recreated before a daemon with start = latest has read from one partition' => sub {
    $kafka->create_topic('unread', 2)->produce('unread', make_sales(5));
    my $node = create_node('unread', start => 'latest', on_gap => 'skip')->configure(pipeline => {workers => 1})->start;
    $node->wait_for('both partitions', sub { @{ get_source_status($node)->{splits} } == 2 });

    # One connection fetches both partitions, so partition 0 has been checked after two fetches of partition 1.
    for my $count (1 .. 2) {
        $kafka->produce('unread', make_sales(1), partition => 1);
        $node->wait_for_events(counted => $count);
    }
    $node->stop;
    $kafka->delete_topic('unread')->create_topic('unread', 2)->produce('unread', make_sales(8, amount => 10));
    $node->get_output('run', '--until-end');
    is($node->get_total, 82, 'that partition is read from its beginning');
};

subtest 'messages behind an open transaction' => sub {
    $kafka->create_topic('blocked', 2);
    my $node = create_node('blocked')->configure(pipeline => {late => 'drop', window => '5s', watermark => '1s', idle => '1s'});
    $kafka->produce('blocked', make_sales(1, time => '10:00:01'), transaction => 'open');
    $kafka->produce('blocked', [map { make_sale(time => sprintf '10:00:%02d', $_ / 20) } 0 .. 999]);
    ok(wait_for_lag($node->start, 1000), 'are lag');

    # This sale proposes a watermark past all the blocked ones.  Each rise in lag shows a later poll of the offsets.
    $kafka->produce('blocked', make_sales(1, time => '12:00'), partition => 1);
    $node->wait_for_events(counted => 1);
    for my $lag (1002 .. 1004) {
        $kafka->produce('blocked', make_sales(1, time => '12:00'));
        wait_for_lag($node, $lag);
    }
    my $open_transaction = sub { $kafka->open_client->produce('blocked', make_sales(1, time => '13:00'), transaction => 'open') };
    my $later_producer = $open_transaction->();
    $kafka->end_transaction('commit');
    is($node->wait_for_events(read => 1005)->{events}{rejected}, 0, 'are not late when the transaction commits');
    is($node->get_total, 1005, 'and all count');

    # Transactions overlap from here on, so the partition is never read to its end.
    my $is_window_closed = sub {
        my $next_producer = $open_transaction->();
        $later_producer->end_transaction('abort');
        $later_producer = $next_producer;
        my $read_count = $node->get_status->{events}{read};
        $kafka->produce('blocked', make_sales(1, time => '10:00:00', amount => 0), partition => 1);
        return $node->wait_for_events(read => $read_count + 1)->{events}{rejected};
    };
    ok($node->wait_for('the window to close', $is_window_closed), 'overlapping transactions do not hold the watermark');
    $later_producer->end_transaction('abort');
};

subtest 'a retention gap in one partition' => sub {
    my $node = create_node('expired')->configure(pipeline => {workers => 1});
    $kafka->create_topic('expired', 2)->produce('expired', make_sales(20), spread => 2);
    $node->get_output('run', '--until-end');
    $kafka->produce('expired', make_sales(47, amount => 100))->delete_records('expired', 0, 50);

    like($node->start->wait_for('a problem', sub { get_source_status($node)->{problem} }), qr{expired/0}, 'is reported by partition');
    $kafka->produce('expired', make_sales(5), partition => 1);
    $node->wait_for_events(counted => 25);
    is($node->get_total, 25, 'the other partition is still read');

    # The partition now has 1,007 unread messages, after the 40 that were deleted.
    $kafka->produce('expired', make_sales(1000, amount => 100));
    wait_for_lag($node, 1007);
    my ($split) = grep { $_->{name} eq 'expired/0' } @{ get_source_status($node)->{splits} };
    cmp_ok($split->{lag}, '>=', 1007, 'the stopped partition keeps reporting its lag');

    $node->configure('source tills' => {on_gap => 'skip'})->get_output('reload');
    $node->wait_for_events(counted => 1032);
    $node->wait_for('the problem to clear', sub { !get_source_status($node)->{problem} });
    is($node->get_total, 100_725, 'reload retries the partition');
    is_deeply([map { [@$_{qw(partition first last cause)}] } @{ get_source_status($node)->{gaps} }],
        [[0, 10, 49, 'deleted']], 'and the gap is listed once');
};

subtest 'retention deletes only an aborted transaction' => sub {
    $kafka->create_topic('aborted')->produce('aborted', make_sales(10));
    my ($batch_node, $daemon_node) = map { create_node('aborted', 'kafka.group.id' => $_) } qw(batch daemon);
    $daemon_node->start->wait_for_events(counted => 10);
    $kafka->produce('aborted', make_sales(5, amount => 100), transaction => 'abort');
    wait_for_end_offset('aborted', 16);
    $batch_node->get_output('run', '--until-end');
    $daemon_node->wait_for('a commit past the marker', sub { ($kafka->get_group_offsets('daemon', 'aborted')->[0] // 0) == 16 });
    $daemon_node->stop;

    $kafka->delete_records('aborted', 0, 16)->produce('aborted', make_sales(2));
    for my $node ($batch_node, $daemon_node) {
        my $run = $node->run('run', '--until-end');
        is_deeply([$run->{exit}, $node->get_total], [0, 12], 'no partition stops') or diag $run->{stderr};
    }
};

subtest 'a compacted source topic' => sub {
    for my $policy ('compact', 'compact,delete', 'delete') {
        my $topic = "policy-$policy" =~ tr/,/-/r;
        $kafka->create_topic($topic, 1, 'cleanup.policy' => $policy)->produce($topic, make_sales(10), key => 'A');
        my $node = create_node($topic);
        my $run = $node->run('check');
        is($run->{exit}, 0, "cleanup.policy = $policy passes check");
        my @warnings = grep { /compacted/ && /\Q$topic/ } split /\n/, $run->{stdout} . $run->{stderr};
        is(scalar @warnings, $policy eq 'delete' ? 0 : 1, 'with a warning if the topic is compacted');

        $node->start->wait_for_events(counted => 10);
        if ($policy eq 'delete') {
            is_deeply([grep { $_ eq 'compacted_topic' } @{ list_conditions($node) }], [], 'doctor does not report compaction');
        } else {
            assert_finding($node, compacted_topic => qr/\Q$topic/);
        }
    }

    $kafka->create_topic('orders', 1, 'cleanup.policy' => 'compact')->produce('orders', make_sales(1, event_id => 'R1'), key => 'R1');
    my $node = create_node('orders', updates => 'on');
    is($node->run('check')->{stderr}, '', 'with updates, check expects compaction');
    $node->start->wait_for_events(counted => 1);
    is_deeply([grep { $_ eq 'compacted_topic' } @{ list_conditions($node) }], [], 'and so does doctor');
};

for my $can_describe (0, 1) {
    subtest 'no permission to commit to the group' . ($can_describe ? '' : ', or to describe it') => sub {
        my $name = "restricted$can_describe";
        $kafka->restrict_group($name, $can_describe)->create_topic($name, 2)->produce($name, make_sales(2), spread => 2);
        my $node = create_node($name, 'kafka.group.id' => $name)->configure(pipeline => {workers => 2});
        $node->start->wait_for_log(qr/consumer group/);
        for my $round (2 .. 6) {
            $kafka->produce($name, make_sales(2), spread => 2);
            $node->wait_for_events(counted => 2 * $round);
        }
        is(get_source_status($node)->{problem}, undef, 'is no problem for the source');
        my $run = $node->stop;
        is_deeply([$run->{exit}, $node->get_total], [0, 12], 'every sale counts');
        is(scalar(grep { /consumer group/ } split /\n/, $run->{stderr}), 1, 'one warning is logged') or diag $run->{stderr};
    };
}

done_testing;
