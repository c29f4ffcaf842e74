# Protobuf messages, behind a registry and with a .proto file or a descriptor set.
use v5.36;
use List::Util qw(shuffle);
use MIME::Base64 qw(encode_base64);
use Test::More;
use Test::Kafka;
use Test::Node;
use Test::Process;
use Test::Registry;
use Test::Util qw(from_json read_file seed_random);
use Test::Wire qw(encode_bytes_field encode_prefix encode_varint_field);

my $kafka = Test::Kafka->start_mock;
my $registry = Test::Registry->start;
my $time = encode_bytes_field(2, encode_varint_field(1, 1_793_441_664));
my $imports = 'syntax = "proto3"; import "google/protobuf/timestamp.proto"; import "google/type/money.proto";';
my $header = 'string store_id = 1; google.protobuf.Timestamp event_time = 2;';
my $shop = <<"END";
$imports package shop;
message Sale { $header int32 amount = 3; optional int32 quantity = 4; }
message Door { $header int32 count = 3; string type = 4; }
message Till {
  message Refund { enum Kind { RETURN = 0; SALE = 1; } $header int32 amount = 3; Kind type = 4; }
}
END

sub encode_event ($store, @fields) { return join '', encode_bytes_field(1, $store), $time, @fields }
sub encode_money ($units, $nanos) { return encode_bytes_field(1, 'EUR') . encode_varint_field(2, $units) . encode_varint_field(3, $nanos) }

sub make_node ($messages, %keys) {
    return Test::Node->new('source tills' => $kafka->make_source_section($kafka->produce_to_new_topic($messages), %keys));
}

sub count_messages ($messages, %keys) {
    my $node = make_node($messages, schema_registry => $registry->get_url, %keys);
    $node->run('run', '--until-end');
    return $node;
}

sub get_column ($node, $table, $column) { return {map { $_->{store_id} => 0 + $_->{$column} } @{ $node->export_table($table) }} }

subtest 'message indexes and zeros' => sub {
    $registry->add_schema(1, $shop, type => 'PROTOBUF');
    my $node = count_messages([
        encode_prefix(1) . "\0" . encode_event('zero'),
        encode_prefix(1) . "\0" . encode_event('none', encode_varint_field(3, 5), encode_varint_field(4, 0)),
        encode_prefix(1) . "\0" . encode_event('last', encode_varint_field(3, 5), encode_varint_field(3, 6), encode_bytes_field(99, 'unknown')),
        encode_prefix(1) . "\2\2" . encode_event('door', encode_bytes_field(4, 'footfall')),
        encode_prefix(1) . "\4\4\0" . encode_event('refund', encode_varint_field(3, 4)),
        encode_prefix(1) . "\2\6" . encode_event('index'),
        encode_prefix(1) . "\0" . encode_event('wire', encode_bytes_field(3, '5')),
    ], 'type.return' => 'RETURN');
    is_deeply(get_column($node, 'sales', 'total_sales'), {zero => 0, none => 5, last => 6, refund => -4},
        'an unset amount is 0, an unset enum is its first symbol, and the last value of a field wins');
    is_deeply([@{ get_column($node, 'sales', 'units') }{qw(zero none)}], [1, 0], 'an unset optional is absent, and one set to 0 is 0');
    is($node->get_status->{events}{counted}, 5, 'a footfall of 0 counts');
    is_deeply([sort map { $_->{detail} } @{ $node->export_table('rejects') }],
        ['the Protobuf message has a field whose wire type differs from its schema', 'the Protobuf message has a message index that is not in its schema'],
        'a wrong index or wire type is rejected');
};

subtest 'Money, with a reference' => sub {
    $registry->add_version('line', 3, "$imports message Price { google.type.Money total = 1; } message Line { Price price = 1; }", type => 'PROTOBUF')
        ->add_schema(2, "$imports import \"shop/line.proto\"; message Receipt { $header repeated Line lines = 3; Price price = 4; string sku = 5; }",
            type => 'PROTOBUF', references => [['shop/line.proto', 'line', 3]]);
    my ($gain, $loss) = map { encode_bytes_field(1, encode_money(@$_)) } [7, 980_000_000], [0, -500_000_000];
    my $lines = join '', map { encode_bytes_field(3, encode_bytes_field(1, $_)) } $gain, $loss;
    my $node = count_messages([map { encode_prefix(2) . "\0$_" }
        encode_event('A', $lines),
        encode_event('replaced', encode_bytes_field(1, 'B'), $lines),
        encode_event('drop', encode_bytes_field(4, $gain)),
        encode_event('single', encode_bytes_field(4, $gain), encode_bytes_field(5, '4011')),
        encode_event('', encode_bytes_field(4, $gain), encode_bytes_field(5, '4011'))],
        'field.amount' => 'price.total', line_where => q{price.total.currency_code = 'EUR'});
    is_deeply([map { $node->get_total('total_sales', store_id => $_) } qw(A B drop single)], [7.48, 7.48, 0, 7.98],
        'lines add up, and without lines only a message that names a product has an amount');
    is_deeply(from_json($node->export_table('rejects')->[0]{payload}), {store_id => '', event_time => '2026-10-31T10:14:24Z', sku => '4011',
        price => {total => 7.98, 'total.currency_code' => 'EUR', 'total.units' => 7, 'total.nanos' => 980_000_000}}, 'a reject shows JSON');
};

