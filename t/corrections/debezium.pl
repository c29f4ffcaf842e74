# debezium.pl JAR_DIRECTORY CHANGE_COUNT: Kafka Connect runs Debezium on a PostgreSQL table with the default replica
# identity.  Through random changes, kills and a second snapshot, the totals equal PostgreSQL's own GROUP BY.
# t/long/debezium fetches the jars and runs this.
use v5.36;
use Test::More;
use Test::Kafka;
use Test::Node;
use Test::Process;
use Test::Sink::Postgres;
use Test::Util qw(reserve_port seed_random wait_until);

my ($jar_directory, $change_count) = @ARGV;
my $round_count = 10;
note 'seed ', seed_random();

my $postgres = Test::Sink::Postgres->new;
$postgres->run_sql('ALTER SYSTEM SET wal_level = logical');
$postgres->stop->start;
$postgres->run_sql('CREATE TABLE sales (id int PRIMARY KEY, store_id text, event_time timestamptz, category text, amount numeric(12, 2))');

my $topic = 'shop.public.sales';
my $kafka = Test::Kafka->start_real->create_topic($topic, 3);
my $node = Test::Node->new(
    pipeline      => {window => '1h', workers => 2, shards => 4},
    'source shop' => $kafka->make_source_section($topic, envelope => 'debezium'),
);

sub write_properties ($name, %properties) {
    return $node->put_file($name, map { "$_=$properties{$_}\n" } sort keys %properties);
}

my %database = map { split /=/ } split ' ', $postgres->make_dsn;
my @properties = (
    write_properties(
        'worker.properties',
        'bootstrap.servers'            => $kafka->brokers,
        'listeners'                    => 'http://127.0.0.1:' . reserve_port(),
        'offset.storage.file.filename' => $node->path('connect.offsets'),
        'offset.flush.interval.ms'     => 1000,
        'plugin.discovery'             => 'service_load',
        map { ("$_.converter" => 'org.apache.kafka.connect.json.JsonConverter') } qw(key value)
    ),
    write_properties(
        'connector.properties',
        'name'              => 'shop',
        'connector.class'   => 'io.debezium.connector.postgresql.PostgresConnector',
        'plugin.name'       => 'pgoutput',
        'topic.prefix'      => 'shop',
        'database.hostname' => $database{host},
        map { ("database.$_" => $database{$_}) } qw(port user password dbname)
    ),
);

sub start_connect () {
    my $connect = Test::Process->spawn(
        [qw(java -Xmx384m -XX:TieredStopAtLevel=1 -cp), "$jar_directory/*", 'org.apache.kafka.connect.cli.ConnectStandalone', @properties]);
    wait_until('Debezium to stream', sub { $connect->stderr =~ /Processing messages/ || !$connect->is_running && die $connect->stderr, "\n" });
    return $connect;
}

# Every statement changes exactly one row.
my ($next_id, @live_ids) = (1);

sub make_values () {
    return sprintf q{'S%d', to_timestamp(%d), 'category %d', %.2f}, rand 20, 1_709_600_000 + rand 200_000, rand 8, rand(100) - 10;
}

sub make_change ($chance) {
    if ($chance < 0.45 || !@live_ids) {
        push @live_ids, $next_id++;
        return "INSERT INTO sales VALUES ($live_ids[-1], " . make_values() . ');';
    }
    my $index = int rand @live_ids;
    my $id = $live_ids[$index];
    return "UPDATE sales SET (store_id, event_time, category, amount) = (" . make_values() . ") WHERE id = $id;" if $chance < 0.8;
    return 'UPDATE sales SET id = ' . ($live_ids[$index] = $next_id++) . " WHERE id = $id;" if $chance < 0.85;
    splice @live_ids, $index, 1;
    return "DELETE FROM sales WHERE id = $id;";
}

sub apply_changes ($count) {
    my @statements = map { make_change(rand) } 1 .. $count;
    $postgres->run_sql(join '', splice @statements, 0, 500) while @statements;
    return;
}

sub assert_equal_totals ($name) {
    my $expected = join "\n", sort split /\n/, $postgres->run_sql(<<~'END');
        SELECT to_char(date_trunc('hour', event_time), 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), store_id, category, sum(amount)::numeric(20, 4), count(*)
        FROM sales GROUP BY 1, 2, 3
        END
    my $export_totals = sub {
        join "\n", sort map { join '|', @$_{qw(window_start store_id category total_sales sale_lines)} } @{ $node->export_table('sales') };
    };
    my $has_converged = eval { wait_until($name, sub { $export_totals->() eq $expected }) };
    return ok($has_converged, "$name: " . (1 + $expected =~ tr/\n//) . ' rows equal the GROUP BY') || diag $node->read_log;
}

apply_changes($change_count / $round_count);
my $connect = start_connect();
$node->start;
assert_equal_totals('the first snapshot');

for my $round (2 .. $round_count) {
    apply_changes($change_count / $round_count);
    if ($round % 2) {
        $node->crash;
        $node->start;
    } else {
        kill 'KILL', ($node->get_worker_pids)[0] // ();
    }
    next if $round != $round_count / 2;

    # A snapshot says nothing of deleted rows, so every delete must have been sent before the slot is dropped.
    assert_equal_totals('half of the changes');
    $connect->signal('KILL')->finish;
    unlink $node->path('connect.offsets');
    wait_until('the slot to be free', sub { $postgres->run_sql('SELECT active FROM pg_replication_slots') eq 'f' });
    $postgres->run_sql(q{SELECT pg_drop_replication_slot('debezium')});
    my $read_count = $node->get_status->{events}{read};
    $connect = start_connect();
    $node->wait_for_events(read => $read_count + @live_ids);
    assert_equal_totals('a second snapshot');
}
assert_equal_totals('all of the changes');
is($node->get_status->{events}{rejected}, 0, 'nothing is rejected');
$connect->signal('KILL')->finish;
$node->stop;

done_testing;
