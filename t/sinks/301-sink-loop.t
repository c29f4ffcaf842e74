# Behaviour that all sinks share, tested with a file sink: pacing, append mode, the cursor, and the failure timeout.
use v5.36;
use File::Path qw(remove_tree);
use Test::More;
use Test::Events qw(expand_time make_sale);
use Test::Sink qw(get_sink_status wait_for_delivery);
use Test::Sink::File;
use Test::Sink::Scenarios qw(create_sink_node deliver_events);
use Test::Util qw(read_file seed_random);

sub list_windows ($sink) { return [map { "$_->{store_id} " . substr $_->{window_start}, 11, 5 } @{ $sink->read_rows('sales') }] }

# This run takes ten seconds to time out, so it runs concurrently with the other subtests.
my $stopped_sink = Test::Sink::File->new->stop;
my $failing_node = create_sink_node($stopped_sink);
$failing_node->append_events('in/a.jsonl', make_sale(amount => 5));
my $failing_run = $failing_node->spawn('run', '--until-end');

subtest 'every' => sub {
    my $sink = Test::Sink::File->new;
    my $node = create_sink_node($sink, every => '1h')->start;
    $node->append_events('in/a.jsonl', make_sale());

    # The watermark follows in a batch of its own, which may have to wait for the hour.
    my $status = $node->wait_for('rows', sub { my $now = get_sink_status($node); $now->{rows_written} && $now->{batch} && $now });
    is_deeply([@$status{qw(kind rows_written rows_refused problem)}], ['file', 3, 0, undef], 'the first rows do not wait');
    $node->append_events('in/a.jsonl', make_sale());
    $node->wait_for('some lag', sub { $node->get_total == 2 && get_sink_status($node)->{lag_seconds} > 0 });
    is(scalar $sink->list_files('sales'), 1, 'later rows wait for the interval');
    is($node->stop->{exit}, 0, 'the daemon stops');
    $sink->assert_equals_export($node, 'the sink flushes at shutdown');

    my @written = ((stat $node->path('tillring-state/sinks/out'))[1], glob $sink->path . '/{*,.*}');
    $node->get_output('run', '--until-end');
    is_deeply([(stat $node->path('tillring-state/sinks/out'))[1], glob $sink->path . '/{*,.*}'],
        \@written, 'with no change, nothing is written');
};

subtest 'append' => sub {
    my $sink = Test::Sink::File->new;
    my $node = create_sink_node($sink, mode => 'append')->configure(pipeline => {late => 'drop'});
    my $run = sub (@events) {
        $node->append_events('in/a.jsonl', @events);
        return $node->run('run', '--until-end')->{exit};
    };
    $run->(make_sale(), make_sale(time => '11:05'), make_sale(store => 'B'));
    is_deeply(list_windows($sink), ['A 10:00'], 'only closed windows are sent');
    is($run->(make_sale(), make_sale(time => '11:10'), make_sale(store => 'B', amount => 2)), 3, 'a late event is rejected');
    is_deeply(list_windows($sink), ['A 10:00'], 'and nothing is sent again');
    $run->(make_sale(store => 'B', time => '12:30'), make_sale(store => 'C', time => '03:00'), make_sale(store => 'C', time => '04:01'));
    is_deeply(list_windows($sink), ['A 10:00', 'B 10:00', 'C 03:00'], 'each store goes by its own watermark');
    is($sink->read_rows('sales')->[1]{total_sales}, '3.0000', 'a row has its final total');
    is_deeply([map { $_->{store_id} } @{ $sink->read_rows('velocity') }], [qw(A B B C)], 'velocity goes as windows close');

    $node->configure('sink out' => {mode => 'update'});
    $run->();
    $sink->assert_equals_export($node, 'a change of mode starts over');
};

