# `generate` gives the same totals in every format, as files and as messages.
use v5.36;
use Test::More;
use IO::Compress::Gzip qw(gzip);
use Test::Kafka;
use Test::Node;
use Test::Process;
use Test::Registry;
use Test::Util qw(get_program_path read_file);

my $kafka = Test::Kafka->start_mock;
my $registry = Test::Registry->start;
my %schema_names = (avro => 'events.avsc', protobuf => 'events.proto');
my $schema_id = 0;

sub run_generate ($node, @options) { return Test::Process->spawn([get_program_path(), 'generate', @options], dir => $node->path)->get_output }

sub count_and_export ($node, @arguments) {
    $node->get_output('run', @arguments);
    return [map { $node->get_output('export', $_) } qw(sales stores)];
}

for my $options ([qw(--count 3000 --mixed)], [qw(--count 200 --shape receipts --local-times --mixed)]) {
    my $json_node = Test::Node->new;
    my $expected = count_and_export($json_node, $json_node->put_file('events.jsonl', run_generate($json_node, @$options)));
    for my $format (sort keys %schema_names) {
        my $node = Test::Node->new('source tills' => {kind => 'file', path => "events.$format", $format eq 'avro' ? () : (schema => $schema_names{$format})});
        $node->put_file("events.$format", run_generate($node, @$options, '--format', $format, '--schema', $schema_names{$format}));
        is_deeply(count_and_export($node, '--until-end'), $expected, "@$options: a file of $format");

        my $topic = 'events' . ++$schema_id;
        $kafka->create_topic($topic);
        $registry->add_schema($schema_id, read_file($node->path($schema_names{$format})), type => uc $format);
        run_generate($node, @$options, '--format', $format, '--schema-id', $schema_id, '--brokers', $kafka->brokers, '--topic', $topic);
        $node = Test::Node->new('source tills' => $kafka->make_source_section($topic, schema_registry => $registry->get_url));
        is_deeply(count_and_export($node, '--until-end'), $expected, "@$options: messages of $format");
    }
}

subtest 'files that end too early' => sub {
    my $node = Test::Node->new;
    my $container = run_generate($node, qw(--count 100 --format avro));
    my $run = $node->run('run', $node->put_file('cut.avro', substr $container, 0, -20));
    isnt($run->{exit}, 0, 'an Avro file is refused');
    like($run->{stderr}, qr/its Avro data is cut short/, 'with the cause');
    $node->get_output('run', $node->put_file('cut.avro', $container));
    is($node->get_status->{events}{counted}, 100, 'and counts once it is complete');

    $node = Test::Node->new('source tills' => {kind => 'file', path => 'cut.bin', schema => 'events.proto'});
    $node->put_file('cut.bin', substr run_generate($node, qw(--count 100 --format protobuf --schema events.proto)), 0, -9);
    $node->run('run', '--until-end');
    is_deeply([map { $_->{detail} } @{ $node->export_table('rejects') }], ['the Protobuf message is shorter than its length prefix'],
        'the last Protobuf message is rejected');
};

subtest 'a gzipped Avro container' => sub {
    my $node = Test::Node->new;
    my $container = run_generate($node, qw(--count 3000 --format avro));
    my $expected = count_and_export($node, $node->put_file('events.avro', $container));
    gzip(\$container, \my $compressed);
    $node->get_output('run', $node->put_file('copy.avro.gz', $compressed));
    is($node->get_status->{events}{counted}, 3000, 'is recognised as a copy of the plain file');

    $node = Test::Node->new;
    my $incomplete = substr $container, 0, -20;
    gzip(\$incomplete, \my $truncated);
    like($node->run('run', $node->put_file('events.avro.gz', $truncated))->{stderr}, qr/its Avro data is cut short/,
        'is refused if the container is incomplete');
    is_deeply(count_and_export($node, $node->put_file('events.avro.gz', $compressed)), $expected, 'and counts once it is complete');
};

subtest 'a file that is not an Avro container' => sub {
    my $bare_message = "\x04S1\x02\x04";
    for my $case (['events.bin', format => 'avro'], ['events.avro']) {
        my ($path, %keys) = @$case;
        my $node = Test::Node->new('source tills' => {kind => 'file', path => $path, %keys});
        $node->put_file($path, $bare_message);
        my $run = $node->run('run', '--until-end');
        is($run->{exit}, 1, "@$case: is refused");
        like($run->{stderr}, qr/\Q$path\E" as Avro: it is not a container file/, 'with the cause');
    }
};

done_testing;
