# Each fault shows in status, doctor, the metrics and /healthz, under its real cause.
use v5.36;
use Test::Doctor qw(assert_finding);
use Test::Events qw(make_sale);
use Test::More;
use Test::Node;
use Test::Process;
use Test::Util qw(get_program_path);
use Test::Web;

sub get_samples ($web) { return {$web->get('/metrics')->{content} =~ /^tillring_(\S+) (\S+)$/mg} }

sub assert_unhealthy ($node, $web, $condition, $pattern) {
    assert_finding($node, $condition => $pattern);
    like(join("\n", @{ $node->get_status->{problems} }), $pattern, 'status names the problem');
    $node->wait_for('/healthz to fail', sub { $web->get('/healthz')->{status} == 503 });
    return is(get_samples($web)->{healthy}, 0, '/healthz and the metrics agree');
}

subtest 'workers that keep dying while commits succeed' => sub {
    my $node = Test::Node->new(pipeline => {workers => 1});
    my $web = Test::Web->start($node);
    $node->append_events('in/a.jsonl', make_sale());
    $node->wait_for_events(counted => 1);
    for my $death_count (1 .. 3) {
        ok($node->get_status->{healthy}, "healthy before death $death_count");
        kill 'KILL', $node->get_worker_pids;
        $node->append_events('in/a.jsonl', make_sale());
        $node->wait_for_events(counted => 1 + $death_count);
    }
    assert_unhealthy($node, $web, dying_workers => qr/keep dying.*signal 9/s);
};

for my $event_count (20, 2000) {
    subtest "a source whose mapping fits none of its $event_count events" => sub {
        my $node = Test::Node->new('source odd' => {kind => 'file', path => 'odd.jsonl', 'field.store' => 'site'});
        my $size = -s $node->append_events('odd.jsonl', (make_sale()) x $event_count);
        my $web = Test::Web->start($node);
        assert_unhealthy($node, $web, failing_source => qr/odd.*site/s);
        is_deeply([@{ get_samples($web) }{qw(source_healthy{source="odd"} source_healthy{source="tills"} source_lag_bytes{source="odd"})}],
            [0, 1, $size], 'the metrics name the source, with its lag');
    };
}

subtest 'a sink that fails' => sub {
    my $node = Test::Node->new('sink out' => {kind => 'file', path => 'a-file/out'});
    $node->put_file('a-file');
    my $web = Test::Web->start($node);
    $node->append_events('in/a.jsonl', make_sale());
    assert_unhealthy($node, $web, failing_sink => qr/out.*a-file/s);
    is(get_samples($web)->{'sink_healthy{sink="out"}'}, 0, 'the metrics name the sink');
};

subtest 'counters only rise when rejects are retried' => sub {
    my $node = Test::Node->new(pipeline => {max_age => '1h'});
    my $web = Test::Web->start($node);
    $node->append_events('in/a.jsonl', make_sale(time => time), make_sale(), make_sale(), '{');
    $node->wait_for_events(read => 4);
    my @names = qw(events_read_total events_counted_total events_rejected_total rejects_total{reason="too_old"} rejects_total{reason="malformed"});
    is_deeply([@{ get_samples($web) }{@names}], [4, 1, 3, 2, 1], 'before');
    $node->configure(pipeline => {max_age => undef})->get_output('reload');
    $node->run('rejects', 'retry');
    $node->wait_for('the web server', sub { $web->get('/metrics')->{success} });
    is_deeply([@{ get_samples($web) }{@names}], [7, 3, 4, 2, 2], 'a retry is a further read');
    is_deeply([@{ $node->get_status->{events} }{qw(read counted rejected)}], [4, 3, 1], 'status counts each event once');
};

subtest 'rejected events add no store' => sub {
    my $node = Test::Node->new(pipeline => {rejects_max => '1M'}, 'source s' => {kind => 'file', path => 'in'});
    $node->append_events('in/a.jsonl', (make_sale()) x 1000);
    $node->get_output('run', '--until-end');
    my $template = make_sale(store => 'junk%d', time => '2999-01-01T00:00:00Z');
    $node->append_events('in/a.jsonl', (map { sprintf $template, $_ } 1 .. 300_000), make_sale(store => 'new', amount => 5));
    is($node->run('run', '--until-end')->{exit}, 3, 'they are rejected');
    is_deeply([$node->get_status->{stores}, $node->get_total('total_sales', store_id => 'new')], [2, 5], 'and a real new store counts');
};

subtest 'a data segment limit is not reported as damage' => sub {
    my $node = Test::Node->new(pipeline => {workers => 1}, 'source s' => {kind => 'file', path => 'in'});
    $node->append_events('in/a.jsonl', map { make_sale(store => $_) } 1 .. 200);
    $node->get_output('run', '--until-end');
    $node->append_events('in/a.jsonl', map { make_sale(store => $_) } 1 .. 200);
    my $run = Test::Process->spawn(['prlimit', '--data=61440000', get_program_path(), qw(run -c tillring.ini --until-end)], dir => $node->path)->finish;
    is($run->{exit}, 1, 'the run fails');
    like($run->{stderr}, qr/memory/, 'the message names memory');
    unlike($run->{stderr}, qr/tillring restore/, 'no restore is suggested');    # 730-damage.t requires this text on damage
    $node->get_output('run', '--until-end');
    is($node->get_total, 400, 'nothing is lost');
};

done_testing;
