# Two replicas on hosts of a Test::Network, which count a Test::Model's events into a sink of each kind while their
# leader suffers faults.  A method dies if a sink differs from the model, or if a row in it has gone back.
#
#   my $campaign = Test::ClusterCampaign->start(name => 'shop', kafka => $kafka, database => $database, hosts => \@hosts);
#   my $delay_s = $campaign->inject_fault('killed');
#   $campaign->check_history;
package Test::ClusterCampaign;

use v5.36;
use Carp qw(croak);
use File::Path qw(remove_tree);
use List::Util qw(all any first);
use Test::Cluster;
use Test::Model;
use Test::Sink::File;
use Test::Sink::Kafka;
use Test::Util qw(create_temp_directory to_json wait_until);
use Time::HiRes qw(sleep time);

my $EVENT_COUNT = 6;    # in each step

# The model's amounts can be negative, so of its columns only these never decrease.
my @monotonic_columns = qw(version sale_lines stock_in stock_out);

sub _start_node ($node) { return $node->start({wrapper => $node->{host}->get_wrapper}) }
sub _signal_node ($node, $signal) { return kill $signal, -$node->daemon->pid }

sub _kill_node ($node) {
    _signal_node($node, 'KILL');
    return $node->daemon->finish;
}

# `inject` and `recover` take the leader and the campaign.  With `may_keep_leader`, a takeover is optional.
my %faults = (
    'stopped' => {inject => sub ($node, $) { $node->daemon->signal('TERM') }, recover => \&_restart_stopped_node},
    'killed'  => {inject => sub ($node, $) { $node->crash }, recover => sub ($node, $) { _start_node($node) }},
    'wiped'   => {
        inject  => sub ($node, $) { _kill_node($node) },
        recover => sub ($node, $) { remove_tree($node->path('tillring-state')); _start_node($node) },
    },
    'frozen' => {inject => sub ($node, $) { _signal_node($node, 'STOP') }, recover => sub ($node, $) { _signal_node($node, 'CONT') }},

    # It resumes before, as or after its lease and its session expire.
    'frozen briefly' => {
        inject          => sub ($node, $) { _signal_node($node, 'STOP'); sleep 3 + rand 5; _signal_node($node, 'CONT') },
        may_keep_leader => 1,
    },

    # No server is told that the connections have closed.
    'lost with its host' => {
        inject  => sub ($node, $) { $node->{host}->disconnect; _kill_node($node) },
        recover => sub ($node, $) { $node->{host}->reconnect;  _start_node($node) },
    },
    'cut off from Kafka' => {inject => sub ($node, $) { $node->{host}->disconnect('kafka') }, recover => \&_reconnect_node},
    'cut off from sinks' => {
        inject          => sub ($node, $self) { $self->_disconnect_sinks($node); sleep rand 8; $node->{host}->reconnect },
        may_keep_leader => 1,
    },

    # Its blocked write resumes after its successor has written later rows.
    'cut off from sinks, then frozen' => {
        prepare => sub ($node, $self) { $self->_disconnect_sinks($node) },
        inject  => sub ($node, $) { _signal_node($node, 'STOP') },
        recover => sub ($node, $) { $node->{host}->reconnect; _signal_node($node, 'CONT') },
    },
);

sub list_faults () { return map { $_ } sort keys %faults }

sub _reconnect_node ($node, $) { return $node->{host}->reconnect }

