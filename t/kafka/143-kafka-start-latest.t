# A daemon with start = latest records where it began even if no event arrives, so a recreated topic is detected.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Kafka;
use Test::Node;
use Test::Util qw(read_file);

my $timestamp_ms = 1_700_000_123_456;
my $kafka = Test::Kafka->start_mock->create_topic('sales')->produce('sales', [(make_sale()) x 5], timestamp_ms => $timestamp_ms);
my $node = Test::Node->new('source in' => $kafka->make_source_section('sales', start => 'latest'))->start;

# No command shows a checkpoint, but the commit record holds its message's timestamp as a MessagePack integer.
$node->wait_for('a commit of the first checkpoint',
    sub { index(read_file($node->path('tillring-state/commit')), pack 'Q>', $timestamp_ms) >= 0 });
ok($node->get_status->{sources}[0]{on_trial}, 'the source is still being validated');
$node->stop;

# The mock cluster cannot delete a topic, so a second cluster holds the recreated topic.
my $recreated = Test::Kafka->start_mock->create_topic('sales')->produce('sales', [(make_sale(amount => 10)) x 8]);
my $run = $node->configure('source in' => {brokers => $recreated->brokers})->run('run', '--until-end');
is($run->{exit}, 1, 'a run on the recreated topic fails');
like($run->{stderr}, qr/the topic was recreated/, 'and names the cause');
is($node->get_status->{events}{read}, 0, 'no event is read');
done_testing;
