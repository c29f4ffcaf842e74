# Control commands to a running daemon change no total.
use v5.36;
use Test::More;
use List::Util qw(sum0);
use Test::Events qw(make_sale);
use Test::Model;
use Test::Node;
use Test::Util qw(read_file seed_random);

note 'seed ', seed_random();

sub create_node (%pipeline) {
    my $node = Test::Node->new(pipeline => {workers => 2, %pipeline}, 'source s' => {kind => 'file', path => 'in', overlap => 'count'});
    mkdir $node->path('in');
    return $node;
}

sub start_and_wait ($node) {
    $node->start->wait_for('the first epoch', sub { $node->get_status->{state} eq 'running' });
    return $node;
}

subtest 'restart, scale and a hung worker, under load' => sub {
    my $model = Test::Model->new;
    my $node = create_node(workers => 3, batch_events_max => 200)->configure('dimension stores' => {path => 'stores.csv'});
    $node->put_file('stores.csv', $model->format_stores_csv);
    start_and_wait($node);
    my $append_load = sub { $node->append_events("in/$_.jsonl", $model->generate_events(400)) for 1 .. 3 };

    my @pids = $node->get_worker_pids;
    $append_load->();
    my @after = map { $_->{pid} } @{ $node->run_json('restart', 4)->{workers} };
    is_deeply([map { $after[$_] == $pids[$_] } 0 .. 2], [!!1, !!0, !!1], 'restart replaces the owner alone');
    for my $worker_count (5, 1, 2) {
        $append_load->();
        my $worker_statuses = $node->run_json('scale', $worker_count)->{workers};
        is_deeply([scalar @$worker_statuses, $worker_statuses->[0]{pid}, sum0 map { scalar @{ $_->{shards} } } @$worker_statuses], [$worker_count, $pids[0], 16], "scale $worker_count");
    }
    $append_load->();
    kill 'STOP', ($node->get_worker_pids)[1];
    $append_load->();
    $node->wait_for_log(qr/worker 1 hung/);
    $node->wait_for_events(read => $model->get_counters->{read});
    is(($node->get_worker_pids)[0], $pids[0], 'a hung worker is replaced alone');

    my $batches = $node->run_json('batches')->{batches};
    is_deeply([grep { $_->{events} > 200 } @$batches], [], 'no batch is past its cap');
    is(sum0(map { $_->{stores} } @{ $node->run_json('shards')->{shards} }), 12, 'shards lists every store once');
    is($node->run('restart', 16)->{exit}, 2, 'a shard that does not exist is bad usage');
    is($node->run('stop')->{exit}, 0, 'stop returns');
    is($node->run('run', '--until-end')->{exit}, 0, 'the state is unlocked after stop');
    is_deeply(Test::Model::export_tables($node), $model->compute_tables, 'the tables are exact');
};

subtest 'pause and resume' => sub {
    my $node = start_and_wait(create_node());
    $node->append_events('in/a.jsonl', make_sale());
    $node->wait_for_events(counted => 1);
    is($node->run_json('pause')->{state}, 'paused', 'pauses');
    $node->append_events('in/a.jsonl', make_sale(amount => 2));
    $node->wait_for('the lag to show', sub { $node->get_status->{sources}[0]{lag} > 0 });
    $node->run_json('restart', 0);
    is($node->run_json('pause')->{events}{read}, 1, 'and reads nothing, even in a new epoch');
    $node->run_json('resume') for 1, 2;
    $node->wait_for_events(counted => 2);
    is($node->stop->{exit}, 0, 'stops with 0');
    is($node->get_total, '3', 'resuming twice reads once');
};

subtest 'SIGTERM commits what was read' => sub {
    my $node = start_and_wait(create_node(trigger => '1h'));
    $node->append_events('in/a.jsonl', make_sale());
    $node->wait_for('the file to be read', sub { my $status = $node->get_status; $status->{sources}[0]{lag} && !$status->{sources}[0]{on_trial} && !grep { $_->{splits} } @{ $status->{workers} } });
    $node->stop;
    is($node->get_total, '1', 'without waiting for the trigger');
};