sub _restart_stopped_node ($node, $) {
    my $run = $node->daemon->finish;
    croak "a clean stop gave wait status $run->{wait_status}:\n$run->{stderr}" if ($run->{exit} // '') !~ /^[03]\z/;
    return _start_node($node);
}

# The Kafka sink shares its network with the election, and so stays reachable.
sub _disconnect_sinks ($self, $leader) {
    $leader->{host}->disconnect('database');
    $self->{sinks}{files}->stop;
    $self->_produce_events;
    $self->_wait_for_status('the Kafka sink alone', sub ($status) { $self->_has_delivered($status, 'topics') }, @{ $self->{nodes} });
    $self->{sinks}{files}->start;
    return;
}

# The optional `producer_properties` are for librdkafka.
sub start ($class, %options) {
    my ($kafka, $prefix, $has_dedupe) = ($options{kafka}, "$options{name}_", rand() < 0.5);
    my %sinks = (files => Test::Sink::File->new, topics => Test::Sink::Kafka->new($kafka), database => $options{database});
    my $model = Test::Model->new(window_s => 86_400, stores => 3, dedupe => $has_dedupe);
    my $cluster = Test::Cluster->new(
        $kafka, $options{name},
        'dimension stores' => {path => 'stores.csv'},
        pipeline => {window => '1d', dedupe => $has_dedupe ? '400d' : 'off', rand() < 0.5 ? (backup_to => create_temp_directory(), backup_every => '10s') : ()},
        map { ("sink $_" => {%{ $sinks{$_}->make_section }, every => '50ms', tables => 'sales', prefix => $prefix}) } keys %sinks);
    my $self = bless {%options, cluster => $cluster, sinks => \%sinks, model => $model, table => "${prefix}sales"}, $class;
    for my $host (@{ $options{hosts} }) {
        my $node = $cluster->create_node;
        $node->{host} = $host;
        $node->put_file('stores.csv', $model->format_stores_csv);
        push @{ $self->{nodes} }, _start_node($node);
    }
    $self->_deliver_events;
    my $has_decreased = join ' OR ', map { "NEW.$_ < OLD.$_" } @monotonic_columns;
    $sinks{database}->run_sql(<<"SQL");
CREATE TABLE $self->{table}_decreases (LIKE $self->{table});
CREATE FUNCTION $self->{table}_record() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN INSERT INTO $self->{table}_decreases SELECT OLD.*; RETURN NULL; END';
CREATE TRIGGER on_decrease AFTER UPDATE ON $self->{table} FOR EACH ROW WHEN ($has_decreased) EXECUTE FUNCTION $self->{table}_record();
CREATE TRIGGER on_delete AFTER DELETE ON $self->{table} FOR EACH ROW EXECUTE FUNCTION $self->{table}_record()
SQL
    return $self;
}

# At least one of the events changes a row, so every sink has to be written.
sub _produce_events ($self) {
    my @events = $self->{model}->generate_events($EVENT_COUNT);
    do { push @events, $self->{model}->generate_unique_event } while $events[-1] =~ /footfall/;
    $self->{cluster}->produce_messages(\@events, properties => $self->{producer_properties});
    return;
}

sub _has_delivered ($self, $status, @sink_names) {
    my %sinks = map { $_->{name} => $_ } @{ $status->{sinks} };
    return $status->{cluster}{is_delivering} && $status->{events}{read} >= $self->{model}->get_counters->{read}
        && all { $_->{delivered_at} && $_->{batch} >= $status->{batch} } @sinks{ @sink_names ? @sink_names : keys %sinks };
}

# Returns the first of @nodes whose status meets $condition.
sub _wait_for_status ($self, $description, $condition, @nodes) {
    my $meets_condition = sub ($node) {
        croak "a daemon ended before $description" if !$node->daemon->is_running;
        my $status = $node->get_live_status;
        return $status && $condition->($status);
    };
    return wait_until($description, sub { (first { $meets_condition->($_) } @nodes) // do { sleep 0.1; 0 } });
}

sub _wait_for_delivery ($self, @nodes) {
    return $self->_wait_for_status('delivery', sub ($status) { $self->_has_delivered($status) }, @nodes);
}

sub _get_row_key ($row) { return "@$row{qw(window_start store_id category)}" }

sub _compare_sinks ($self) {
    my $expected = join "\n", @{ $self->{model}->compute_tables->{sales} };
    for my $name (sort keys %{ $self->{sinks} }) {
        my $actual;
        my $equals_model = sub {
            my %latest_rows = map { _get_row_key($_) => $_ } @{ $self->{sinks}{$name}->read_rows($self->{table}) };
            return ($actual = join "\n", @{ Test::Model::format_rows(sales => [values %latest_rows]) }) eq $expected;
        };

        # Kafka shows a transaction to consumers a moment after its commit, and not while a broker is elected.
        next if $name eq 'topics' ? eval { wait_until($name, sub { eval { $equals_model->() } }) } : $equals_model->();
        croak "[sink $name] has\n$actual\nbut the model has\n$expected\n";
    }
    return;
}

# Returns the leader, once both nodes have caught up and it has delivered further events.
sub _deliver_events ($self) {
    my $has_two_current_nodes = sub ($status) { 2 == grep { $_->{caught_up} } @{ $status->{cluster}{nodes} } };
    $self->_wait_for_status('both nodes', $has_two_current_nodes, $_) for @{ $self->{nodes} };
    $self->_produce_events;
    my $has_all_events = sub ($status) { $status->{events}{read} >= $self->{model}->get_counters->{read} };
    $self->_wait_for_status('every event', $has_all_events, $_) for @{ $self->{nodes} };
    return $self->{leader} = $self->_wait_for_delivery(@{ $self->{nodes} });
}

# Returns the seconds from the fault until every sink had events that were produced after it, or undef for a fault
# that needs no takeover.
sub inject_fault ($self, $name) {
    my ($fault, $leader) = ($faults{$name}, $self->{leader});

    # The fault falls before, during or after the delivery of these events.
    $self->_produce_events;
    sleep rand 0.15;
    $fault->{prepare}->($leader, $self) if $fault->{prepare};
    my $started_s = time;
    $fault->{inject}->($leader, $self);
    $self->_produce_events;
    $self->_wait_for_delivery(grep { $fault->{may_keep_leader} || $_ != $leader } @{ $self->{nodes} });
    my $delay_s = time - $started_s;
    $self->_compare_sinks;
    $fault->{recover}->($leader, $self) if $fault->{recover};
    $self->_deliver_events;
    return $fault->{may_keep_leader} ? undef : $delay_s;
}

sub check_history ($self) {
    $self->_compare_sinks;
    my $decreases = $self->{sinks}{database}->run_sql("SELECT * FROM $self->{table}_decreases");
    croak "these rows went back in PostgreSQL:\n$decreases" if $decreases;
    for my $name (qw(files topics)) {
        my %latest_rows;
        for my $row (@{ $self->{sinks}{$name}->read_rows($self->{table}) }) {
            my $previous = $latest_rows{ _get_row_key($row) } // $row;
            croak "a row went back in [sink $name]: ", to_json([$previous, $row]) if any { $row->{$_} < $previous->{$_} } @monotonic_columns;
            $latest_rows{ _get_row_key($row) } = $row;
        }
    }
    return;
}

sub describe_nodes ($self) {
    _signal_node($_, 'CONT') for @{ $self->{nodes} };
    return map { $_->read_log . to_json($_->get_live_status) . "\n" } @{ $self->{nodes} };
}

1;
