# The BigQuery sink against a server that refuses, aborts, throttles and drops acknowledgements.
use v5.36;
use List::Util qw(sum0 uniq);
use Test::Events qw(make_sale);
use Test::More;
use Test::Sink qw(get_sink_status wait_for_delivery);
use Test::Sink::BigQuery;
use Test::Sink::Scenarios qw(create_sink_node deliver_events);

my $bigquery = Test::Sink::BigQuery->new;

sub create_node ($prefix, %keys) { return create_sink_node($bigquery, tables => 'sales', prefix => $prefix, %keys) }

sub assert_sales_delivered ($node, $prefix, $test_name) {
    return $bigquery->assert_equals_export($node, $test_name, prefix => $prefix, tables => ['sales']);
}

sub list_log_levels ($node) { return $node->read_log =~ /^\S+ (\w+) /mg }

sub list_categories ($prefix) { return [sort map { $_->{category} } @{ $bigquery->read_rows("${prefix}sales") }] }
sub count_appended_rows () { return sum0 @{ $bigquery->get_history('append') } }

# A node whose state holds several pages of rows that its sink has not seen.
sub create_node_with_backlog ($prefix) {
    my $node = create_node($prefix)->configure('sink out' => undef);
    $node->append_events('in/a.jsonl', map { make_sale(store => 'S' . $_ % 100, category => 'c' . int($_ / 100)) } 0 .. 17_999);
    $node->get_output('run', '--until-end');
    return $node->configure('sink out' => {%{ $bigquery->make_section }, tables => 'sales', prefix => $prefix});
}

subtest 'transient errors are not reported as problems' => sub {
    $bigquery->inject_faults(call => map { {code => $_} } (qw(NOT_FOUND PERMISSION_DENIED)) x 3);
    my $node = create_node('passing_')->start;
    deliver_events($node, make_sale(amount => 5));
    is($bigquery->count_pending_faults('call'), 0, 'a new table is waited for');

    for my $code (qw(CANCELLED UNKNOWN DEADLINE_EXCEEDED ABORTED UNAVAILABLE RESOURCE_EXHAUSTED INTERNAL)) {
        $bigquery->inject_faults(append => {code => $code, written => 1}, {code => $code, in_reply => 1});
        $bigquery->inject_faults(call => {code => $code});
        deliver_events($node, make_sale(amount => 7));
        is($bigquery->count_pending_faults('append') + $bigquery->count_pending_faults('call'), 0,
            "$code: unacknowledged, refused, and in a reply");
    }
    assert_sales_delivered($node, 'passing_', 'nothing is lost or doubled');

    $bigquery->inject_faults(append => {code => 'RESOURCE_EXHAUSTED', retry_ms => 400});
    $bigquery->inject_faults(call => {code => 'RESOURCE_EXHAUSTED', retry_ms => 400});
    deliver_events($node, make_sale());
    my ($throttled, $next) = @{ $bigquery->get_history('call') }[-2, -1];
    cmp_ok($next->{at} - $throttled->{at}, '>=', 0.4, "the server's retry delay is observed");

    $bigquery->expire_tokens;
    $bigquery->inject_faults(append => {code => 'ABORTED'});
    deliver_events($node, make_sale());
    isnt($bigquery->get_history('call')->[-1]{authorization}, $next->{authorization}, 'a token that is refused is replaced');
    assert_sales_delivered($node, 'passing_', 'and the rows arrive');
    is_deeply([uniq list_log_levels($node)], ['info'], 'no transient error is logged as a warning') or diag $node->read_log;
};

subtest 'a token is renewed before it expires' => sub {
    $bigquery->inject_faults(token => {expires_in => '0.2', always => 1});
    my $node = create_node('renewed_')->start;
    my $token = sub { deliver_events($node, make_sale()) && $bigquery->get_history('call')->[-1]{authorization} };
    my $first = $token->();
    ok($node->wait_for('a new token', sub { $token->() ne $first }),
        'on a new call, though the server takes the old one');
    $bigquery->inject_faults('token');
};

subtest 'persistent errors are reported, and the rows are kept' => sub {
    $bigquery->inject_faults(rest => {status => 503, reason => 'backendError'},
        {status => 403, reason => 'rateLimitExceeded'});
    my $node = create_node('lasting_')->start;
    deliver_events($node, make_sale());
    for my $code (qw(PERMISSION_DENIED INVALID_ARGUMENT UNAVAILABLE)) {
        $bigquery->inject_faults(append => {code => $code, always => 1});
        $node->append_events('in/a.jsonl', make_sale(category => $code));
        like($node->wait_for('a problem', sub { get_sink_status($node)->{problem} }),
            qr/lasting_sales: injected \($code\)/, $code);
        unlike($node->get_output('status', '--json') . $node->read_log, qr/SECRET|PRIVATE/, 'with no secret');
        $bigquery->inject_faults('append');
        wait_for_delivery($node);
        assert_sales_delivered($node, 'lasting_', 'the rows arrive once the fault is cleared');
    }
    ok((grep { $_ eq 'warning' } list_log_levels($node)), 'a persistent error is logged as a warning');
};

