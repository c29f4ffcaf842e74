# The nodes of one tillring cluster on a real broker, with a topic of sales and the totals that it should give.
#
#   my $cluster = Test::Cluster->new($kafka, 'shop', 'sink files' => $files->make_section);
#   my @nodes = map { $cluster->create_node->start } 1 .. 2;
#   $cluster->produce_sales(10);
#   my $leader = $cluster->wait_for_leader(@nodes);
package Test::Cluster;

use v5.36;
use Test::Events qw(make_sale);
use Test::Node;
use Test::Util qw(reserve_port wait_until);
use Test::Web;

my $PARTITION_COUNT = 4;

sub new ($class, $kafka, $name, %sections) {
    $kafka->create_topic("$name-tills", $PARTITION_COUNT);
    return bless {kafka => $kafka, name => $name, sections => \%sections, totals => {}}, $class;
}

# %keys are further keys of [cluster].
sub create_node ($self, %keys) {
    return Test::Node->new(
        pipeline       => {workers => 1, shards => 2},
        'source tills' => $self->{kafka}->make_source_section("$self->{name}-tills"),
        cluster        => {name => $self->{name}, brokers => $self->{kafka}->brokers, %keys},
    )->configure(%{ $self->{sections} });
}

# Starts a node with a dashboard, and returns its Test::Web.  Without $slice, the node is outside the cluster.
sub start_web_node ($self, $slice, %sections) {
    my ($address, $token) = ('127.0.0.1:' . reserve_port(), 'open-sesame');
    my $node = $self->create_node(slice => $slice)->configure(%sections, web => {listen => $address, token => $token});
    $node->configure(cluster => undef) if !$slice;
    return Test::Web->connect_to($node->start, $address, $token);
}

# Removes what differs between nodes from an API response.  The present runs on by each daemon's own clock.
sub remove_commit_members ($value) {
    return [map { remove_commit_members($_) } @$value] if ref $value eq 'ARRAY';
    return $value if ref $value ne 'HASH';
    return {map { $_ => remove_commit_members($value->{$_}) } grep { !/^(batch|committed_at|as_of)$/ } keys %$value};
}

# Both take messages as Test::Kafka's produce does.
sub produce_events ($self, @events) { return $self->produce_messages(\@events) }

sub produce_messages ($self, $messages, %options) {
    return $self->{kafka}->produce("$self->{name}-tills", $messages, spread => $PARTITION_COUNT, %options);
}

# With is_keyed, store Sn is in partition n.
sub produce_sales ($self, $count, %options) {
    my @sales = map { {store => 'S' . int rand $PARTITION_COUNT, category => 'c' . int rand 3, amount => 1 + int rand 9} } 1 .. $count;
    $self->{totals}{"$_->{store} $_->{category}"} += $_->{amount} for @sales;
    $self->produce_events(map { +{value => make_sale(%$_), $options{is_keyed} ? (key => $_->{store}, partition => substr $_->{store}, 1) : ()} } @sales);
    return $self;
}

# Returns the one of @nodes that delivers, once only one calls itself the leader.
sub wait_for_leader ($self, @nodes) {
    my $find_leader = sub {
        my @leaders = grep { $_->get_status->{cluster}{role} eq 'leader' } @nodes;
        return @leaders == 1 && $leaders[0]->get_status->{cluster}{is_delivering} && $leaders[0];
    };
    return $nodes[0]->wait_for('one leader', $find_leader);
}

# Waits until the sink's latest rows, summed over the slices, are the expected totals.
sub wait_for_totals ($self, $sink, $prefix = '') {
    my $has_totals = sub {
        my (%latest, %totals);
        my $rows = eval { $sink->read_rows("${prefix}sales") } // [];
        for my $row (@$rows) {
            my $stored = \$latest{ join ' ', @$row{qw(store_id category)}, $row->{slice} // 1 };
            $$stored = $row if !$$stored || $row->{version} >= $$stored->{version};
        }
        $totals{"$_->{store_id} $_->{category}"} += $_->{total_sales} for values %latest;
        return !grep { ($totals{$_} // 0) != ($self->{totals}{$_} // 0) } keys %totals, keys %{ $self->{totals} };
    };
    return wait_until('the totals in ' . ref $sink, $has_totals);
}

1;