subtest 'the cursor' => sub {
    my $sink = Test::Sink::File->new;
    my $node = create_sink_node($sink, tables => 'sales');
    $node->append_events('in/a.jsonl', make_sale());
    my $run_and_count_rows = sub (@names) {
        my $log = $node->run('run', '--until-end')->{stderr};
        return ([map { scalar @{ $sink->read_rows($_) } } @names], $log);
    };
    $run_and_count_rows->();
    $node->configure('sink out' => {tables => 'sales, stores, sales'});
    is_deeply(($run_and_count_rows->(qw(sales stores)))[0], [1, 1], 'a table that is added is sent, and no other');

    my $bytes = read_file($node->path('tillring-state/sinks/out'));
    $node->put_file('tillring-state/sinks/out', $bytes ^. "\0" x 20 . "\1");
    my ($rows, $log) = $run_and_count_rows->('sales');
    like($log, qr/is damaged; sending every row again/, 'damage is noticed');
    is_deeply($rows, [2], 'the rows are sent once more');

    my $prefix = q{it's "é" \\};
    $node->configure('sink out' => {prefix => "${prefix}_"});
    is_deeply(($run_and_count_rows->("${prefix}_sales"))[0], [1], 'another prefix gets every row, and stays text');
    $node->configure('sink out' => {path => 'elsewhere/out'})->get_output('run', '--until-end');
    remove_tree($node->path('elsewhere'));
    $node->get_output('run', '--until-end');
    is(scalar(() = glob $node->path('elsewhere/out/*')), 2, 'a directory that was removed gets every row again');

    my $run = $node->configure('sink out' => {prefix => '../'})->run('run', '--until-end');
    is($run->{exit}, 1, 'a prefix cannot leave the directory');
    like($run->{stderr}, qr{prefix cannot hold "/"}, 'the error gives the reason');
};

subtest 'a reload that is undone after a crash' => sub {
    my $sink = Test::Sink::File->new;
    my $node = create_sink_node($sink)->configure('dimension stores' => {path => 'stores.csv'});
    my $name = sub ($text) { $node->put_file('stores.csv', "store_id,name\nA,$text\n") };
    $name->('Ash');
    $node->append_events('in/a.jsonl', make_sale());
    $node->get_output('run', '--until-end');

    # The sink is killed after it writes the new name, and the coordinator is suspended so that it cannot restart the sink.
    $name->('Alder');
    $sink->stop;
    $node->start($node->enable_crash_points('sink-acknowledged'));
    $node->wait_for('the reload', sub { $node->export_table('sales')->[0]{store_name} eq 'Alder' });

    # The coordinator notifies the sink of a commit before it next answers status.  Lag alone could come from an older batch.
    $node->wait_for('the commit notification', sub { get_sink_status($node)->{lag_seconds} });
    $node->daemon->signal('STOP');
    $sink->start;
    $node->wait_for('the kill', sub { !-e $node->path('points/sink-acknowledged') });
    $node->crash;
    is($sink->read_rows('sales')->[-1]{store_name}, 'Alder', 'the new name was written');
    $name->('Ash');
    $node->get_output('run', '--until-end');
    $sink->assert_equals_export($node, 'the old name is written again');
};

subtest 'random events and reloads, seed ' . seed_random() => sub {
    my $sink = Test::Sink::File->new;
    my $node = create_sink_node($sink)->configure(map { ("dimension $_" => {path => "$_.csv"}) } qw(stores categories));
    my $time = sub { expand_time(sprintf '%02d:%02d', rand 12, 30 * int rand 2) };
    my $versions = sub ($key) {
        my %from = map { ($time->() => 1) } 1 .. rand 3;
        return map { "$key,v" . int(rand 2) . ",$_" } '', sort keys %from;
    };
    for my $round (1 .. 8) {
        $node->put_file('stores.csv', "store_id,name,valid_from,timezone\n",
            map { $_ . (/^K/ ? ",Asia/Kolkata\n" : ",UTC\n") } map { $versions->($_) } qw(A B K));
        $node->put_file('categories.csv', "category,department,valid_from\n", map { "$_\n" } map { $versions->($_) } qw(x y));
        $node->append_events('in/a.jsonl',
            map { make_sale(store => (qw(A B K))[rand 3], category => (qw(x y))[rand 2], time => $time->()) } 1 .. 40 / $round);
        $node->get_output('run', '--until-end');
        $sink->assert_equals_export($node, "round $round");
    }
};

subtest 'a restore' => sub {
    my $sink = Test::Sink::File->new;
    my $node = create_sink_node($sink)->start;
    deliver_events($node, make_sale(), make_sale(store => 'B'));
    $node->get_output('backup', $node->path('backups'));
    deliver_events($node, make_sale()) for 1 .. 5;
    $node->stop;
    my $sent_count = @{ $sink->read_rows('sales') };

    $node->configure(pipeline => {state => 'restored'})->get_output('restore', $node->path('backups'));
    $node->append_events('in/a.jsonl', make_sale(amount => 100));
    $node->get_output('run', '--until-end');
    $sink->assert_equals_export($node, 'versions increase across a restore, though it takes fewer batches');
    is(@{ $sink->read_rows('sales') } - $sent_count, 3, 'the changed row is sent, and then both rows to reconcile the sink');
};

subtest 'an old copy of the state directory' => sub {
    my $sink = Test::Sink::File->new;
    my $node = create_sink_node($sink)->start;
    deliver_events($node, make_sale());
    $node->stop;
    is(system('cp', '-r', $node->path('tillring-state/'), $node->path('copy')), 0, 'is taken');
    $node->start;
    deliver_events($node, make_sale()) for 1 .. 5;
    $node->stop;

    $node->append_events('in/a.jsonl', make_sale(amount => 100));
    $node->configure(pipeline => {state => 'copy'})->get_output('run', '--until-end');
    $sink->assert_equals_export($node, 'and goes on with higher versions, though it takes fewer batches');
};

subtest 'retention waits for the sink' => sub {
    my $sink = Test::Sink::File->new->stop;
    my $node = create_sink_node($sink)->configure(pipeline => {retention => '31d'})->start;
    $node->append_events('in/a.jsonl', make_sale(), make_sale(store => 'B', time => '2024-06-01T10:00:00Z'));
    $node->wait_for('the cut-off', sub { $node->append_events('in/a.jsonl', make_sale(amount => 0)) && $node->get_status->{events}{rejected} });
    is($node->get_total, 2, 'the old window is kept meanwhile');
    $sink->start;
    $node->wait_for('the deletion', sub { $node->get_total == 1 });
    wait_for_delivery($node);
    is_deeply([sort map { $_->{store_id} } values %{ $sink->get_latest_rows('sales') }], [qw(A B)], 'the sink received the old window');
    $sink->assert_equals_export($node, 'and velocity loses those days there too', tables => ['velocity']);
};

subtest 'a bounded run, whose sink stays down' => sub {
    my $run = $failing_run->finish;
    is($run->{exit}, 1, 'fails');
    like($run->{stderr}, qr/\[sink out\] was not brought up to date: could not write in/, 'naming the sink and the cause');
    is($failing_node->run('check')->{exit}, 1, 'check fails too');
    $stopped_sink->start;
    $failing_node->get_output('check');
    is_deeply($stopped_sink->read_rows('sales'), [], 'check writes no row');
    $failing_node->get_output('run', '--until-end');
    $stopped_sink->assert_equals_export($failing_node, 'the next run delivers');
};

done_testing;
