# The BigQuery sink against bqemulator, which was written by others.  It knows nothing of upserts, so this checks
# only the making of tables and the wire format.  Tokens come from the stand-in.
use v5.36;
use HTTP::Tiny ();
use Math::BigFloat ();
use Test::Events qw(expand_time make_footfall make_sale);
use Test::Google;
use Test::More;
use Test::Process;
use Test::Sink::BigQuery;
use Test::Sink::Scenarios qw(create_sink_node);
use Test::Util qw(create_temp_directory from_json get_source_directory reserve_port to_json wait_until);

# bqemulator's requirements ask for tracing packages that pip cannot reconcile, and that it does not need.
my $python = do {
    local $ENV{PYTHON} = 'python3.14';    # orjson has no wheel for Python 3.15
    Test::Google::prepare_python_env('bqemulator-3.14' => qw(duckdb==2.0.1 fastapi==0.170.9 fastavro==1.16.0
        google-cloud-bigquery-storage==2.44.0 grpcio-health-checking==1.86.0 httpx==0.29.0 numpy==2.6.0 orjson==3.13.0
        prometheus-client==0.27.0 pyarrow==27.0.0 pydantic-settings==2.16.4 pytz==2026.6 sqlglot==30.11.0
        structlog==26.1.0 uvicorn==0.58.0));
    Test::Google::prepare_python_env(qw(bqemulator-3.14 --no-deps bqemulator==1.4.0)) . '/bin/python';
};

my $tokens = Test::Sink::BigQuery->new;
my ($rest, $grpc) = (reserve_port(), reserve_port());
my $emulator = Test::Process->spawn([$python, '-B', get_source_directory() . '/t/lib/standin/emulator.py', $rest, $grpc],
    dir => create_temp_directory());
my ($http, $project) = (HTTP::Tiny->new, "http://127.0.0.1:$rest/bigquery/v2/projects/shop");
wait_until('the emulator',
    sub { $http->get("$project/datasets")->{success} || !$emulator->is_running && die $emulator->stderr });

sub run_query ($sql) {
    my $reply = $http->post("$project/queries",
        {headers => {'Content-Type' => 'application/json'}, content => to_json({query => $sql, useLegacySql => \0})});
    my $rows = from_json($reply->{content})->{rows} or die $reply->{content};
    return [map { [map { $_->{v} } @{ $_->{f} }] } @$rows];
}

my $node = create_sink_node($tokens, location => 'EU', rest_endpoint => "http://127.0.0.1:$rest",
    grpc_endpoint => "http://127.0.0.1:$grpc");
$node->append_events('in/a.jsonl', make_sale(store => 'café "1"', amount => '-12.3456'), make_sale(store => 'z', amount => 0),
    make_footfall(count => 300));
my $run = $node->run('run', '--until-end');
is($run->{exit}, 0, 'the dataset and tables are made, and take the rows') or diag $run->{stderr}, $emulator->stderr;

my $sales = run_query(q{SELECT store_id, FORMAT_TIMESTAMP('%FT%TZ', window_start), total_sales, sale_lines, region
    FROM tills.sales ORDER BY store_id});
$_->[2] = Math::BigFloat->new($_->[2])->bstr for @$sales;
is_deeply($sales, [['café "1"', expand_time('10:00'), '-12.3456', 1, undef], ['z', expand_time('10:00'), 0, 1, undef]],
    'text, times, decimals, zeros and nulls read back through SQL');
is_deeply(run_query('SELECT SUM(footfall), COUNT(*) FROM tills.stores WHERE version > 0'), [[300, 3]], 'so do counts');

done_testing;
