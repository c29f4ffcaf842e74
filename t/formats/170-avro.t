# Avro messages, with a schema file and behind a registry.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Kafka;
use Test::Node;
use Test::Registry;
use Test::Util qw(from_json seed_random to_json);
use Test::Wire qw(encode_avro_bytes encode_prefix encode_zigzag make_avro_record);

my $kafka = Test::Kafka->start_mock;
my $registry = Test::Registry->start;
my $decimal = {type => 'bytes', logicalType => 'decimal', precision => 10, scale => 2};
my $instant = {type => 'long', logicalType => 'timestamp-millis'};
my $time = encode_zigzag(1_793_441_664_000);
my $sale_schema = make_avro_record('Sale', store_id => 'string', event_time => $instant, amount => $decimal);

sub encode_cents ($cents) { return encode_avro_bytes(pack 's>', $cents) }
sub encode_sale ($store, $cents) { return encode_avro_bytes($store) . $time . encode_cents($cents) }

sub make_node ($messages, %keys) {
    return Test::Node->new('source tills' => $kafka->make_source_section($kafka->produce_to_new_topic($messages), %keys));
}

sub count_messages ($messages, %keys) {
    my $node = make_node($messages, schema_registry => $registry->get_url, %keys);
    $node->run('run', '--until-end');
    return $node;
}

sub get_totals ($node) { return {map { $_->{store_id} => 0 + $_->{total_sales} } @{ $node->export_table('sales') }} }

subtest 'decimals, with a schema file' => sub {
    my %bytes = (A => "\x03\x1e", B => "\xff\x6a", C => "\x00\x80", D => "\xff", E => "\xff" x 19 . "\x9c");
    my $node = make_node([map { encode_avro_bytes($_) . $time . encode_avro_bytes($bytes{$_}) } keys %bytes],
        format => 'avro', schema => 'sale.avsc');
    $node->put_file('sale.avsc', to_json($sale_schema));
    $node->get_output('run', '--until-end');
    is_deeply(get_totals($node), {A => 7.98, B => -1.5, C => 1.28, D => -0.01, E => -1}, 'are two\'s complement');

    $node->configure(pipeline => {state => 'other'})->put_file('sale.avsc', to_json(make_avro_record('Sale', amount => 'Cash')));
    my $run = $node->run('run', '--until-end');
    isnt($run->{exit}, 0, 'an invalid schema fails the run');
    like($run->{stderr}, qr/sale\.avsc.*the type "Cash" is not defined/, 'with the cause');
};

subtest 'each message is read by its writer\'s schema' => sub {
    my $line = make_avro_record('shop.Line', amount => [$decimal, 'null']);
    $registry->add_schema(1, $sale_schema)
        ->add_schema(2, make_avro_record('Sale', amount => $decimal, note => ['string', 'null'], event_time => $instant, store_id => 'string'))
        ->add_version('shop/line', 1, $line)->add_version('shop/line', 2, make_avro_record('shop.Line', amount => 'string'))
        ->add_schema(3, make_avro_record('shop.Receipt', store_id => 'string', event_time => $instant, lines => {type => 'array', items => 'Line'}),
            references => [['shop.Line', 'shop/line', 1]])
        ->add_schema(4, '{"type":"object"}', type => 'JSON')
        ->add_schema('61626364-6566-6768-696a-6b6c6d6e6f70', $sale_schema);
    my $item = encode_zigzag(0) . encode_cents(100);
    my $node = count_messages([
        encode_prefix(1) . encode_sale('A', 100),
        encode_prefix(2) . encode_cents(200) . encode_zigzag(1) . $time . encode_avro_bytes('B'),
        encode_prefix(1) . encode_sale('C', 300),
        encode_prefix(3) . encode_avro_bytes('D') . $time
            . encode_zigzag(-3) . encode_avro_bytes($item x 3) . encode_zigzag(1) . $item . encode_zigzag(0),
        encode_prefix(4) . '[' . make_sale(store => 'E', amount => 2) . ',' . make_sale(store => 'E', amount => 3) . ']',
        make_sale(store => 'F', amount => 6),
        "\1abcdefghijklmnop" . encode_sale('G', 700),
        {headers => {__value_schema_id => "\1abcdefghijklmnop"}, value => encode_sale('H', 800)},
    ]);
    is_deeply(get_totals($node), {A => 1, B => 2, C => 3, D => 4, E => 5, F => 6, G => 7, H => 8},
        'with reordered fields, a referenced version, sized blocks, JSON, a GUID and a header');
};

