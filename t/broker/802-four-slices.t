# Four slices of two replicas give the totals of one node without [cluster], in every sink and on every dashboard.
use v5.36;
use List::Util qw(sum0);
use Test::Cluster;
use Test::Kafka;
use Test::More;
use Test::Sink::File;
use Test::Sink::Kafka;
use Test::Sink::Postgres;
use Test::Util qw(seed_random to_json);

note 'seed ', seed_random();
my $kafka = Test::Kafka->start_real;
my %sinks = (files => Test::Sink::File->new, topics => Test::Sink::Kafka->new($kafka), database => Test::Sink::Postgres->new);
my $cluster = Test::Cluster->new($kafka, 'quarters',
    map { ("sink $_" => {%{ $sinks{$_}->make_section }, every => '50ms', tables => 'sales'}) } keys %sinks);
my $single = $cluster->start_web_node(undef, map { ("sink $_" => {prefix => 'single_'}) } keys %sinks);
my @slices = map { [$cluster->start_web_node("$_/4"), $cluster->start_web_node("$_/4")] } 1 .. 4;

sub assert_equal_totals ($label, @replicas) {
    for my $name (sort keys %sinks) {
        ok($cluster->wait_for_totals($sinks{$name}) && $cluster->wait_for_totals($sinks{$name}, 'single_'), "$label: [sink $name]");
    }
    for my $path (qw(/api/chain /api/stores /api/store?id=S1)) {
        my $get_response = sub ($web) { to_json(Test::Cluster::remove_commit_members($web->get_json($path))) };
        for my $web (@replicas) {
            $web->node->wait_for("$path as on one node", sub { $get_response->($web) eq $get_response->($single) });
        }
        pass("$label: $path on " . @replicas . ' nodes');
    }
    return;
}

$cluster->produce_sales(100, is_keyed => 1);
assert_equal_totals('keyed by store', map { @$_ } @slices);

my @survivors;
for my $replicas (@slices) {
    my $leader = $cluster->wait_for_leader(map { $_->node } @$replicas);
    $leader->stop;
    push @survivors, grep { $_->node != $leader } @$replicas;
}
$cluster->produce_sales(100);
assert_equal_totals('without keys, after every leader has handed over', @survivors);

is($single->node->get_status->{cluster}, undef, 'a node without [cluster] reports none');
my $single_rows = $sinks{topics}->read_rows('single_sales');
ok(!exists $single_rows->[0]{slice}, 'its rows have no slice');
is(sum0(@{ $kafka->get_end_offsets('single_sales') }), scalar @$single_rows, 'and its topic has no transaction markers');

done_testing;
