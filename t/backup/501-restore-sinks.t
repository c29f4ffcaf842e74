# The state is lost, restored from a backup that the sinks are ahead of, and caught up from Kafka.
use v5.36;
use File::Path qw(remove_tree);
use List::Util qw(all);
use Test::Events qw(make_sale);
use Test::Kafka;
use Test::More;
use Test::Node;
use Test::Util qw(from_json read_file seed_random);

note 'seed ', seed_random();
my %key_columns = (sales => [qw(window_start store_id category)], stores => [qw(window_start store_id)], velocity => ['store_id']);

my $kafka = Test::Kafka->start_mock;
$kafka->create_topic($_, 2) for 'tills', map { "out-$_" } keys %key_columns;
my $node = Test::Node->new(
    pipeline       => {backup_to => 'kept', backup_every => '1d'},
    'source tills' => $kafka->make_source_section('tills'),
    'sink files'   => {kind => 'file',  every => '50ms', path    => 'out'},
    'sink topics'  => {kind => 'kafka', every => '50ms', brokers => $kafka->brokers, prefix => 'out-'},
);

my $sent_count = 0;

sub produce_sales ($count) {
    my @sales = map { make_sale(store => int rand 20, time => sprintf('%02d:05', 8 + rand 6), category => int rand 3) } 1 .. $count;
    $kafka->produce('tills', \@sales, spread => 2);
    return $sent_count += $count;
}

sub wait_for_sinks () {
    $node->wait_for_events(counted => $sent_count);
    return $node->wait_for('the sinks', sub { all { $_->{lag_batches} == 0 } @{ $node->get_status->{sinks} } });
}

# Returns the rows that remain after upserting @lines by key and version.
sub apply_upserts ($table, @lines) {
    my %rows;
    for my $row (map { from_json($_) } @lines) {
        my $key = join '|', @$row{ @{ $key_columns{$table} } };
        $rows{$key} = $row if !$rows{$key} || ($row->{version} // 0) > ($rows{$key}{version} // 0);
    }
    delete $_->{version} for values %rows;
    return \%rows;
}

sub assert_all_outputs_exact ($scenario) {
    is($node->get_total, $sent_count, "$scenario: every sale is counted once");
    for my $table (sort keys %key_columns) {
        my $exported = apply_upserts($table, split /\n/, $node->get_output('export', $table, '--format', 'jsonl'));
        my @in_files = map { split /\n/, read_file($_) } glob $node->path("out/$table-*.jsonl");
        is_deeply(apply_upserts($table, @in_files), $exported, "$scenario: $table is exact in the files");
        is_deeply(apply_upserts($table, map { $_->{value} } @{ $kafka->consume("out-$table") }), $exported, 'and in Kafka');
    }
    return;
}

produce_sales(300);
$node->start;
wait_for_sinks();
$node->wait_for('the timed backup', sub { $node->get_status->{backup}{last} });
produce_sales(100);
wait_for_sinks();
$node->get_output(backup => 'kept');

# Many batches, so that the sinks hold higher batch numbers than the restored state will reach.
for (1 .. 8) {
    produce_sales(20);
    wait_for_sinks();
}
$node->crash;
remove_tree($node->path('tillring-state'));
produce_sales(200);
like($node->run(qw(run --restore --until-end))->{stderr}, qr/restored batch/, 'the backup is used');
assert_all_outputs_exact('sinks ahead of the backup');

# Now the backup holds rows that a sink has yet to get.
$node->configure(map { ("sink $_" => {every => '1h'}) } qw(files topics))->start;
wait_for_sinks();
produce_sales(50);
$node->wait_for('the last flush of the hour', sub { all { $_->{rows_written} } @{ $node->get_status->{sinks} } });
produce_sales(50);
$node->wait_for_events(counted => $sent_count);
$node->get_output(backup => 'kept');
ok((all { $_->{lag_batches} > 0 } @{ $node->get_status->{sinks} }), 'the sinks are behind');
$node->crash;
remove_tree($node->path('tillring-state'));
$node->get_output(qw(run --restore --until-end));
assert_all_outputs_exact('sinks behind the backup');

done_testing;
