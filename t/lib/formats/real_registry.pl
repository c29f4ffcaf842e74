# The test that t/long/registry runs.  Its arguments are Apicurio's jar and, optionally, a file of JSON lines to send.
use v5.36;
use HTTP::Tiny ();
use Test::More;
use Test::Events qw(make_sale);
use Test::Kafka;
use Test::Node;
use Test::Process;
use Test::Serializers qw(spawn_serializer_script);
use Test::Util qw(read_file reserve_port seed_random to_json wait_until);

my ($jar, $events_path) = @ARGV;
note('seed ' . seed_random());
my @events = $events_path ? split /\n/, read_file($events_path)
    : map { make_sale(store => 'S' . int rand 50, quantity => int rand 3, amount => sprintf '%.2f', rand(100) - 10) } 1 .. 5000;
my $json_node = Test::Node->new;
$json_node->get_output('run', $json_node->append_events('all.jsonl', @events));
my $expected = $json_node->get_output('export', 'sales');
my $first_count = int @events / 2;
my @halves = ($json_node->append_events('1.jsonl', @events[0 .. $first_count - 1]),
    $json_node->append_events('2.jsonl', @events[$first_count .. $#events]));

my $kafka = Test::Kafka->start_real;
my ($port, $management_port) = (reserve_port(), reserve_port());
my $url = "http://127.0.0.1:$port/apis/ccompat/v7";

sub start_registry () {
    my %properties = ('apicurio.storage.kind' => 'kafkasql', 'apicurio.kafkasql.bootstrap.servers' => $kafka->brokers,
        'quarkus.otel.sdk.disabled' => 'true', 'quarkus.http.host' => '127.0.0.1', 'quarkus.http.port' => $port,
        'quarkus.management.host' => '127.0.0.1', 'quarkus.management.port' => $management_port);
    my $process = Test::Process->spawn([qw(java -Xmx400m -XX:TieredStopAtLevel=1), (map {"-D$_=$properties{$_}"} keys %properties), '-jar', $jar],
        dir => $json_node->path);
    wait_until('the registry', sub { HTTP::Tiny->new(no_proxy => '127.0.0.1')->get("$url/subjects")->{success} });
    return $process;
}

sub produce_half ($format, $version) {
    return spawn_serializer_script('produce.py', $kafka->brokers, $url, $format, $format, $version, $halves[$version - 1])->get_output;
}

my $registry = start_registry();
my @formats = qw(avro protobuf);
my %nodes;
for my $format (@formats) {
    $kafka->create_topic($format, 4);
    produce_half($format, 1);
    $nodes{$format} = Test::Node->new(pipeline => {batch_events_max => 500},
        'source tills' => $kafka->make_source_section($format, schema_registry => $url));
    $nodes{$format}->start->wait_for_events(counted => 1);
    $nodes{$format}->crash;
    produce_half($format, 2);
}

$registry->signal('KILL')->finish;
for my $format (@formats) {
    my $node = $nodes{$format}->start;
    $node->wait_for('the outage in status', sub { to_json($node->get_status) =~ /could not fetch schema/ });
    is_deeply([@{ $node->wait_for_events(counted => $first_count)->{events} }{qw(counted rejected)}], [$first_count, 0],
        "$format: during the outage, the events of the stored schema count and the others wait");
}

$registry = start_registry();
for my $format (@formats) {
    my $node = $nodes{$format};
    $node->wait_for_events(counted => $first_count + 1);
    kill 'KILL', $node->get_worker_pids;
    is($node->wait_for_events(read => scalar @events)->{events}{rejected}, 0, "$format: nothing is rejected");
    ok($node->get_output('export', 'sales') eq $expected, "$format: the table equals that of the same events as JSON");
    note("$format: total_sales " . $node->get_total);
    $node->stop;
}

done_testing;