subtest 'messages of one block that differ in their fields' => sub {
    note('seed ' . seed_random());
    # The tags of fields 16 and 32 differ only in their second byte.
    $registry->add_schema(4, "$imports message Sale { $header oneof paid { int32 amount = 16; int32 points = 3; } optional int32 quantity = 32; }",
        type => 'PROTOBUF');
    my (@messages, %expected_sales, %expected_units, $expected_reject_count);
    for my $store (map {"S$_"} 1 .. 500) {
        my ($amount, $quantity) = map { 1 + int rand $_ } 100_000, 3;
        my @fields = (encode_bytes_field(1, $store), $time, encode_varint_field(16, $amount));
        push @fields, encode_varint_field(32, $quantity) if $quantity > 1;
        push @fields, grep { rand() < 0.3 } encode_bytes_field(7, 'unknown'), encode_varint_field(48, 9), encode_varint_field(48, 8);
        my $replaced = ('', '', encode_varint_field(16, 7), encode_varint_field(3, 7))[rand 4];
        my $message = encode_prefix(4) . "\0" . $replaced . join '', shuffle @fields;
        my $damage = (('') x 12, "\x80", "\xff", encode_varint_field(3, 7), substr encode_bytes_field(7, 'cut'), 0, -1)[rand 16];
        push @messages, $message . $damage;
        if (length $damage) {
            $expected_reject_count++;
        } else {
            ($expected_sales{$store}, $expected_units{$store}) = ($amount, $quantity);
        }
    }
    my $node = make_node([(encode_prefix(4) . "\0" . encode_event('first', encode_varint_field(16, 1))) x 2000, @messages],
        schema_registry => $registry->get_url);
    $node->run('run', '--until-end');
    is_deeply(get_column($node, 'sales', 'total_sales'), {first => 2000, %expected_sales}, 'each has its own amount');
    is_deeply(get_column($node, 'sales', 'units'), {first => 2000, %expected_units}, 'and quantity');
    is($node->get_status->{events}{rejected}, $expected_reject_count, 'and only the invalid ones are rejected');
};

subtest 'schema files' => sub {
    my $node = make_node([encode_event('A', encode_varint_field(3, 5))], format => 'protobuf', schema => 'shop.proto');
    $node->put_file('shop.proto', $shop =~ s/import "google.type.money.proto";//r);
    like($node->run('run', '--until-end')->{stderr}, qr/"message" must name.*shop\.Sale, shop\.Door/, 'several types need "message"');
    $node->configure('source tills' => {message => 'Sale'})->get_output('run', '--until-end');
    is($node->get_total, 5, 'a .proto file');

    Test::Process->spawn([qw(protoc --descriptor_set_out=shop.desc shop.proto)], dir => $node->path)->get_output;
    $node->configure(pipeline => {state => 'second'}, 'source tills' => {schema => 'shop.desc', message => 'shop.Sale'})->get_output('run', '--until-end');
    is($node->get_total, 5, 'a descriptor set');

    my $descriptor = read_file($node->path('shop.desc')) =~ s/^\x0a[\x80-\xff]*.//sr;
    $registry->add_schema(3, encode_base64($descriptor, ''), type => 'PROTOBUF');
    is(count_messages([encode_prefix(3) . "\0" . encode_event('A', encode_varint_field(3, 5))])->get_total, 5, 'a descriptor from the registry');

    $node->configure(pipeline => {state => 'third'}, 'source tills' => {schema => 'shop.proto'})->put_file('shop.proto', 'message {');
    like($node->run('run', '--until-end')->{stderr}, qr/protoc: .*shop\.proto:1:9/, 'a syntax error has its position');
};

done_testing;
