# Dimension topics behind a registry, and errors that must hold back neither other rows nor other dimensions.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Kafka;
use Test::Node;
use Test::Registry;
use Test::Util qw(to_json);
use Test::Wire qw(encode_avro_bytes encode_bytes_field encode_prefix encode_zigzag make_avro_record);

my $kafka = Test::Kafka->start_mock;
my $registry = Test::Registry->start->add_schema(1, make_avro_record('Key', sku => 'long'))
    ->add_schema(2, make_avro_record('Product', category => 'string'))
    ->add_schema(3, 'syntax = "proto3"; message Product { string category = 1; }', type => 'PROTOBUF');

# Returns the categories of the skus 1 to 4, and the log.
sub load_products ($topic, $messages, %keys) {
    $kafka->create_topic($topic)->produce($topic, $messages);
    my $node = Test::Node->new('dimension products' => {brokers => $kafka->brokers, topics => $topic, %keys});
    my $run = $node->run('run', $node->append_events('in.jsonl', map { make_sale(store => "S$_", category => undef, sku => $_) } 1 .. 4));
    return ([map { $_->{category} } sort { $a->{store_id} cmp $b->{store_id} } @{ $node->export_table('sales') }], $run->{stderr});
}

sub make_message ($sku, $value) { return {key => encode_prefix(1) . encode_zigzag($sku), value => $value} }

my ($categories, $log) = load_products('mixed', [
    (map { make_message($_, encode_prefix(2) . encode_avro_bytes('Avro')) } 1 .. 4),
    make_message(2, encode_prefix(3) . "\0" . encode_bytes_field(1, 'Protobuf')), make_message(3, undef), make_message(4, encode_prefix(2) . "\x7f"),
], schema_registry => $registry->get_url);
is_deeply($categories, [qw(Avro Protobuf (unknown) Avro)], 'a topic may mix formats, and an invalid message leaves its key\'s last row');
like($log, qr/partition 0 offset 6: the Avro message is truncated/, 'that message is reported');

($categories) = load_products('changes', [
    (map { +{key => qq({"payload":{"sku":$_}}), value => '{"op":"r","after":{"category":"Old"}}'} } 1 .. 3),
    {key => '{"sku":2}', value => '{"op":"u","after":{"category":"New"}}'}, {key => '{"sku":3}', value => '{"op":"d"}'}, '{"ts_ms":1}',
], envelope => 'debezium');
is_deeply($categories, [qw(Old New (unknown) (unknown))], 'Debezium changes replace and delete rows');

subtest 'a file that is invalid at the start' => sub {
    my $node = Test::Node->new('dimension stores' => {path => 'stores.csv'}, 'dimension categories' => {path => 'categories.csv'},
        'source tills' => {kind => 'file', path => 'in.jsonl'});
    $node->put_file('stores.csv', "store_id,name\nA,Old\n");
    $node->put_file('categories.csv', "category,department\nDairy,Fresh\n");
    $node->append_events('in.jsonl', make_sale(store => 'A', category => 'Dairy'));
    $node->get_output('run', '--until-end');
    $node->put_file('categories.csv', "category,department\n,Fresh\n");
    $node->start->put_file('stores.csv', "store_id,name\nA,New\n");
    ok($node->wait_for('the new name', sub { $node->export_table('stores')->[0]{store_name} eq 'New' }), 'holds back no other dimension');
    is($node->export_table('sales')->[0]{department}, 'Fresh', 'keeps its last good rows');
    like(to_json($node->get_status), qr/categories\.csv/, 'and shows in status');
};

done_testing;
