# Kafka Connect and Debezium envelopes, in JSON and Avro.
use v5.36;
use Test::More;
use Test::Kafka;
use Test::Node;
use Test::Registry;
use Test::Util qw(to_json);
use Test::Wire qw(encode_avro_bytes encode_prefix encode_zigzag make_avro_record);

my $kafka = Test::Kafka->start_mock;
my $registry = Test::Registry->start;
my $time_us = 1_793_441_664_000_000;    # 2026-10-31T10:14:24
my $decimal = {name => 'org.apache.kafka.connect.data.Decimal', parameters => {scale => '4'}};
my $row_schema = {type => 'struct', fields => [
    {field => 'store_id', type => 'string'},
    {field => 'event_time', type => 'int64', name => 'io.debezium.time.MicroTimestamp'},
    {field => 'amount', type => 'bytes', %$decimal},
    {field => 'unit_price', type => 'struct', name => 'io.debezium.data.VariableScaleDecimal'},
    {field => 'lines', type => 'array', items => {type => 'struct', fields => [{field => 'amount', type => 'bytes', %$decimal}]}},
]};

sub make_row (%values) { return {store_id => 'A', event_time => $time_us, %values} }
sub wrap_row (%values) { return to_json({schema => $row_schema, payload => make_row(%values)}) }

sub count_messages ($topic, $messages, %keys) {
    $kafka->create_topic($topic)->produce($topic, $messages);
    my $node = Test::Node->new(pipeline => {timezone => 'Asia/Tokyo'}, 'source tills' => $kafka->make_source_section($topic, %keys));
    $node->run('run', '--until-end');
    return $node;
}

sub get_counts ($node) { return [@{ $node->get_status->{events} }{qw(counted rejected ignored)}] }

subtest 'connect' => sub {
    my $node = count_messages('connect', [
        wrap_row(amount => 'D0JA'), wrap_row(amount => '9934'),
        wrap_row(store_id => 'B', unit_price => {scale => 1, value => '/es='}),
        wrap_row(store_id => 'C', lines => [{amount => 'D0JA'}, {amount => 2.5}]),
        to_json(make_row(store_id => 'D', amount => 3)),
        wrap_row(amount => '7.98'), substr(wrap_row(amount => 'D0JA'), 0, -1), '{"schema":null,"payload":null}',
    ], envelope => 'connect');
    is_deeply([map { $node->get_total('total_sales', store_id => $_) } qw(A B C D)], [46.7, -53.3, 102.5, 3], 'decimals are read by the schema');
    is_deeply(get_counts($node), [5, 2, 1], 'invalid base64 and JSON are rejected, and a null payload is ignored');
    like($node->export_table('sales')->[0]{window_start}, qr/T01:00:00Z|T10:00:00\+09/, 'a timestamp with no zone is on the store\'s clock');
};

subtest 'connect with a registered JSON Schema' => sub {
    $registry->add_schema(1, {type => 'object', properties => {amount => {oneOf => [{type => 'null'},
        {type => 'string', title => $decimal->{name}, 'connect.parameters' => $decimal->{parameters}}]}}}, type => 'JSON');
    is(count_messages('registered', [encode_prefix(1) . to_json(make_row(amount => '9934'))],
        envelope => 'connect', schema_registry => $registry->get_url)->get_total, -53.3, 'decimals are read by that schema');
};

subtest 'debezium in JSON' => sub {
    my $schema = {type => 'struct', fields => [map { +{field => $_, %$row_schema} } qw(before after)]};
    my $wrap = sub ($id, %change) {
        return {key => to_json({schema => {type => 'struct'}, payload => {id => $id}}), value => to_json({schema => $schema, payload => \%change})};
    };
    my $node = count_messages('changes', [
        $wrap->(1, op => 'r', after => make_row(amount => '9934')),
        $wrap->(1, op => 'u', before => undef, after => make_row(amount => 'D0JA')),
        $wrap->(2, op => 'c', after => make_row(amount => 'D0JA')),
        {key => '{"id":2}', value => to_json({op => 'd', before => {store_id => '', event_time => 0}, after => undef})},
        {key => '{"id":3}', value => to_json({op => 'c', after => make_row(amount => '7.98')})},
        '{"ts_ms":1793441664000}', '{"op":"t","after":null}', '{"status":"BEGIN","data_collections":null}',
        to_json(make_row(amount => 1)),
    ], envelope => 'debezium');
    is($node->get_total, 107.98, 'changes replace and delete rows, with or without the schema');
    is_deeply(get_counts($node), [5, 1, 3], 'heartbeats, truncates and transaction markers are ignored');
    like($node->export_table('rejects')->[0]{detail}, qr/not a Debezium change.*envelope = connect/, 'a plain row is rejected');
};

subtest 'debezium in Avro' => sub {
    my $row = make_avro_record('Value', store_id => 'string', event_time => {type => 'long', 'connect.name' => 'io.debezium.time.MicroTimestamp'},
        amount => make_avro_record('io.debezium.data.VariableScaleDecimal', scale => 'int', value => 'bytes'));
    $registry->add_schema(2, make_avro_record('Envelope', before => ['null', $row], after => ['null', 'Value'], op => 'string'))
        ->add_schema($_, make_avro_record('Key', id => 'int')) for 3, 4;
    my $encode_row = sub ($tenths) { "\2" . encode_avro_bytes('A') . encode_zigzag($time_us) . encode_zigzag(1) . encode_avro_bytes(chr $tenths) };
    my $make_change = sub ($key_schema, $id, $change) { +{key => encode_prefix($key_schema) . encode_zigzag($id), value => $change && encode_prefix(2) . $change} };
    my $node = count_messages('avro', [
        (map { $make_change->(3, $_, "\0" . $encode_row->(10) . "\2c") } 1 .. 3),
        $make_change->(4, 1, "\0" . $encode_row->(25) . "\2u"), $make_change->(3, 2, $encode_row->(0) . "\0\2d"), $make_change->(3, 3, undef),
    ], envelope => 'debezium', schema_registry => $registry->get_url);
    is($node->get_total, 2.5, 'a key identifies its row under any schema id');
};

done_testing;
