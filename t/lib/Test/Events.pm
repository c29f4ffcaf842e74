# Builds events as lines of JSON, with defaults for whatever a test does not care about.
#
#   make_sale(store => 'B', time => '10:05', amount => '7.98')
#   make_receipt(lines => [{category => 'tea', amount => 2}])
#
# store, time and id stand for their default paths; other keys are written as given, and undef leaves one out.
# A time of HH:MM[:SS] is on 2024-03-05, in UTC.  A reference to a string is written as raw JSON.
package Test::Events;

use v5.36;
use Exporter qw(import);
use POSIX qw(strftime);
use Test::Util qw(to_json);

our @EXPORT_OK = qw(expand_time format_iso_time make_footfall make_inventory make_receipt make_sale);

my %default_paths = (store => 'store_id', time => 'event_time', id => 'event_id');
my %is_numeric = map { $_ => 1 } qw(amount count event_time quantity unit_price);

# Expands HH:MM[:SS] to the timestamp that export prints.
sub expand_time ($clock) { return "2024-03-05T$clock" . (length $clock == 5 ? ':00Z' : 'Z') }
sub format_iso_time ($epoch_s) { return strftime('%Y-%m-%dT%H:%M:%SZ', gmtime $epoch_s) }

# Numbers keep their exact text, which a JSON encoder does not guarantee.
sub _encode ($value, $key = '') {
    return $$value if ref $value eq 'SCALAR';
    return '[' . join(',', map { _encode($_) } @$value) . ']' if ref $value eq 'ARRAY';
    if (ref $value eq 'HASH') {
        my @keys = grep { defined $value->{$_} } sort keys %$value;
        return '{' . join(',', map { to_json($_) . ':' . _encode($value->{$_}, $_) } @keys) . '}';
    }
    return $is_numeric{$key} && $value =~ /^-?(?:0|[1-9]\d*)(?:\.\d+)?\z/ ? $value : to_json($value);
}

sub _make_event (@fields) {
    my %fields = (store => 'A', time => '10:05', @fields);
    $fields{time} = expand_time($fields{time}) if ($fields{time} // '') =~ /^\d\d:\d\d(?::\d\d)?\z/;
    $fields{ $default_paths{$_} } = delete $fields{$_} for grep { exists $fields{$_} } keys %default_paths;
    return _encode(\%fields);
}

sub make_sale (@fields) { return _make_event(type => 'sale', category => 'dairy', amount => 1, @fields) }
sub make_receipt (@fields) { return _make_event(type => 'sale', lines => [{category => 'dairy', amount => 1}], @fields) }
sub make_inventory (@fields) { return _make_event(type => 'inventory', category => 'dairy', quantity => 1, @fields) }
sub make_footfall (@fields) { return _make_event(type => 'footfall', count => 1, @fields) }

1;