subtest 'messages of one block that take different branches' => sub {
    note('seed ' . seed_random());
    my $tags = {type => 'array', items => 'string'};
    $registry->add_schema(9, make_avro_record('Sale', flag => ['null', 'boolean', $tags], weight => 'double', store_id => 'string',
        event_time => $instant, amount => ['string', 'long', $decimal]));
    my (@messages, %expected, $expected_reject_count);
    for my $store (map {"S$_"} 1 .. 500) {
        my $amount = 1 + int rand 300;
        my $flag = ("\0", "\2\1", "\4\2" . encode_avro_bytes('tag') . "\0", "\x82\0\1")[rand 4];
        my $encoded_amount = ("\0" . encode_avro_bytes($amount), "\2" . encode_zigzag($amount), "\4" . encode_cents(100 * $amount))[rand 3];
        my $message = $flag . "\0" x 8 . encode_avro_bytes($store) . $time . $encoded_amount;
        my @damaged = (substr($message, 0, rand length $message), "$message\0", "\6$message", "\1$message");
        my $is_damaged = rand() < 0.2;
        push @messages, encode_prefix(9) . ($is_damaged ? $damaged[rand @damaged] : $message), encode_prefix(1) . encode_sale('other', 100);
        $is_damaged ? $expected_reject_count++ : ($expected{$store} = $amount);
    }
    my $node = count_messages([(encode_prefix(1) . encode_sale('other', 100)) x 2000, @messages]);
    is_deeply(get_totals($node), {other => 2500, %expected}, 'each has its own amount');
    is($node->get_status->{events}{rejected}, $expected_reject_count, 'and only the invalid ones are rejected');
};

subtest 'rejects' => sub {
    my $nested = make_avro_record('Node', store_id => 'string', next => ['null', 'Node']);
    $registry->add_schema(5, $nested)->add_schema(6, make_avro_record('Nulls', items => {type => 'array', items => 'null'}))
        ->add_schema(7, make_avro_record('Sale', shop => 'string', event_time => $instant, amount => $decimal));
    my $node = count_messages([
        (encode_prefix(1) . encode_sale('A', 100)) x 9,
        encode_prefix(7) . encode_sale('B', 798),
        encode_prefix(1) . substr(encode_sale('A', 100), 0, -1),
        encode_prefix(1) . encode_sale('A', 100) . 'x',
        encode_prefix(5) . "\0\2" x 200 . "\0\0",
        encode_prefix(6) . encode_zigzag(1 << 60) . "\0",
    ]);
    my @rejects = sort { ($a->{position} =~ /(\d+)$/)[0] <=> ($b->{position} =~ /(\d+)$/)[0] } @{ $node->export_table('rejects') };
    is_deeply(from_json($rejects[0]{payload}), {shop => 'B', event_time => '2026-10-31T10:14:24Z', amount => 7.98}, 'show the event as JSON');
    is_deeply([map {"$_->{reason}: $_->{detail}"} @rejects[1 .. 4]], [
        'malformed: the Avro message is truncated', 'malformed: the Avro message is longer than its schema allows',
        'too_large: the Avro message is nested more than 128 deep',
        'too_large: the Avro message exceeds the size limit when written as JSON'], 'name the cause');
    $node->configure('source tills' => {'expr.store' => 'coalesce(store_id, shop)'})->run('rejects', 'retry');
    is_deeply(get_totals($node), {A => 9, B => 7.98}, 'and can be retried');
};

subtest 'without a registry' => sub {
    is(count_messages([encode_prefix(7) . make_sale(amount => 5)], schema_registry => undef)->get_total, 5, 'JSON behind a prefix is read');
    like(make_node([encode_prefix(1) . encode_sale('A', 100)])->run('run', '--until-end')->{stderr},
        qr/set schema_registry/, 'Avro is refused, with the remedy');
    like(make_node(['x'], format => 'avro')->run('run', '--until-end')->{stderr}, qr/needs "schema" or "schema_registry"/,
        'and so is a format with no schema');
};

subtest 'keys and check' => sub {
    $registry->add_schema(8, make_avro_record('Key', shop => 'string'));
    my $message = {key => encode_prefix(8) . encode_avro_bytes('K'), value => encode_prefix(1) . encode_sale('A', 100)};
    my $node = count_messages([$message], 'expr.store' => q{kafka_key('shop')});
    is_deeply(get_totals($node), {K => 1}, 'kafka_key() reads an Avro key');
    $node = make_node([$message], schema_registry => $registry->get_url, 'field.amount' => 'total');
    my $run = $node->run('check');
    like("$run->{stdout}$run->{stderr}", qr/store_id, event_time, amount/, 'check lists the paths');
    ok(!-e $node->path('tillring-state'), 'and creates no state');
};

done_testing;
