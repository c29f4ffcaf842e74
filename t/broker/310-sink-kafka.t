# The Kafka sink against a real broker: the common scenarios, and what the mock cannot show.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Kafka;
use Test::Process;
use Test::Sink::Kafka;
use Test::Sink::Scenarios qw(create_sink_node deliver_events run_sink_scenarios);
use Test::Util qw(get_program_path read_file);

my $kafka = Test::Kafka->start_real('auto.create.topics.enable=true');
my $sink = Test::Sink::Kafka->new($kafka);

# A compacted topic rejects a message without a key.
sub is_compacted ($topic) {
    my $is_accepted = eval { $kafka->produce($topic, ['no key']) };
    return !$is_accepted && $@ =~ /validate record/;
}

subtest 'topics' => sub {
    my $node = create_sink_node($sink, prefix => 'shop.');
    $node->append_events('in/a.jsonl', make_sale(), make_sale(store => 'B'));
    $node->get_output('check');
    is_deeply($kafka->get_end_offsets('shop.sales'), [], 'check creates none');
    $node->get_output('run', '--until-end');
    is($kafka->consume('shop.sales')->[0]{key},
        '{"window_start":"2024-03-05T10:00:00Z","store_id":"A","category":"dairy"}', "a message has its row's key");
    ok(is_compacted('shop.sales'), 'the topic is compacted');

    $kafka->delete_topic('shop.sales')->create_topic('shop.sales', 3);
    $node->get_output('run', '--until-end');
    $sink->assert_equals_export($node, 'a topic that is made again is filled again', prefix => 'shop.');

    my $run = $node->configure('sink out' => {prefix => 'café '})->run('run', '--until-end');
    is($run->{exit}, 1, 'a prefix that Kafka does not allow fails');
    like($run->{stderr}, qr/prefix cannot make the topic "café/, 'the error names the prefix');
};

# A batch has its number of records at byte 57.
sub get_first_batch_size ($topic) { return unpack 'x57 N', read_file($kafka->get_first_segment_path($topic)) }

subtest "a new topic's first message is sent alone" => sub {
    my $node = create_sink_node($sink, prefix => 'first.', tables => 'sales');
    $node->append_events('in/a.jsonl', map { make_sale(store => $_) } 1 .. 50);
    $node->get_output('run', '--until-end');
    is(get_first_batch_size('first.sales'), 1, 'by the sink');
    for my $topic (map { "generated$_" } 1 .. 5) {
        Test::Process->spawn([get_program_path(), qw(generate --count 2000 --kafka batch.num.messages=3 --topic), $topic,
            '--brokers', $kafka->brokers])->get_output;
        is_deeply([get_first_batch_size($topic), $kafka->get_end_offsets($topic)], [1, [2000]], 'and by generate, which loses none');
    }
};

subtest 'a topic that is deleted under a connected sink' => sub {
    my $node = create_sink_node($sink, prefix => 'gone.', tables => 'sales', 'kafka.message.timeout.ms' => 4000)->start;
    deliver_events($node, make_sale());
    $kafka->delete_topic('gone.sales');
    deliver_events($node, make_sale(store => 'B'));
    $sink->assert_equals_export($node, 'is filled again', prefix => 'gone.', tables => ['sales']);
    ok(is_compacted('gone.sales'), 'and is compacted, though the broker would make it by itself');
};

subtest 'a row that is too large for its topic' => sub {
    $kafka->create_topic('small.rejects', 1, 'max.message.bytes' => 2000);
    my $node = create_sink_node($sink, prefix => 'small.', tables => 'rejects', 'kafka.compression.type' => 'none')->start;
    deliver_events($node, make_sale());
    my $status = deliver_events($node, (map { "{$_" } 1 .. 20), '{' . 'x' x 5000, '{' . 'x' x 2_000_000, '{last');
    is($status->{rows_refused}, 2, 'is refused, by the broker or by librdkafka');
    like($status->{problem}, qr/small\.rejects refused 2 of its rows.*too large/, 'status reports a problem');
    is(scalar keys %{ $sink->get_latest_rows('rejects', 'small.') }, 21, 'the other rows are delivered');
};

run_sink_scenarios($sink);

done_testing;
