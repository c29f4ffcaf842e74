# A restore gives exactly what was committed, and accepts only an intact backup.
use v5.36;
use File::Path qw(remove_tree);
use Test::Events qw(make_sale);
use Test::More;
use Test::Node;
use Test::Util qw(from_json read_file seed_random);

note 'seed ', seed_random();

sub export_tables ($node, @where) {
    return {map { $_ => $node->get_output('export', $_, @where) } qw(sales stores velocity rejects)};
}
sub list_backups ($node, $directory = 'kept') { return glob $node->path("$directory/*.backup") }
sub delete_state ($node) { return remove_tree($node->path('tillring-state')) }

sub create_populated_node () {
    my $node = Test::Node->new(
        pipeline           => {dedupe => '1d'},
        'source tills'     => {kind   => 'file', path => 'in'},
        'dimension stores' => {path   => 'stores.csv'}
    );
    $node->put_file('stores.csv', "store_id,name,timezone\nA,Alder,Asia/Kolkata\n");
    $node->put_file('in/chain.jsonl', $node->get_output(qw(generate --count 60000 --stores 40 --span 9d --start 2024-02-25)));
    $node->append_events('in/tills.jsonl', make_sale(id => 1, amount => 5), make_sale(id => 2), 'junk', make_sale(amount => 'x'));
    $node->run('run', '--until-end');
    return $node;
}

subtest 'a restored state continues like the original' => sub {
    my $node = create_populated_node();
    my ($before, $status) = (export_tables($node), $node->get_status);
    like($before->{sales}, qr/Alder/, 'the original state has rows');
    my $backup = $node->run_json(backup => 'kept');
    is_deeply([list_backups($node)], [$backup->{path}], 'the backup is one file');
    is($node->get_status->{backup}{last}{path}, $backup->{path}, 'status reports the backup');

    delete_state($node);
    like($node->get_output(restore => 'kept'), qr/^Restored batch $status->{batch},/, 'a restore from a directory uses its newest backup');
    is_deeply(export_tables($node),           $before,           'every table is back');
    is_deeply($node->get_status->{events}, $status->{events}, 'with its counters');

    $node->append_events('in/tills.jsonl', make_sale(id => 1, amount => 5), make_sale(id => 3, amount => 10));
    $node->get_output('run', '--until-end');
    is($node->get_total(total_sales => store_id => 'A'), 16, 'only what is new is read');
    is($node->get_status->{events}{duplicate},           1,  'and a repeat is still known');
    $node->get_output(qw(rejects retry));
    is(scalar @{ $node->export_table('rejects') }, 2, 'a reject that is read again replaces its own row');

    my $refused_run = $node->run(restore => 'kept');
    is($refused_run->{exit}, 1, 'a state is never overwritten');
    like($refused_run->{stderr}, qr/not empty/, 'the error gives the reason');
    is($node->get_total(total_sales => store_id => 'A'), 16, 'the existing state is unchanged');
};

subtest 'damage is refused, and leaves nothing' => sub {
    my $node = create_populated_node();
    my $intact_path = $node->run_json(backup => 'kept')->{path};
    my $bytes = read_file($intact_path);
    my %damaged = (empty => '', extended => "$bytes\0", 'cut before its last block' => substr $bytes, 0, -22);
    for my $offset (0, 16, 17, 20, length($bytes) - 1, map { int rand length $bytes } 1 .. 8) {
        $damaged{"cut at $offset"} = substr $bytes, 0, $offset;
        substr $damaged{"changed at $offset"} = $bytes, $offset, 1, substr($bytes, $offset, 1) ^. "\x04";
    }
    for my $damage_name (sort keys %damaged) {
        my $run = $node->run(restore => $node->put_file('bad.backup', $damaged{$damage_name}), '--state', 'new');
        is_deeply([$run->{exit}, $run->{stderr} =~ /(damaged|has format).*Nothing was restored/ ? 1 : $run->{stderr},
                glob $node->path('new/*')], [1, 1], $damage_name);
    }
    truncate $node->run_json(backup => 'kept')->{path}, 1000;
    like($node->run(qw(restore kept --state new))->{stderr}, qr/incomplete.*before it is \Q$intact_path\E$/,
        'an older backup is suggested, but not restored automatically');
    is($node->run(restore => $intact_path, '--state', 'new')->{exit}, 0, 'the older backup can be restored by its path');
    like($node->run(qw(restore in --state other))->{stderr}, qr/no backup in/, 'a directory without backups is reported');
    is($node->run(backup => 's3://bucket')->{exit}, 2, 'another kind of URL is not taken for a directory');
};

