# Generates a random chain's events, and computes their tables naively.  It shares no code or algorithm with the product:
# zones come from the C library, and windows from stepping through time.
#
#   my $model = Test::Model->new(window_s => 3600, dedupe => 1);    # draws from rand()
#   $node->put_file('stores.csv', $model->format_stores_csv);
#   $node->append_events('in/a.jsonl', $model->generate_events(1000));
#   is_deeply(Test::Model::export_tables($node), $model->compute_tables);
package Test::Model;

use v5.36;
use List::Util qw(max shuffle sum0);
use Math::BigRat ();
use POSIX qw(floor tzset);
use Time::Local qw(timegm_posix);
use Test::Events qw(format_iso_time make_footfall make_inventory make_receipt make_sale);

my @zones = qw(UTC America/New_York Asia/Kolkata Australia/Lord_Howe Europe/London Asia/Kathmandu America/Santiago);
my @categories = ('dairy', 'bread, rolls', 'thé', 'a name of more than sixteen bytes', 'wine "red"', undef);
my ($day_s, $step_s) = (86_400, 900);

# The 60 days from this time include a UTC offset change in five of the zones.
my $first_s = 1_725_500_000 + 3 * $day_s;

my %columns = (
    sales    => [qw(window_start store_id category window_end total_sales units sale_lines stock_in stock_out)],
    stores   => [qw(window_start store_id window_end total_sales units sale_lines receipts footfall)],
    velocity => [qw(store_id as_of sales_today usual_by_now velocity sales_30d days)],
);

sub _pick_random (@choices) { return $choices[rand @choices] }

sub get_first_time ($self) { return $first_s }

sub new ($class, %options) {
    my $self = bless {window_s => 3600, stores => 12, %options, sent => [], counted => []}, $class;
    $self->{events} = {map { $_ => 0 } qw(read counted rejected duplicate ignored)};
    for my $number (1 .. $self->{stores}) {
        $self->{zone}{"S$number"} = _pick_random(@zones);
        $self->{drift_s}{"S$number"} = _pick_random(0, 0, -1200, 3 * $day_s);
    }
    return $self;
}

sub list_stores ($self) { my @stores = sort keys %{ $self->{zone} }; return @stores }

sub format_stores_csv ($self) {
    return "store_id,timezone\n", map { "$_,$self->{zone}{$_}\n" } $self->list_stores;
}

sub get_counters ($self) { return {%{ $self->{events} }} }

# Amounts are whole ten-thousandths.
sub format_decimal ($value) { return sprintf '%s%d.%04d', $value < 0 ? '-' : '', abs($value) / 10_000, abs($value) % 10_000 }

sub make_line ($self, $event) {
    return {category => _pick_random(@categories), amount => int(rand 900_000) - 50_000, quantity => int(rand 40_000) - 10_000};
}

sub get_category ($self, $line) { return $line->{category} }

sub _format_line_fields ($line) {
    return (%$line{qw(category sku)}, map { $_ => format_decimal($line->{$_}) } qw(amount quantity));
}

# Returns an event with %fields, which include its store and time, and with a random kind and contents.
sub make_event ($self, %fields) {
    my %event = (kind => _pick_random(qw(sale sale sale receipt inventory footfall)), %fields);
    $event{lines} = [map { $self->make_line(\%event) } 1 .. {receipt => 1 + int rand 4, footfall => 0}->{ $event{kind} } // 1];
    $event{count} = $event{kind} eq 'footfall' ? int rand 30 : 0;
    my @common = (%event{qw(store id version)}, time => rand() < 0.5 ? format_iso_time($event{time}) : $event{time} * 1000);
    my %encoders = (
        sale      => sub { make_sale(@common, _format_line_fields($event{lines}[0])) },
        receipt   => sub { make_receipt(@common, lines => [map { +{_format_line_fields($_)} } @{ $event{lines} }]) },
        inventory => sub { make_inventory(@common, _format_line_fields($event{lines}[0]), amount => undef) },
        footfall  => sub { make_footfall(@common, count => $event{count}) },
        removal   => sub { make_sale(@common, type => 'cancelled') },
    );
    $event{json} = $encoders{ $event{kind} }->();
    return \%event;
}

sub _create_event ($self) {
    my $store = 'S' . (1 + int rand $self->{stores});
    my $time = $first_s + int(rand() < 0.5 ? rand 60 * $day_s : 56 * $day_s + rand 2 * $day_s) + $self->{drift_s}{$store};
    push @{ $self->{sent} }, $self->make_event(store => $store, time => $time, id => rand() < 0.9 ? 'e' . @{ $self->{sent} } : undef);
    return $self->{sent}[-1];
}

sub _generate_line ($self) {
    my $chance = rand;
    $self->{events}{read}++;
    if ($chance < 0.01) {
        $self->{events}{rejected}++;
        return _pick_random('{"cut":"off' . rand, make_sale(store => 'S1', time => '2999-01-01T00:00:00Z'), make_sale(amount => 'much'));
    }
    my $is_repeat = $chance < 0.1 && @{ $self->{sent} };
    my $event = $is_repeat ? _pick_random(@{ $self->{sent} }) : $self->_create_event;
    my $outcome = $is_repeat && $self->{dedupe} && $event->{id} ? 'duplicate' : 'counted';
    $self->{events}{$outcome}++;
    push @{ $self->{counted} }, $event if $outcome eq 'counted';
    return $event->{json};
}

# Returns $count events as JSON lines: out of order, with duplicates and a few invalid events.
sub generate_events ($self, $count) { return shuffle map { $self->_generate_line } 1 .. $count }

# Returns a valid event that is no duplicate.
sub generate_unique_event ($self) {
    $self->{events}{$_}++ for qw(read counted);
    push @{ $self->{counted} }, $self->_create_event;
    return $self->{counted}[-1]{json};
}

my %offsets;

sub _to_local_time ($zone, $time) {
    my $step = floor($time / $step_s) * $step_s;
    $offsets{$zone}{$step} //= do {
        local $ENV{TZ} = $zone;
        tzset();
        timegm_posix((localtime $step)[0 .. 5]) - $step;
    };
    return $time + $offsets{$zone}{$step};
}

