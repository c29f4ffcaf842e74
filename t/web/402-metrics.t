# /metrics, /healthz and the alert rules, judged by Prometheus's own promtool.
use v5.36;
use List::Util qw(uniq);
use Test::More;
use Test::Events qw(format_iso_time make_sale);
use Test::Node;
use Test::Process;
use Test::Util qw(get_source_directory read_file);
use Test::Web;

sub run_promtool ($input, @arguments) {
    my $run = Test::Process->spawn(['promtool', @arguments], stdin => $input)->finish;
    return $run->{wait_status} ? "$run->{stdout}$run->{stderr}" : 'passed';
}

my $node = Test::Node->new(pipeline => {idle => '1s'});
my $web = Test::Web->start($node);
sub get_samples () { return {$web->get('/metrics')->{content} =~ /^tillring_(\S+) (\S+)$/mg} }

my %offset_s = (A => 0, B => 0, C => 0, fast => 1200, slow => -1200);
my $append_sales = sub (@stores) { $node->append_events('in/a.jsonl', map { make_sale(store => $_, time => format_iso_time(time + ($offset_s{$_} // 0))) } @stores) };
$append_sales->('quiet', keys %offset_s);
$node->append_events('in/a.jsonl', '{');
$node->wait_for_events(read => 7);

my $text = $web->get('/metrics')->{content};
is(run_promtool($text, qw(check metrics)), 'passed', 'the metrics keep to the conventions');
is_deeply([@{ get_samples() }{qw(events_read_total events_counted_total rejects_total{reason="malformed"} healthy stores stores_drifting)}],
    [7, 6, 1, 1, 6, 1], 'the metrics have the right values; one old event is no evidence of a slow clock');

$node->wait_for('a silent store and a slow clock', sub { $append_sales->(keys %offset_s); "@{ get_samples() }{qw(stores_silent stores_drifting)}" eq '1 2' });
my %flagged = map { $_->{store_id} => ($_->{silent_s} ? 'silent' : sprintf '%.0f', $_->{drift_s} / 600) } @{ $web->get_json('/api/chain')->{flagged} };
is_deeply(\%flagged, {quiet => 'silent', fast => 2, slow => -2}, 'the API names the silent store and the wrong clocks');

my $rules = get_source_directory() . '/etc/alerts.yml';
is(run_promtool('', qw(check rules), $rules), 'passed', 'the alert rules are valid');
is(run_promtool('', qw(test rules), get_source_directory() . '/t/web/402-alerts.yml'), 'passed', 'and fire when they should');
my @served = $text =~ /^# TYPE (\w+)/mg;
my %is_served = map { $_ => 1 } @served;
is_deeply([grep { !$is_served{$_} } uniq read_file($rules) =~ /\b(tillring_\w+)/g], [], 'the rules use only metrics that exist');
my $manual = read_file(get_source_directory() . '/docs/api.md');
is_deeply([grep { $manual !~ /`$_[`{]/ } map { s/^tillring_//r } @served], [], 'the manual lists every metric');

my $stream = $web->open_stream('/api/chain/stream');
$node->append_events('in/a.jsonl', ('{') x 5000);
ok($node->wait_for('/healthz to fail', sub { $web->get('/healthz')->{status} == 503 }), '/healthz fails when most events are rejected');
like($stream->wait_for(pulse => sub ($pulse) { $pulse->{problem} })->{problem}, qr/tills rejects/, 'the stream reports the problem');

done_testing;
