# The scenarios that every sink must pass, with a file sink.
use v5.36;
use Test::More;
use Test::Sink::File;
use Test::Sink::Scenarios qw(run_sink_scenarios);

run_sink_scenarios(Test::Sink::File->new);

done_testing;
