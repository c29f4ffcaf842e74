# Events with random schemas, written by fastavro and Google's protobuf library, which come from PyPI.
use v5.36;
use Math::BigFloat ();
use MIME::Base64 qw(decode_base64);
use Test::More;
use Test::Kafka;
use Test::Node;
use Test::Registry;
use Test::Serializers qw(spawn_serializer_script);
use Test::Util qw(from_json read_file seed_random to_json);

my $seed = seed_random();
my $schema_count = $ENV{TILLRING_TEST_LONG} ? 300 : 40;
note("seed $seed");
my $kafka = Test::Kafka->start_mock;
my $registry = Test::Registry->start;
my $node = Test::Node->new('source tills' => $kafka->make_source_section('sales', schema_registry => $registry->get_url));
spawn_serializer_script('random_events.py', 'write', $node->path, 0 + $seed, $schema_count)->get_output;
my $cases = from_json(read_file($node->path('cases.json')));

$registry->add_schema($_, $cases->{schemas}[$_ - 1]{text}, type => $cases->{schemas}[$_ - 1]{type}) for 1 .. $schema_count;
$kafka->create_topic('sales')->produce('sales', [map { decode_base64($_) } @{ $cases->{messages} }]);
$node->run('run', '--until-end');
is($node->get_total, Math::BigFloat->new($cases->{total})->bstr, 'the total equals that of the libraries\' values');

$node->put_file('rejects.json', to_json({map { $_->{position} =~ s/.*://r => $_->{payload} } @{ $node->export_table('rejects') }}));
like(spawn_serializer_script('random_events.py', 'compare', $node->path)->finish->{stdout}, qr/^[1-9]\d+ events are equal$/,
    'and so does every value of the events that rejects show');

for my $codec (sort keys %{ $cases->{container_totals} }) {
    my $file_node = Test::Node->new;
    $file_node->get_output('run', $node->path("$codec.avro"));
    is($file_node->get_total, Math::BigFloat->new($cases->{container_totals}{$codec})->bstr, "a container file with the codec $codec");
}

done_testing;
