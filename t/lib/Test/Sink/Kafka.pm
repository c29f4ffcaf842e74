# A Kafka sink's topics, on the cluster given: Test::Kafka's mock, or a real broker.
package Test::Sink::Kafka;

use v5.36;
use parent 'Test::Sink';
use Test::Sink qw(parse_exact_json);

sub new ($class, $kafka) { return bless {kafka => $kafka}, $class }
sub make_section ($self) { return {kind => 'kafka', brokers => $self->{kafka}->brokers} }
sub stop ($self) { return $self->{kafka}->stop }
sub start ($self) { return $self->{kafka}->start }

# The mock cluster has no controller, so it does not answer CreateTopics.
sub create_tables ($self, $prefix = '') {
    return $self if $self->{kafka}{dir} || $self->{is_created}{$prefix}++;
    $self->{kafka}->create_topic("$prefix$_", 4) for $self->list_tables;
    return $self;
}

sub read_rows ($self, $name) {
    return [map { parse_exact_json($_->{value}) } @{ $self->{kafka}->consume($name) }];
}

1;