subtest 'a kill leaves no partial backup or restore' => sub {
    my $node = create_populated_node();
    my $before = export_tables($node);
    is($node->run(backup => 'kept', $node->enable_crash_points('backup-rows-written'))->{wait_status}, 9, 'a backup is killed');
    is_deeply([list_backups($node)], [], 'the partial backup is not listed');
    $node->get_output(backup => 'kept');
    is_deeply([glob $node->path('kept/.*.part')], [], 'the next backup deletes the partial file');

    delete_state($node);
    is($node->run(restore => 'kept', $node->enable_crash_points('restore-filled'))->{wait_status}, 9, 'a restore is killed');
    is($node->run(qw(export sales))->{exit}, 1, 'nothing can be read');
    like($node->run(qw(run --until-end))->{stderr}, qr/restore into .* did not finish/, 'a run refuses the partial state');
    $node->get_output(restore => 'kept');
    is_deeply(export_tables($node), $before, 'and the next restore is whole');
};

subtest 'each backup of a busy daemon is one commit' => sub {
    my $node = Test::Node->new(pipeline => {trigger => '1ms', workers => 2, batch_events_max => 300},
        'source tills' => {kind => 'file', path => 'in'});
    $node->append_events('in/a.jsonl', map { make_sale(store => $_ % 50) } 1 .. 60_000);
    $node->start->wait_for_events(counted => 1);
    my @backup = map { $node->run_json(backup => 'kept') } 1 .. 4;
    my $socket = IO::Socket::UNIX->new(Peer => $node->get_socket_path);
    say {$socket} 'backup ', $node->path('kept');
    push @backup, from_json(scalar <$socket>);
    $node->stop;
    for my $backup (@backup) {
        delete_state($node);
        $node->get_output(restore => $backup->{path});
        is($node->get_total, $node->get_status->{events}{counted}, "batch $backup->{batch} has the rows of its events");
    }
    $node->configure(pipeline => {batch_events_max => undef})->get_output('run', '--until-end');
    is($node->get_total, 60_000, "the backup's source positions match its rows");
};

subtest '--restore with no directory of backups' => sub {
    my $node = Test::Node->new('source tills' => {kind => 'file', path => 'in'});
    $node->append_events('in/a.jsonl', make_sale());
    mkdir $node->path('unmounted');
    symlink 'unmounted/kept', $node->path('link');
    for my $destination (qw(unmounted/kept absent/kept link)) {
        like($node->configure(pipeline => {backup_to => $destination})->run(qw(run --restore --until-end))->{stderr},
            qr/Mount it or, for a first start, make it/, "$destination may be on a missing mount");
    }
    like($node->configure(pipeline => {backup_to => 'kept'})->run(qw(run --restore --until-end))->{stderr},
        qr/so this is a first start/, 'a missing directory beside other files means a first start');
    is(scalar(() = list_backups($node)), 1, 'the directory is created for the first backup');
};

subtest 'the timer' => sub {
    my $node = Test::Node->new(pipeline => {backup_to => 'kept', backup_every => '1s', backup_keep => 2},
        'source tills' => {kind => 'file', path => 'in'});
    my $append_and_back_up = sub ($events) {
        $node->append_events('in/a.jsonl', make_sale());
        $node->wait_for_events(counted => $events);
        return $node->wait_for_backup->{path};
    };
    $node->put_file('in/a.jsonl');
    my @unrelated_paths = map { $node->put_file("kept/$_") } 'notes.txt';
    $node->start('--restore');
    push @unrelated_paths, $node->put_file('kept/tillring-20200101T000000.000000Z-abc-timed.backup');
    $append_and_back_up->(1);
    push @unrelated_paths, $node->run_json(backup => 'kept')->{path};
    my @scheduled_paths = map { $append_and_back_up->($_) } 2, 3;
    is_deeply([sort glob $node->path('kept/*')], [sort @unrelated_paths, @scheduled_paths], 'prunes its own old backups, and nothing else');

    is($node->restart->get_status->{backup}{last}{path}, $scheduled_paths[-1], 'its last success outlives a restart');
    my $later = time + 2;
    $node->wait_for('a period to pass', sub { time > $later });
    is($node->get_status->{backup}{last}{path}, $scheduled_paths[-1], 'no backup is made while nothing changes');
    $node->stop;

    delete_state($node);
    $node->start('--restore');
    is($node->get_status->{events}{counted}, 3, '--restore takes the newest');
    $append_and_back_up->(4);
    ok(!-e $scheduled_paths[0], 'the restored state continues to prune the same series of backups');

    rename $node->path('kept'), $node->path('away');
    $node->put_file('kept');
    $node->append_events('in/a.jsonl', make_sale());
    $node->wait_for('a failure', sub { $node->get_status->{backup}{failure} });
    like($node->get_status->{problems}[0], qr/backups are failing: .*kept/, 'a failure shows');
    unlink $node->path('kept');
    ok($node->wait_for('health', sub { $node->get_status->{healthy} }), 'the problem clears when a retry succeeds');
};

done_testing;