sub _is_window_start ($zone, $size, $time) {
    my ($now, $before) = (_to_local_time($zone, $time), _to_local_time($zone, $time - 1));
    return floor($now / $size) != floor($before / $size) || ($now % $size == 0 && $size < $day_s);
}

my %windows;

# Returns the start and the end, as export prints them, of the window of $size seconds that holds $time.
sub format_window ($zone, $size, $time) {
    my $step = floor($time / $step_s) * $step_s;
    my $cache = $windows{"$zone $size"} //= {};
    return @{ $cache->{$step} } if $cache->{$step};
    my ($start, $end) = ($step, $step + $step_s);
    $start -= $step_s while !_is_window_start($zone, $size, $start);
    $end += $step_s while !_is_window_start($zone, $size, $end);
    my @window = map { format_iso_time($_) } $start, $end;
    $cache->{ $start + $_ * $step_s } = \@window for 0 .. ($end - $start) / $step_s - 1;
    return @window;
}

sub _add_event ($self, $sums, $event) {
    my ($start, $end) = format_window($self->{zone}{ $event->{store} }, $self->{window_s}, $event->{time});
    my $store = $sums->{stores}{"$start|$event->{store}|$end"} //= [0, 0, 0, 0, 0];
    $store->[3]++ if $event->{kind} eq 'receipt';
    $store->[4] += $event->{count};
    for my $line (@{ $event->{lines} }) {
        my $category = $self->get_category($line) // '(unknown)';
        my $cell = $sums->{sales}{"$start|$event->{store}|$category|$end"} //= [0, 0, 0, 0, 0];
        if ($event->{kind} eq 'inventory') {
            $cell->[$line->{quantity} < 0 ? 4 : 3] += abs $line->{quantity};
            next;
        }
        for my $row ($cell, $store) {
            $row->[0] += $line->{amount};
            $row->[1] += $line->{quantity};
            $row->[2]++;
        }
    }
    return;
}

sub _round_ratio ($ratio) { return ($ratio < 0 ? -1 : 1) * ($ratio->copy->babs + Math::BigRat->new('1/2'))->bfloor->numify }

sub _compute_velocity ($self, $store, $as_of, @events) {
    my @sales = grep { $_->{kind} =~ /sale|receipt/ } @events or return;
    my ($zone, $size) = ($self->{zone}{$store}, $self->{window_s});
    my ($date, $clock) = (floor(_to_local_time($zone, $as_of) / $day_s), _to_local_time($zone, $as_of) % $day_s);
    my ($today, $history, $weighted, %days) = (0, 0, 0);
    for my $sale (@sales) {
        my ($local, $amount) = (_to_local_time($zone, $sale->{time}), sum0 map { $_->{amount} } @{ $sale->{lines} });
        my $age_days = $date - floor($local / $day_s);
        $today += $amount if $age_days == 0;
        next if $age_days < 1 || $age_days > 30;
        $days{$age_days} = 1;
        $history += $amount;
        my $order = floor($local % $day_s / $size) <=> floor($clock / $size);
        $weighted += $amount * ($order < 0 ? $size : $order == 0 ? $clock % $size : 0);
    }
    my $usual = %days ? _round_ratio(Math::BigRat->new($weighted, $size * keys %days)) : undef;
    my $ratio = ($usual // 0) > 0 ? _round_ratio(Math::BigRat->new($today * 10_000, $usual)) : undef;
    return join '|', $store, format_iso_time($as_of), (map { defined ? format_decimal($_) : '' } $today, $usual, $ratio, $history),
        scalar keys %days;
}

# Each table as sorted lines, once every event has been read.
sub compute_tables ($self) {
    my (%sums, %by_store);
    for my $event (@{ $self->{counted} }) {
        $self->_add_event(\%sums, $event);
        push @{ $by_store{ $event->{store} } }, $event;
    }
    my %is_count = (sales => [0, 0, 1, 0, 0], stores => [0, 0, 1, 1, 1]);
    my $present = max map { $_->{time} } @{ $self->{counted} };
    my %tables = (velocity => [sort map { $self->_compute_velocity($_, $present, @{ $by_store{$_} }) } keys %by_store]);
    for my $table (keys %is_count) {
        my @lines;
        while (my ($key, $row) = each %{ $sums{$table} }) {
            push @lines, join '|', $key, map { $is_count{$table}[$_] ? $row->[$_] : format_decimal($row->[$_]) } 0 .. 4;
        }
        $tables{$table} = [sort @lines];
    }
    return \%tables;
}

# Formats rows, given as hashes by column, as compute_tables does.
sub format_rows ($table, $rows, $columns = $columns{$table}) {
    return [sort map { join '|', map { $_ // '' } @$_{@$columns} } @$rows];
}

sub export_tables ($node) { return {map { $_ => format_rows($_, $node->export_table($_)) } keys %columns} }

sub read_counters ($node) {
    my $events = $node->get_status->{events};
    return {map { $_ => $events->{$_} } qw(read counted rejected duplicate ignored)};
}

1;
