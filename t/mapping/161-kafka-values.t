# Values that only a stream has: binary keys, and a decimal mark that cannot be found by searching a file.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Kafka;
use Test::Node;

my $kafka = Test::Kafka->start_mock;

sub create_node ($topic, %keys) { return Test::Node->new('source in' => $kafka->make_source_section($topic, %keys)) }
sub make_text_sale ($amount) { return make_sale(amount => \qq{"$amount"}) }
sub get_sales_by_store ($node) { return {map { $_->{store_id} => 0 + $_->{total_sales} } @{ $node->export_table('stores') }} }

subtest 'a binary key as the store' => sub {
    my @keys = (pack('N', 42), pack('Q>', 42), pack('N', 10), 'S1', "\x04S1", "\0\0\0\0\x07\x04S1", pack('V', 42), "\xfe\x81");
    $kafka->create_topic('keyed')->produce('keyed', [map { {key => $_, value => make_sale(store => undef, amount => 1)} } @keys]);
    my $node = create_node('keyed', 'expr.store' => 'kafka_key()');
    $node->run('run', '--until-end');
    is_deeply(get_sales_by_store($node), {42 => 2, 10 => 1, S1 => 1}, q{Kafka's integers are read as numbers});
    is(scalar(grep { $_->{detail} =~ /expr\.store: the Kafka key or header is binary.*schema_registry/ } @{ $node->export_table('rejects') }),
        4, 'and other bytes are rejected');
};

subtest 'a binary key as the id' => sub {
    $kafka->create_topic('ids')->produce('ids', [
        map({ {key => pack('N', $_), value => make_sale(event_id => $_, amount => $_)} } 1, 2), {key => pack('N', 1)},
        {key => "\x01\xfe", value => make_sale(amount => 4)}, {key => "\x01\xfe"},
    ]);
    my $node = create_node('ids', updates => 'on', 'expr.id' => 'coalesce(event_id, kafka_key())');
    $node->run('run', '--until-end');
    is($node->get_total, 2, 'a tombstone removes the sale with its integer or its bytes');
};

subtest 'a binary key in a dimension topic' => sub {
    $kafka->create_topic('products')->produce('products', [map { {key => $_, value => '{"category":"tea"}'} } pack('N', 4011), "\x04S1"]);
    $kafka->create_topic('skus')->produce('skus', [make_sale(category => undef, sku => 4011, amount => 2)]);
    my $node = create_node('skus')->configure('dimension products' => {brokers => $kafka->brokers, topics => 'products'});
    like($node->run('run', '--until-end')->{stderr}, qr/offset 1: sku is missing, and the Kafka key is binary/, 'is reported');
    is($node->get_total(total_sales => category => 'tea'), 2, 'unless it is an integer');
};

subtest 'three places' => sub {
    $kafka->create_topic('fuel')->produce('fuel', [make_text_sale('1.299'), make_sale(amount => 1.001)]);
    my $node = create_node('fuel');
    $node->run('run', '--until-end');
    is($node->get_total, 2.3, 'have a decimal point in a feed without decimal commas');

    $kafka->produce('fuel', [make_text_sale('1.000')]);
    $node->start->wait_for_events(counted => 3);
    $kafka->produce('fuel', [make_text_sale('3,50')]);
    ok($node->wait_for_log(qr/earlier numbers such as 1\.299.*recount/), 'a comma that follows them is reported');
};

subtest 'a decimal comma' => sub {
    $kafka->create_topic('euro')->produce('euro', [make_text_sale('1.299'), (make_text_sale(1)) x 500, make_text_sale('3,50')]);
    my $node = create_node('euro');
    $node->run('run', '--until-end');
    is($node->get_total, 503.5, 'among the first events makes an earlier 1.299 ambiguous');

    $kafka->produce('euro', [make_text_sale('2.499'), make_sale(amount => 0.125), make_sale(amount => 1.375)]);
    $node->run('run', '--until-end');
    is($node->get_total, 505, 'and so it stays after a restart, but for JSON numbers');

    $node->configure('source in' => {decimal => ','})->get_output('rejects', 'retry');
    is($node->get_total, 505 + 1299 + 2499, 'decimal decides');
};

done_testing;
