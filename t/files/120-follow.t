# A daemon follows files as they appear, grow, rotate and are copied.
use v5.36;
use Test::More;
use Test::Events qw(expand_time);
use Test::Files qw(compress_gzip list_rejects make_sale_lines);
use Test::Node;
use Test::Util qw(append_file);

my $node = Test::Node->new(pipeline => {workers => 2}, 'source in' => {kind => 'file', path => 'spot/in'})->start;
my ($counted, $total, $marker_count) = (0, 0, 0);

sub append_bytes ($name, $bytes) { return append_file($node->path("spot/in/$name"), $bytes) }

# Once a marker file that is written last has counted, the scanner has examined every earlier write.
sub assert_new_amounts ($name, @amounts) {
    append_bytes('z/marker' . ++$marker_count, make_sale_lines(1000 + $marker_count, -1000 - $marker_count));
    $counted += 2 + @amounts;
    $total   += $_ for @amounts;
    my $status = $node->wait_for_events(counted => $counted);
    return is_deeply([$status->{events}{read}, $node->get_total], [$counted, $total], $name);
}

$node->wait_for_log(qr{could not read ".*/spot/in"});
append_bytes('a.jsonl', make_sale_lines(1));
assert_new_amounts('a directory that appears later is read', 1);

append_bytes('a.jsonl', substr make_sale_lines(2), 0, -1);
assert_new_amounts('a last line waits for its newline');
append_bytes('a.jsonl', "\n");
assert_new_amounts('and then counts', 2);

append_bytes('a.jsonl', make_sale_lines($_)) for 1 .. 300;
assert_new_amounts('many appends', 1 .. 300);

append_bytes('a.jsonl', make_sale_lines(4));
rename $node->path('spot/in/a.jsonl'), $node->path('spot/in/a.jsonl.1') or die "cannot rename: $!\n";
append_bytes('a.jsonl.1', make_sale_lines(8));
append_bytes('a.jsonl',   make_sale_lines(616));
assert_new_amounts('rotation loses and repeats nothing', 4, 8, 616);

append_bytes('copy', make_sale_lines(1, 2, 1 .. 100));
assert_new_amounts('a copy in progress is not read');
append_bytes('copy', make_sale_lines(101 .. 300, 4, 8));
assert_new_amounts('the completed copy is not read');

my $compressed = compress_gzip(make_sale_lines(632, 664));
append_bytes('b.gz', substr $compressed, 0, -4);
assert_new_amounts('a gzip waits for its end');
append_bytes('b.gz', substr $compressed, -4);
assert_new_amounts('and then counts', 632, 664);
append_bytes('b.gz', compress_gzip(make_sale_lines(128)));
assert_new_amounts('an appended gzip member counts', 128);

append_bytes('c.csv', "event_time,store_id,amount,note\n" . expand_time('10:05') . qq{,A,256,"one\n});
assert_new_amounts('a CSV row waits for its closing quote');
append_bytes('c.csv', qq{two"\n});
assert_new_amounts('and then counts', 256);

$node->stop;
append_bytes('a.jsonl', make_sale_lines(512));
$node->start;
assert_new_amounts('a restart goes on where it stopped', 512);
is($node->get_status->{sources}[0]{problem}, undef, 'with no problem left');

append_bytes('a.jsonl', "{\n");
$node->wait_for_events(rejected => 1);
is_deeply(list_rejects($node), ['3 malformed'], 'a reject has its line in the whole file');

done_testing;
