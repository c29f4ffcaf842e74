# Random expressions give DuckDB's results.  This needs no broker, but it installs DuckDB from PyPI.
use v5.36;
use Test::Events qw(expand_time);
use Test::Google;
use Test::More;
use Test::Node;
use Test::Process;
use Test::Util qw(from_json get_source_directory to_json);

my $python = Test::Google::prepare_python_env(bench => 'duckdb==2.0.1') . '/bin/python';
my ($batch_size, $batch_count, $row_count) = (50, $ENV{TILLRING_TEST_ROUNDS} // 8, 20);
my $oracle = from_json(Test::Process->spawn([$python, '-B', get_source_directory() . '/t/lib/standin/expression_oracle.py',
    $ENV{TILLRING_TEST_SEED} // 1, $batch_size * $batch_count, $row_count])->get_output);

# `a` and `b` are JSON numbers, and `c` is text that spells a number.
sub make_event ($case_index, $row_index) {
    my $event = to_json({%{ $oracle->{rows}[$row_index] }, case_index => 0 + $case_index,
        store_id => "$case_index/$row_index", event_time => expand_time('10:05'), amount => 1});
    return $event =~ s/"([ab])":"([-.\d]+)"/"$1":$2/gr;
}

# One run evaluates a batch of expressions: each event's store names a case and a row, and its category is the result.
while (my @cases = splice @{ $oracle->{cases} }, 0, $batch_size) {
    my $branches = join ' ', map { "WHEN $_ THEN ($cases[$_]{expression})" } keys @cases;
    my $node = Test::Node->new('source in' => {kind => 'file', path => 'in',
        'expr.category' => "'[' || coalesce(CASE case_index $branches END, 'NULL') || ']'"});
    for my $case_index (keys @cases) {
        $node->append_events('in/a.jsonl', map { make_event($case_index, $_) } 0 .. $row_count - 1);
    }
    $node->get_output('run', '--until-end');
    my %results = map { $_->{store_id} => $_->{category} } @{ $node->export_table('sales') };
    for my $case_index (keys @cases) {
        my $case = $cases[$case_index];
        is_deeply([map { $results{"$case_index/$_"} } 0 .. $row_count - 1], [map { "[$_]" } @{ $case->{results} }],
            $case->{expression});
    }
}

done_testing;
