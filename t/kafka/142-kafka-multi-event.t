# A Kafka message may hold a JSON array of events, or several JSON lines.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Kafka;
use Test::Node;

my $kafka = Test::Kafka->start_mock;
my $topic_count = 0;
my ($five, $seven, $invalid) = map { make_sale(amount => $_) } 5, 7, 'much';

# Returns a node that has read the messages twice over, so that a wrong stored position would change its totals.
sub read_messages ($messages, %pipeline) {
    my $topic = 'sales' . ++$topic_count;
    $kafka->create_topic($topic)->produce($topic, $messages);
    my $node = Test::Node->new(pipeline => \%pipeline, 'source tills' => $kafka->make_source_section($topic));
    $node->run('run', '--until-end') for 1 .. 2;
    return $node;
}

sub get_reject_positions ($node) {
    return [sort map { $_->{position} =~ s/.*://r } @{ $node->export_table('rejects') }];
}

my %messages = (
    'an array'                      => "[$five,$seven]",
    'an indented array'             => "[\n  $five,\n  $seven\n]\n",
    'two lines'                     => "$five\n$seven",
    'two lines that end with CR LF' => "$five\r\n$seven\r\n",
);
for my $name (sort keys %messages) {
    my $node = read_messages([$messages{$name}]);
    is_deeply([$node->get_total, @{ $node->get_status->{events} }{qw(counted rejected)}], [12, 2, 0], "$name: each event counts");
}

is(read_messages([$five =~ s/,/,\n  /gr])->get_total, 5, 'one object on several lines is one event');
is(read_messages(['[]', $five])->get_total, 5, 'an empty array does not block the next message');

my $node = read_messages(["[$invalid,$five]", "$five\n$seven\n$invalid", $invalid]);
is($node->get_total, 17, 'a reject does not affect the other events of its message');
is_deeply(get_reject_positions($node), ['0#0', '1#2', '2'], 'its position has an index, unless the message is one event');

$node = read_messages([('[' . join(',', ($five) x 100) . ']') x 3], batch_events_max => 7);
is($node->get_total, 1500, 'a message with more events than batch_events_max counts once');

done_testing;
