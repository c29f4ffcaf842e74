# An unclean leader election on a real cluster.  Broker 2 misses the last messages of each partition and is then
# elected, so their offsets are used again.  All the topics and daemons share that one election.
use v5.36;
use Test::More;
use Math::BigFloat ();
use Test::Events qw(make_sale);
use Test::Kafka;
use Test::Node;

my $replicated_count = 1000;

# A reader races the producers to the new leader, separately in each of the 20 partitions of "overtaken".
my %topics = (
    overtaken => {partition_count => 20, lost_count => 10,   new_count => 50},
    refilled  => {partition_count => 1,  lost_count => 10,   new_count => 10},
    shortened => {partition_count => 1,  lost_count => 10,   new_count => 3},
    idle      => {partition_count => 1,  lost_count => 10,   new_count => 0},
    deep      => {partition_count => 1,  lost_count => 5000, new_count => 6000},
);
my @partitions = map { list_partitions($_) } sort keys %topics;

my $kafka = Test::Kafka->start_real('--cluster', 'unclean.leader.election.enable=true');
$kafka->create_replicated_topic($_, [([1, 2]) x $topics{$_}{partition_count}]) for keys %topics;
$kafka->create_replicated_topic('stores', [[1, 2]], 'cleanup.policy' => 'compact');
$kafka->create_replicated_topic('durable', [[1, 2, 3], [2, 3, 1], [3, 1, 2]]);

# Each partition has its own store, so that errors in two partitions cannot cancel out.
sub list_partitions ($topic) {
    return map { +{topic => $topic, partition => $_, store => "$topic-$_"} } 0 .. $topics{$topic}{partition_count} - 1;
}

my (%expected_totals, $expected_count);

# Returns $count sales for each partition of the topic, and adds them to the expected results.
sub make_sales ($topic, $count, $amount) {
    my @messages;
    for my $partition (list_partitions($topic)) {
        push @messages, ({partition => $partition->{partition}, value => make_sale(store => $partition->{store}, amount => $amount)}) x $count;
        $expected_totals{ $partition->{store} } += $count * $amount;
    }
    $expected_count += @messages;
    return \@messages;
}

sub produce_everywhere ($count, $amount) {
    $kafka->produce($_, make_sales($_, $count, $amount)) for sort keys %topics;
    return;
}

sub produce_durable_sales () {
    $kafka->produce('durable', [(make_sale()) x 300], spread => 3);
    return;
}

sub make_store_names (@names) {
    return [map { +{key => $_ ? "other-$_" : 'A', value => qq({"name":"$names[$_]"})} } keys @names];
}

sub create_node (%keys) {
    return Test::Node->new(pipeline => {workers => 1}, 'source tills' => $kafka->make_source_section(join(',', sort keys %topics), %keys))->start;
}

sub assert_exact_totals ($node, $name) {
    my $is_complete = eval { $node->wait_for_events(counted => $expected_count) };
    my %totals = map { $_->{store_id} => Math::BigFloat->new($_->{total_sales})->bstr } @{ $node->export_table('sales') };
    is_deeply(\%totals, \%expected_totals, $name) or diag $node->read_log;
    return $is_complete;
}

sub assert_truncations_listed ($node, $name) {
    my @gaps = sort map { join ' ', grep { defined } @$_{qw(topic partition cause first last)} } @{ $node->get_status->{sources}[0]{gaps} };
    my $describe_truncation = sub ($partition) {
        my $last_lost = $replicated_count + $topics{ $partition->{topic} }{lost_count} - 1;
        return "@$partition{qw(topic partition)} truncated $replicated_count $last_lost";
    };
    return is_deeply(\@gaps, [sort map { $describe_truncation->($_) } @partitions], $name);
}

my %nodes = (running => create_node(), 'on_gap = skip' => create_node(on_gap => 'skip'), suspended => create_node(), stopped => create_node());
my $durable_node = Test::Node->new('source tills' => $kafka->make_source_section('durable'))->start;

produce_everywhere($replicated_count, 1);
produce_durable_sales();
$kafka->produce('stores', make_store_names('Replicated'));
my $dimension_node = Test::Node->new('dimension stores' => {brokers => $kafka->brokers, topics => 'stores'},
    'source tills' => {kind => 'file', path => 'in.jsonl'});
$dimension_node->append_events('in.jsonl', make_sale());
$dimension_node->start->wait_for_events(counted => 1);

sub wait_for_store_name ($name) {
    return $dimension_node->wait_for("the store name $name", sub { $dimension_node->export_table('stores')->[0]{store_name} eq $name });
}

$kafka->wait_for_replicas($_) for keys %topics, 'stores';
$kafka->stop(2);
$kafka->produce($_, make_sales($_, $topics{$_}{lost_count}, 1)) for sort keys %topics;
produce_durable_sales();
$kafka->produce('stores', make_store_names('Lost'));
$_->wait_for_events(counted => $expected_count) for values %nodes;
wait_for_store_name('Lost');

# The suspended daemons always lose the race: their next fetch finds a log that has grown past their offsets.
$nodes{stopped}->stop;
my @suspended_groups = map { -$_->daemon->pid } $nodes{suspended}, $dimension_node;
kill 'STOP', @suspended_groups;

$kafka->kill_broker(1);

# These producers look for the new leader often, so they reach it at about the same time as the running daemons.
my %fast_retries = map { $_ => 100 } qw(topic.metadata.refresh.interval.ms reconnect.backoff.max.ms);
$fast_retries{'metadata.max.age.ms'} = 900_000;
my @producers =
    map { $kafka->open_client->start_producing($_, make_sales($_, $topics{$_}{new_count}, 100), properties => \%fast_retries) }
    grep { $topics{$_}{new_count} } sort keys %topics;
$kafka->start(2);
$_->finish_producing for @producers;
produce_durable_sales();
$kafka->produce('stores', make_store_names('Elected', 'Second', 'Third'));
kill 'CONT', @suspended_groups;
$nodes{stopped}->start;

for my $name (sort keys %nodes) {
    my $node = $nodes{$name};
    assert_exact_totals($node, "$name: lost sales stay counted, and each new sale counts once") or next;
    $node->wait_for('every truncation', sub { @{ $node->get_status->{sources}[0]{gaps} } >= @partitions });
    assert_truncations_listed($node, "$name: each truncation is listed");
    ok($node->wait_for('the problem to clear', sub { !$node->get_status->{sources}[0]{problem} }), "$name: no partition is stopped");
}
ok(wait_for_store_name('Elected'), 'a dimension applies the message at a reused offset');

# Broker 1 drops the lost messages from its own log, and leads again.
$kafka->start(1);
$kafka->wait_for_replicas($_) for keys %topics, 'durable';
$nodes{running}->restart;
produce_everywhere(20, 10_000);
produce_durable_sales();
for my $name (sort keys %nodes) {
    assert_exact_totals($nodes{$name}, "$name: reading continues when the first leader returns");
    assert_truncations_listed($nodes{$name}, "$name: and no truncation is added or forgotten");
}

$durable_node->wait_for_events(counted => 1200);
is_deeply([$durable_node->get_total, $durable_node->get_status->{sources}[0]{gaps}], [1200, []],
    'clean leader changes skip nothing, repeat nothing and list no gap');

done_testing;
