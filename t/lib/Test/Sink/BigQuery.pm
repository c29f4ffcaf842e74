# The stand-in for BigQuery, with the project "shop" and its dataset "tills".  Test::Google has its controls; the
# subjects of faults are token, rest, and those in t/lib/standin/appends.py.
package Test::Sink::BigQuery;

use v5.36;
use parent qw(Test::Sink Test::Google);
use Carp qw(croak);

sub new ($class) { return bless({}, $class)->start_server('bigquery.py') }

sub make_section ($self) {
    return {kind => 'bigquery', project => 'shop', dataset => 'tills', credentials => $self->write_credentials,
        %{ $self->{plain} }};
}

sub tls_endpoints ($self) { return %{ $self->{tls} } }
sub certificate ($self) { return $self->{certificate} }

sub stop ($self) { return $self->call_control(stop  => {}) }
sub start ($self) { return $self->call_control(start => {}) }

sub get_catalog ($self) { return $self->call_control('catalog') }
sub create_table ($self, $resource) { return $self->call_control(create => $resource) }
sub drop_table ($self, $name) { return $self->call_control("drop/$name", {}) }

sub read_rows ($self, $name) {
    my @violations = @{ $self->get_history('violation') };
    croak "the sink violated BigQuery's rules: @violations" if @violations;
    return $self->call_control('rows/' . $name =~ s/(\W)/sprintf '%%%02X', ord $1/ager);
}

1;
