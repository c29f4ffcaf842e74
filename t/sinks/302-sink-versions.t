# A fresh state's rows replace those that a host with a faster clock left at the destination.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Kafka;
use Test::Process;
use Test::Sink::File;
use Test::Sink::Kafka;
use Test::Sink::Postgres;
use Test::Sink::Scenarios qw(create_sink_node);
use Test::Util qw(get_program_path to_json write_file);

my $future_version = (time + 86_400) * 1_000_000;
my $kafka = Test::Kafka->start_mock;

sub create_node ($sink, $amount, %keys) {
    my $node = create_sink_node($sink, %keys);
    $node->append_events('in/a.jsonl', make_sale(amount => $amount));
    return $node;
}

sub run_with_fresh_state ($sink, $amount) { return create_node($sink, $amount)->get_output('run', '--until-end') }

sub make_future_row ($sink) { return to_json({%{ $sink->read_rows('sales')->[0] }, version => 0 + $future_version}) }

my @cases = (
    [file => Test::Sink::File->new, sub ($sink) { write_file($sink->path . "/sales-$future_version-$future_version.jsonl", make_future_row($sink), "\n") }],
    [postgres => Test::Sink::Postgres->new, sub ($sink) { $sink->run_sql("UPDATE sales SET version = $future_version") }],
    [kafka    => Test::Sink::Kafka->new($kafka), sub ($sink) { $kafka->produce('sales', [make_future_row($sink)]) }],
);
for my $case (@cases) {
    my ($kind, $sink, $insert_future_row) = @$case;
    run_with_fresh_state($sink, 5);
    $insert_future_row->($sink);
    run_with_fresh_state($sink, 7);
    my ($highest) = sort { $b->{version} <=> $a->{version} } @{ $sink->read_rows('sales') };
    is($highest->{total_sales}, '7.0000', "$kind: the new row has the highest version");
    cmp_ok($highest->{version}, '>', $future_version, 'the new version is above the existing version');
}

subtest 'a search that fails' => sub {
    my $sink = $cases[-1][1];

    # Only a consumer rejects this property value.
    my $run = create_node($sink, 9, 'kafka.receive.message.max.bytes' => 2_000_000)->run('run', '--until-end');
    is($run->{exit}, 0, 'does not stop the sink');
    like($run->{stderr}, qr/could not look for the highest version in sales/, 'the sink logs a warning');
    ok((grep { $_->{total_sales} eq '9.0000' } @{ $sink->read_rows('sales') }), 'and delivers');
};

subtest 'a directory that may be written in but not listed' => sub {
    my @unprivileged = $> ? () : ('setpriv', '--bounding-set=-dac_override,-dac_read_search');
    plan skip_all => 'needs CAP_SETPCAP'
        if Test::Process->spawn([@unprivileged, get_program_path(), '--version'])->finish->{exit};
    my $sink = Test::Sink::File->new;
    my $node = create_node($sink, 9);
    chmod 0300, $sink->path;
    my $run = Test::Process->spawn([@unprivileged, get_program_path(), qw(run --until-end -c tillring.ini)], dir => $node->path)->finish;
    chmod 0700, $sink->path;
    is($run->{exit}, 0, 'is no failure') or diag $run->{stderr};
    $sink->assert_equals_export($node, 'and gets the rows');
};
done_testing;
