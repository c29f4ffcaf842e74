# Triggers each doctor condition that comes from events, sources, sinks or settings.
use v5.36;
use IO::Socket::INET ();
use Test::Doctor qw(assert_finding list_conditions);
use Test::Events qw(format_iso_time make_sale);
use Test::Kafka;
use Test::More;
use Test::Node;

sub create_node (%sections) {
    my $node = Test::Node->new('source tills' => {kind => 'file', path => 'in'})->configure(%sections);
    $node->append_events('in/a.jsonl', make_sale());
    return $node;
}

sub make_live_sale ($store, $ahead_s = 0) { return make_sale(store => $store, time => format_iso_time(time + $ahead_s)) }

subtest 'from a healthy pipeline to a stopped daemon' => sub {
    my $node = create_node(pipeline => {backup_to => 'kept'}, 'sink out' => {kind => 'file', path => 'out', every => '50ms'});
    $node->put_file('in/chain.jsonl', $node->get_output(qw(generate --count 50000 --start 2024-03-05)));
    $node->start->wait_for_events(counted => 50_001);
    $node->wait_for('the sink', sub { $node->get_status->{sinks}[0]{lag_batches} == 0 });
    is_deeply(list_conditions($node), [], 'a healthy pipeline has no findings');

    ok(!$node->run_json('pause')->{healthy}, 'a paused daemon is not healthy');
    assert_finding($node, paused => qr/resume/);
    $node->append_events('in/a.jsonl', (make_sale(amount => 'x')) x 100);
    assert_finding($node, backlog => qr/paused.*Source tills is .* behind/);
    $node->get_output('resume');
    assert_finding($node, reject_surge => qr/Source tills .* as bad_value/);

    $node->append_events('in/a.jsonl', (make_sale(store => 'Mall')) x 40_000);
    assert_finding($node, hot_store => qr/Store Mall is hot/);
    $node->wait_for_events(counted => 90_001);
    $node->wait_for('the sink', sub { $node->get_status->{sinks}[0]{lag_batches} == 0 });
    is_deeply(list_conditions($node), ['hot_store'], 'a reject surge that has ended is not reported');

    my ($sink) = @{ $node->get_status->{sinks} };
    kill 'STOP', $sink->{pid};
    $node->append_events('in/a.jsonl', make_sale());
    assert_finding($node, slow_sink => qr/Sink out is slow/);
    like($node->get_output('doctor'), qr/\A.+\n  evidence .+\n  remedy .+\n\nLess pressing(?s:.*)\n  Store Mall/,
        'only the most severe finding is shown in full');
    kill 'CONT', $sink->{pid};

    $node->stop;
    is_deeply(list_conditions($node), ['not_running'], 'without a daemon');
    $node->put_file('tillring-state/commit', 'junk');
    is_deeply(list_conditions($node), ['damaged_state'], 'with a damaged state');
};

subtest 'a backlog that grows' => sub {
    my $node = create_node(pipeline => {workers => 1, batch_events_max => 1})->start;
    my $append_more = sub { $node->append_events('in/a.jsonl', (make_sale()) x 2000) };
    assert_finding($node, backlog => qr/is growing: it would take \S+ to catch up.*source tills/, $append_more);
};

subtest 'clocks' => sub {
    my $node = Test::Node->new(pipeline => {idle => '1s'}, 'source tills' => {kind => 'file', path => 'in'});
    $node->append_events('in/a.jsonl', map { make_live_sale($_) } qw(A B C D Quiet));
    my $append_live_sales = sub { $node->append_events('in/a.jsonl', make_live_sale('Fast', 1200), map { make_live_sale($_) } qw(A B C D)) };
    assert_finding($node->start, drifting_store => qr/store Fast .* (19|20)m ahead/, $append_live_sales);
    assert_finding($node,        silent_store   => qr/Store Quiet is silent/,        $append_live_sales);
    $node->stop;
    is_deeply(list_conditions($node), [qw(not_running drifting_store silent_store)], 'the clocks are judged from the last commit too');
};

subtest 'a skewed partition' => sub {
    my $kafka = Test::Kafka->start_mock->create_topic('tills', 4);
    my $node = Test::Node->new('source tills' => $kafka->make_source_section('tills'));
    $kafka->produce('tills', [(make_sale()) x 4000], spread => 4);
    $node->start->wait_for_events(counted => 4000);
    is_deeply(list_conditions($node), [], 'an even topic is healthy');
    $kafka->produce('tills', [(make_sale()) x 8000], partition => 2);
    assert_finding($node, skewed_partition => qr/Partition tills.2 is skewed/);
};

subtest 'what makes status unhealthy' => sub {
    my $occupied_port = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1);
    my $node = create_node(
        pipeline           => {backup_to => 'a-file/kept'},
        'source odd'       => {kind      => 'file', path => 'odd.jsonl', 'field.store' => 'site'},
        'sink out'         => {kind      => 'file', path => 'a-file/out'},
        'dimension stores' => {path      => 'stores.csv'},
        web                => {listen    => '127.0.0.1:' . $occupied_port->sockport},
    );
    $node->put_file('a-file');
    $node->put_file('stores.csv', "store_id,name\nA,Alder\n");
    $node->append_events('odd.jsonl', (make_sale(amount => 2)) x 1000);

    # The dimensions are loaded once an event has counted.  Before that, an invalid dimension file stops the daemon.
    $node->start->wait_for_events(counted => 1);
    assert_finding($node, failing_source   => qr/Source odd .*site/);
    assert_finding($node, failing_sink     => qr/Sink out .*a-file/);
    assert_finding($node, no_recent_backup => qr/no backup.*a-file/);
    assert_finding($node, failing_web      => qr/in use/);
    $node->put_file('stores.csv', "store_id,name\nA,Alder\nA,Ash\n");
    assert_finding($node, broken_dimension => qr/stores\.csv/);

    rename $node->path('tillring-state/journal'), $node->path('journal');
    $node->put_file('tillring-state/journal');
    kill 'KILL', ($node->get_worker_pids)[0];
    assert_finding($node, failing_commits => qr/journal/);
    is(list_conditions($node)->[0], 'failing_commits', 'failing commits are the most severe finding');
};

done_testing;
