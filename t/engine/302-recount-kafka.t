# recount from Kafka, against librdkafka's mock cluster.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Kafka;
use Test::Node;
use Test::Recount qw(assert_refusal format_range make_day_sales);
use Test::Registry;
use Test::Wire qw(encode_avro_bytes encode_prefix encode_zigzag make_avro_record);

my $kafka = Test::Kafka->start_mock;

sub create_node ($topic) {
    $kafka->create_topic($topic, 2)->produce($topic, [map { make_day_sales($_) } 1 .. 30], spread => 2);
    my $node = Test::Node->new(pipeline => {workers => 2}, 'source s' => $kafka->make_source_section($topic));
    $node->get_output('run', '--until-end');
    return $node->configure('source s' => {'field.category' => 'department'});
}

sub get_totals ($node) { return [map { $node->get_total(total_sales => category => $_) } qw(old new)] }

subtest 'stopped' => sub {
    my $node = create_node('stopped');
    $kafka->produce('stopped', [make_sale(amount => 1000, department => 'new')]);
    is($node->run_json('recount', format_range(5))->{events}, 10, 'one day of 30 reads only its own messages');
    is_deeply(get_totals($node), [29 * 55, 55], 'and not those after the committed offsets');
    is_deeply($kafka->get_group_offsets('tillring', 'stopped'), [150, 150], 'the consumer group is untouched');
    $node->get_output('run', '--until-end');
    $node->get_output('recount', format_range(1, 30));
    is_deeply(get_totals($node), [0, 30 * 55 + 1000], 'a late message is found');
    $node->configure('source s' => {topics => 'other'});
    assert_refusal($node, [format_range(5)], 1, qr{stopped/0, which no source in the settings reads}, 'a topic that is no longer read');
};

subtest 'running' => sub {
    my $node = create_node('running')->start;
    my $recount = $node->spawn('recount', format_range(5));
    my $count = 0;
    $kafka->produce('running', [make_sale(department => 'new')], partition => $count++ % 2) while $recount->is_running;
    is($recount->finish->{exit}, 0, 'the recount ends while messages arrive');
    $node->wait_for_events(counted => 300 + $count);
    is_deeply(get_totals($node), [29 * 55, 55 + $count], 'each counts once');

    $node->append_events('day.jsonl', make_day_sales(6, amount => 100));
    $node->get_output('recount', format_range(6), 'day.jsonl');
    $kafka->produce('running', [make_sale(time => '2024-03-06T10:00:00Z', amount => 10_000, department => 'new')]);
    $node->wait_for_events(counted => 301 + $count);
    $node->get_output('recount', format_range(1, 30));
    is_deeply(get_totals($node), [0, 29 * 55 + $count + 11_000], 'a file replaces a day of the topic for good, and later messages add to it');
};

subtest 'Avro, while the registry is down' => sub {
    my $schema = make_avro_record('Sale', store_id => 'string', event_time => 'long', amount => 'int');
    my $registry = Test::Registry->start->add_schema(1, $schema);
    $kafka->create_topic('avro')->produce('avro', [encode_prefix(1) . encode_avro_bytes('A') . encode_zigzag(1_709_632_800) . encode_zigzag(500)]);
    my $node = Test::Node->new('source s' => $kafka->make_source_section('avro', schema_registry => $registry->get_url));
    $node->get_output('run', '--until-end');
    $registry->stop;
    $node->configure('source s' => {amount_scale => '0.01'})->get_output('recount', format_range(5));
    is($node->get_total, 5, 'the stored schemas are used');
};

subtest 'Debezium' => sub {
    my $make_change = sub ($op, $id, $amount) { +{key => qq({"id":$id}), value => qq({"op":"$op","after":) . ($amount ? make_sale(amount => $amount) : 'null') . '}'} };
    $kafka->create_topic('changes')->produce('changes', [map { $make_change->(@$_) } [c => 1, 500], [c => 2, 700], [u => 1, 400], [d => 2, 0]]);
    my $node = Test::Node->new('source s' => $kafka->make_source_section('changes', envelope => 'debezium'));
    $node->get_output('run', '--until-end');
    $node->configure('source s' => {amount_scale => '0.01'})->get_output('recount', format_range(5));
    is($node->get_total, 4, 'only current rows count');
    $kafka->produce('changes', [$make_change->(u => 1, 900)]);
    $node->get_output('run', '--until-end');
    is($node->get_total, 9, 'and a later change subtracts what the recount added');
};

subtest 'deleted messages' => sub {
    my $node = create_node('deleted');

    # The mock keeps only the last 5 MB of a partition.
    $kafka->produce('deleted', [make_sale(time => '2024-04-01T10:00:00Z', padding => 'x' x 500_000)], partition => 0) for 1 .. 12;
    assert_refusal($node, [format_range(5)], 1, qr{Kafka no longer has offsets 20-24 of deleted/0}, 'are named');
    $node->get_output('recount', format_range(5), '--force');
    is_deeply(get_totals($node), [29 * 55, 30], '--force counts without them');
};

done_testing;
