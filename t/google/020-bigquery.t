# The scenarios that every sink must pass, with a bigquery sink.
use v5.36;
use Test::More;
use Test::Sink::BigQuery;
use Test::Sink::Scenarios qw(run_sink_scenarios);

run_sink_scenarios(Test::Sink::BigQuery->new);

done_testing;
