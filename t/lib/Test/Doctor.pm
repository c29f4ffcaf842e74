# Runs "tillring doctor" on a Test::Node, and checks its findings.
package Test::Doctor;

use v5.36;
use Exporter qw(import);
use List::Util qw(first);
use Test::More;

our @EXPORT_OK = qw(assert_finding find_finding list_conditions run_advised_recount);

# Conditions of the host that runs the tests are excluded, unless they are in @included.
sub list_conditions ($node, @included) {
    my %is_excluded = map { $_ => 1 } qw(cpu_throttling filling_disk memory_pressure network_disk slow_disk);
    delete @is_excluded{@included};
    return [grep { !$is_excluded{$_} } map { $_->{condition} } @{ $node->run_json('doctor')->{findings} }];
}

# Returns the finding for $condition, or undef.
sub find_finding ($node, $condition) {
    return first { $_->{condition} eq $condition } @{ $node->run_json('doctor')->{findings} };
}

# Waits for $condition, calling $before_poll before each poll, and matches the finding's text against $pattern.
sub assert_finding ($node, $condition, $pattern, $before_poll = sub { }) {
    my $find_condition = sub {
        $before_poll->();
        return find_finding($node, $condition);
    };
    my $finding = $node->wait_for("the doctor to find $condition", $find_condition);
    return like("@$finding{qw(summary evidence remedy)}", $pattern, $condition);
}

# Runs the recount command in the remedy of the stale_totals finding, and returns $node.
sub run_advised_recount ($node) {
    $node->get_output(split ' ', find_finding($node, 'stale_totals')->{remedy} =~ s/.*tillring //r);
    is(find_finding($node, 'stale_totals'), undef, 'the advised recount clears the finding');
    return $node;
}

1;
