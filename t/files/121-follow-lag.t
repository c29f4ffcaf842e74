# A followed file's lag keeps up with its size while an earlier part of it waits to be read.
use v5.36;
use List::Util qw(sum);
use Test::More;
use Test::Events qw(make_sale);
use Test::Node;
use Test::Util qw(read_file);

my $node = Test::Node->new('source in' => {kind => 'file', path => 'in'});
$node->put_file('in/a.jsonl');
$node->start->get_output('pause');
my $event_count = 0;

sub append_sale ($name) { return $node->append_events("in/$name", make_sale(amount => ++$event_count)) }

# Waits until the lag is the size of all the files, and returns that of a.jsonl's splits.
sub wait_for_split_lag () {
    my $bytes = sum map { -s } glob $node->path('in/*');
    my $get_source_if_listed = sub { my ($source) = @{ $node->get_status->{sources} }; $source->{lag} == $bytes && $source };
    return sum map { $_->{lag} } grep { $_->{name} =~ /a\.jsonl/ } @{ $node->wait_for("a lag of $bytes", $get_source_if_listed)->{splits} };
}

my $path = append_sale('a.jsonl');
wait_for_split_lag();

# The scanner examines files in the order in which they were written.
utime 1, 1, $path;
append_sale('z.jsonl');
wait_for_split_lag();
append_sale('a.jsonl');
is(wait_for_split_lag(), -s $path, 'bytes that are appended after a touch are added to the splits');

my $listed_bytes = -s $path;
$node->put_file('draft', read_file($path), make_sale(amount => ++$event_count), "\n");
rename $node->path('draft'), $path or BAIL_OUT("cannot replace $path: $!");
is(wait_for_split_lag(), $listed_bytes, 'a replacement file counts as lag, and gets no split until the original is read');

$node->get_output('resume');
$node->wait_for_events(counted => $event_count);
is($node->get_total, 1 + 2 + 3 + 4, 'each event counts once');
done_testing;
