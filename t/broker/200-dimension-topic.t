# What only a real broker can do to a dimension's topic: transactions, new partitions, deletion.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Kafka;
use Test::Node;

my $kafka = Test::Kafka->start_real->create_topic('stores', 1, 'cleanup.policy' => 'compact');
my $node = Test::Node->new(
    'dimension stores' => {brokers => $kafka->brokers, topics => 'stores'},
    'source tills'     => {kind    => 'file',          path   => 'in.jsonl'},
);

sub produce_store_name ($name, %options) {
    return $kafka->produce('stores', [{key => 'A', value => qq({"name":"$name"})}], %options);
}
sub get_store_name () { return $node->export_table('stores')->[0]{store_name} }

sub wait_for_store_name ($name) {
    return $node->wait_for("the name $name", sub { get_store_name() eq $name });
}

produce_store_name('Committed', transaction => 'commit');
produce_store_name('Aborted',   transaction => 'abort');
$node->append_events('in.jsonl', make_sale());
$node->start->wait_for_events(counted => 1);
is(get_store_name(), 'Committed', 'an aborted transaction at the end neither counts nor holds up the load');

$kafka->grow_topic('stores', 2);
produce_store_name('Moved', partition => 1);
ok(wait_for_store_name('Moved'), 'a key is followed to a new partition');

$kafka->delete_topic('stores');
$node->wait_for_log(qr/could not read topic "stores"/);
is(get_store_name(), 'Moved', 'a deleted topic leaves the last good rows in force');

$kafka->create_topic('stores', 1, 'cleanup.policy' => 'compact');
produce_store_name('Anew');
ok(wait_for_store_name('Anew'), 'a recreated topic is read again');

# The daemon is suspended after the deletion, or it would see the new topic while that is shorter than the old offset.
$kafka->create_topic('remade')->produce('remade', [{key => 'A', value => '{"name":"Old"}'}]);
$node->configure('dimension stores' => {topics => 'remade'})->restart;
wait_for_store_name('Old');
$kafka->delete_topic('remade');
$node->daemon->signal('STOP');
$kafka->create_topic('remade')->produce('remade', [map { +{key => $_, value => '{"name":"Remade"}'} } 'A' .. 'E']);
$node->daemon->signal('CONT');
ok(wait_for_store_name('Remade'), 'a topic that is made again and filled past the old offset is read from its start');

done_testing;