subtest 'a second daemon' => sub {
    my $node = start_and_wait(create_node());
    my $run = $node->run('run');
    is($run->{exit}, 1, 'exits 1');
    like($run->{stderr}, qr/in use.*pid ${\ $node->daemon->pid}/, "the error names the first daemon's pid");
    ok($node->get_status->{healthy}, 'the first daemon stays healthy');
    my @cpus = map { [$_->{cpu}, read_file("/proc/$_->{pid}/status") =~ /^Cpus_allowed_list:\s*(\S+)/m] } grep { defined $_->{cpu} } @{ $node->get_status->{workers} };
    is($_->[1], $_->[0], 'each worker is pinned to the CPU that status reports') for @cpus;
};

subtest 'reload, and rejects retry' => sub {
    my $node = start_and_wait(create_node());
    $node->append_events('in/a.jsonl', make_sale(), make_sale(type => 'POS', amount => 2), make_sale(type => 'PING'), '{');
    $node->wait_for_events(rejected => 3);
    $node->configure(pipeline => {shards => 2});
    is($node->run('reload')->{exit}, 2, 'a bad reload is refused');
    $node->configure(pipeline => {shards => undef}, 'source s' => {'type.sale' => 'POS', 'type.ignore' => 'PING'});
    $node->daemon->signal('HUP');
    $node->wait_for_log(qr/reloaded/);
    is($node->run_json('rejects', 'retry')->{recovered}, 2, 'two rejects can be read now');
    is($node->run_json('rejects', 'retry')->{recovered}, 0, 'a second retry recovers nothing');
    is_deeply(Test::Model::read_counters($node), {read => 4, counted => 2, rejected => 1, duplicate => 0, ignored => 1}, 'the counters add up');
    is_deeply([$node->get_total, map { $_->{payload} } @{ $node->export_table('rejects') }], ['3', '{'], 'the third reject remains');
    $node->run_json('rejects', 'clear');
    is_deeply([$node->export_table('rejects'), $node->get_status->{events}{rejected}], [[], 1], 'clear deletes the reject, but keeps the counter');
};

subtest 'rejects without a daemon' => sub {
    my $node = Test::Node->new;
    $node->put_file('a.csv', "Sales\nstore_id;event_time;amount\nA;2024-03-05 10:05;1\nA;2999-01-01 10:05;2,50\n");
    is($node->run('run', 'a.csv')->{exit}, 3, 'a row is rejected');
    is($node->run_json('rejects', 'retry', '--set', 'max_ahead=400000d')->{recovered}, 1, 'and read again with its header');
    is($node->get_total, '3.5', 'into the totals');
};

subtest 'rejects_max' => sub {
    my $node = Test::Node->new(pipeline => {rejects_max => '2K', workers => 1});
    $node->append_events('a.jsonl', make_sale(), map { "{$_" } 1 .. 500);
    $node->run('run', 'a.jsonl');
    my @rejects = @{ $node->export_table('rejects') };
    my @stored_rejects = grep { $_->{payload} } @rejects;
    ok(@stored_rejects > 0 && @stored_rejects < 20, 'keeps the first bytes');
    is(@stored_rejects + sum0(map { $_->{detail} =~ /^(\d+) in this range/ } @rejects), 500, 'and counts the rest');
    like($rejects[-1]{position}, qr/:\d+-501$/, 'in ranges');
};

subtest 'an unhealthy source' => sub {
    my $node = create_node()->configure('source bad' => {kind => 'file', path => 'bad.jsonl'});
    $node->append_events('bad.jsonl', map { make_sale(store => undef, n => $_) } 1 .. 1000);
    $node->append_events('in/a.jsonl', make_sale());
    $node->start->wait_for_log(qr/Nothing from this source was committed/);
    my $status = $node->wait_for_events(counted => 1);
    is_deeply([$status->{events}{read}, !!$status->{healthy}], [1, !!0], 'a wrong mapping blocks no other source');
    $node->configure('source bad' => undef)->run_json('reload');
    ok($node->get_status->{healthy}, 'the problem clears when the source is removed');
    $node->append_events('in/a.jsonl', map { "{$_" } 1 .. 50);
    like($node->wait_for_events(rejected => 50)->{problems}[0], qr/source s rejects 100%/, 'a surge of rejects is unhealthy too');
};

done_testing;
