# Backups under a gs:// prefix, against an emulator on loopback.
use v5.36;
use File::Path qw(remove_tree);
use Test::Events qw(make_sale);
use Test::More;
use Test::Node;
use Test::Storage;

my $storage = Test::Storage->start;
my $prefix = 'gs://backups/chain one';
my $node = Test::Node->new(
    pipeline => {backup_to => $prefix, backup_every => '1s', backup_keep => 1, backup_endpoint => $storage->origin,
        backup_credentials => $storage->write_credentials},
    'source tills' => {kind => 'file', path => 'in'}
);
$storage->run(put => "$prefix/notes.txt", stdin => 'mine');

$node->put_file('in/a.jsonl');
$node->start('--restore');
my $scheduled_backup;
for my $count (1, 2) {
    $node->append_events('in/a.jsonl', make_sale(amount => 5));
    $node->wait_for_events(counted => $count);
    $scheduled_backup = $node->wait_for_backup;
}
is_deeply([map { "gs://backups/$_" } @{ $storage->list_names }], ["$prefix/notes.txt", $scheduled_backup->{path}],
    'scheduled pruning keeps the newest backup and unrelated objects');

my $requested_path = $node->run_json(backup => 'gs://backups')->{path};
like($requested_path, qr{^gs://backups/tillring-}, 'the daemon makes a backup on request, also at the root of a bucket');
$node->stop;

remove_tree($node->path('tillring-state'));
$node->get_output(qw(run --restore --until-end));
is_deeply([$node->get_total, $node->get_status->{backup}{last}{path}], [10, $scheduled_backup->{path}], '--restore takes the newest');
is($node->run_json(restore => 'gs://backups', '--state', 'top')->{path}, $requested_path, 'a prefix is not searched below its own level');
is($node->run(backup => 'gs://backups/idle')->{exit}, 0, 'no daemon is needed');

$storage->run(put => $requested_path, stdin => substr $storage->run(get => $requested_path)->{stdout}, 0, -1);
like($node->run(restore => $requested_path, '--state', 'cut')->{stderr}, qr/is incomplete/, 'a partial object is refused');
like($node->run(restore => 'gs://backups/no.backup', '--state', 'cut')->{stderr}, qr/could not get .*404/,
    'a missing object is reported as missing');

subtest 'pruning' => sub {
    my $pruned = Test::Node->new(
        pipeline => {backup_to => 'gs://backups/pruned', backup_every => '1s', backup_keep => 1,
            backup_endpoint => $storage->origin, backup_credentials => $storage->write_credentials},
        'source tills' => {kind => 'file', path => 'in'}
    );
    $pruned->put_file('in/a.jsonl');
    $pruned->start;
    my $event_count = 0;
    my $make_backup = sub {
        $pruned->append_events('in/a.jsonl', make_sale());
        $pruned->wait_for_events(counted => ++$event_count);
        return $pruned->wait_for_backup->{path} =~ s{^gs://backups/}{}r;
    };
    my $retained = {status => 403, reason => 'retentionPolicyNotMet'};
    $storage->inject_faults(DELETE => {%$retained, always => 1});
    my @names = map { $make_backup->() } 1 .. 3;
    is($pruned->get_status->{backup}{failure}, undef, 'a retention policy causes no failure');
    is_deeply($storage->list_names('gs://backups/pruned/'), \@names, 'and keeps the backups');

    $storage->inject_faults(DELETE => $retained);
    push @names, $make_backup->();
    is_deeply([@{ $storage->get_history('deletion') }[-3 .. -1]], [@names[0 .. 2]], 'the oldest is deleted first');
    is_deeply($storage->list_names('gs://backups/pruned/'), [@names[0, 3]], 'and a refusal does not stop the others');
};

subtest 'check tries backup_to' => sub {
    my $names = $storage->list_names;
    like($node->get_output('check'), qr/^backup_to: writable/m, 'with enough permissions');
    is_deeply($storage->list_names, $names, 'and creates no object');
    $storage->inject_faults(token => {scope => 'https://www.googleapis.com/auth/devstorage.read_only'});
    my $run = $node->configure(pipeline => {backup_credentials => 'metadata'})->run('check');
    like("exit $run->{exit}: $run->{stderr}", qr/\Aexit 1: .*backup_to.*HTTP 403.*access scopes/s, "a VM's default scopes fail");
    $node->put_file('file');
    like($node->configure(pipeline => {backup_to => 'file/backups'})->run('check')->{stderr},
        qr/cannot write backups in .*Not a directory/, 'a directory that cannot be created fails');
};

done_testing;
