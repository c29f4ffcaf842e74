# The scenarios that every sink must pass, with a postgres sink.
use v5.36;
use Test::More;
use Test::Sink::Postgres;
use Test::Sink::Scenarios qw(run_sink_scenarios);

run_sink_scenarios(Test::Sink::Postgres->new);

done_testing;
