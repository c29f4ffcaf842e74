# The other tests here rely on the real broker doing what the mock cannot.
use v5.36;
use Test::More;
use Test::Kafka;

my $kafka = Test::Kafka->start_real->create_topic('t');
$kafka->produce('t', ['kept'], transaction => 'commit')->produce('t', ['lost'], transaction => 'abort');
is_deeply([map { $_->{value} } @{ $kafka->consume('t') }], ['kept'], 'an aborted transaction is not consumed');

$kafka->grow_topic('t', 2)->delete_records('t', 0, 1)->produce('t', [undef], partition => 1);
is_deeply($kafka->consume('t'), [{partition => 1, offset => 0, key => undef, value => undef}],
    'deleted records are gone, and a new partition takes a tombstone');

done_testing;