subtest 'a new column is waited for' => sub {
    my $node = create_node('column_');
    $node->append_events('in/a.jsonl', make_sale());
    $bigquery->inject_faults(append => ({code => 'INVALID_ARGUMENT', storage_error => 'SCHEMA_MISMATCH_EXTRA_FIELDS'}) x 6);
    is($node->run('run', '--until-end')->{exit}, 0, 'and is no fault in the settings');
    assert_sales_delivered($node, 'column_', 'the rows arrive');
    $bigquery->inject_faults('append');
};

subtest 'a REST permission or quota error is retried after a delay' => sub {
    for my $reason (qw(accessDenied quotaExceeded)) {
        my $before = @{ $bigquery->get_history('rest') };
        $bigquery->inject_faults(rest => {status => 403, reason => $reason});
        deliver_events(create_node("${reason}_")->start, make_sale());
        my ($refused, $next) = @{ $bigquery->get_history('rest') }[$before, $before + 1];
        cmp_ok($next - $refused, '>=', 1, $reason);
    }
};

subtest "the server's retry delay applies across delivery attempts" => sub {
    my $node = create_node('advised_')->start;
    deliver_events($node, make_sale());
    $bigquery->inject_faults(append => ({code => 'UNAVAILABLE'}) x 4, {code => 'RESOURCE_EXHAUSTED', retry_ms => 1500});
    deliver_events($node, make_sale());
    my ($throttled, $next) = @{ $bigquery->get_history('call') }[-2, -1];
    cmp_ok($next->{at} - $throttled->{at}, '>=', 1.5, 'when it comes with the last failure');

    $bigquery->inject_faults(append => {code => 'RESOURCE_EXHAUSTED', retry_ms => 600_000});
    $node->stop;
    $node->append_events('in/a.jsonl', make_sale());
    my $run = $node->run('run', '--until-end');
    like("exit $run->{exit}: $run->{stderr}", qr/\Aexit 1: .*RESOURCE_EXHAUSTED/s, 'and when it is longer than a try');
};

subtest 'an invalid row blocks no other row' => sub {
    $bigquery->inject_faults(row => {category => 'a'}, {category => 'c'});
    my $node = create_node('bad_')->start;
    my $status = deliver_events($node, (map { make_sale(category => $_) } qw(a b c d)),
        make_sale(category => 'old', time => '2001-01-01T00:00:00Z'));
    is_deeply(list_categories('bad_'), [qw(b d)], 'the others arrive');
    is($status->{rows_refused}, 3, 'status counts the refused');
    like(join("\n", map { $_->{reason} } @{ $status->{refused} }),
        qr/window_start is over ten years old.*not wanted/s, 'and says why');
    like($status->{problem}, qr/bad_sales refused 3 of its rows.*over ten years old/, 'status reports a problem');
    $bigquery->inject_faults('row');
    $node->wait_for('the retry', sub { get_sink_status($node)->{rows_refused} == 1 });
    is_deeply(list_categories('bad_'), [qw(a b c d)], 'rows arrive once the cause is gone');

    $node->stop;
    $node->configure('sink out' => {prefix => 'flat_', partitioning => 'none'})->get_output('run', '--until-end');
    assert_sales_delivered($node, 'flat_', 'a table without partitions takes any date');
};

subtest 'pages are sent without waiting for replies' => sub {
    my $node = create_node_with_backlog('piped_');
    my $before = count_appended_rows();
    $bigquery->inject_faults(append => {hold => 3}, {code => 'ABORTED'});
    $node->get_output('run', '--until-end');
    is(count_appended_rows() - $before, 18_000, 'after an abort, only unacknowledged pages are resent');
    assert_sales_delivered($node, 'piped_', 'all arrive');
};

subtest 'a bad row in a page that is in flight' => sub {
    my $node = create_node_with_backlog('flight_');
    $bigquery->inject_faults(row => {category => 'c7'});
    is(wait_for_delivery($node->start)->{rows_refused}, 100, 'is recorded as a failed row');
    is(@{ list_categories('flight_') }, 17_900, 'and the others arrive');
    $bigquery->inject_faults('row');
};

subtest 'large rows stay under the cap on a request' => sub {
    my $node = create_node('large_', tables => 'rejects');
    $node->append_events('in/a.jsonl', make_sale(), map { "{$_" . 'x' x 3_500_000 } 1 .. 3);
    is($node->run('run', '--until-end')->{exit}, 3, 'the run has rejects');
    is_deeply([map { length $_->{payload} } @{ $bigquery->read_rows('large_rejects') }], [(3_500_002) x 3],
        'which arrive whole');
};

done_testing;
