# Retention deletes nothing when the host's clock and a till's clock step forward together during a run.
use v5.36;
use Test::More;
use Test::Events qw(format_iso_time make_sale);
use Test::FakeClock;
use Test::Node;

my ($now, $day_s) = (time, 86_400);
my $node = Test::Node->new(pipeline => {retention => '31d'}, 'source s' => {kind => 'file', path => 'in'});
$node->append_events('in/a.jsonl', map { make_sale(time => $now - $_ * $day_s) } 0 .. 19);
my $clock = Test::FakeClock->new($node);
$node->start($clock->get_spawn_options)->wait_for_events(counted => 20);

$clock->set_offset_s(40 * $day_s);
$node->append_events('in/a.jsonl', make_sale(time => $now + 35 * $day_s));
$node->wait_for_events(counted => 21);
my $wrong_date = format_iso_time($now + 34 * $day_s);
$node->wait_for('the watermark to follow that sale', sub { ($node->get_status->{watermark}{newest} // '') ge $wrong_date });
$clock->set_offset_s(0);

$node->append_events('in/a.jsonl', make_sale(time => $now));
$node->wait_for_events(read => 22);
is($node->get_status->{events}{rejected}, 0, 'a sale at the correct time is not rejected as expired');
is($node->get_total, 22, 'the history is kept');
done_testing;
