# The boundary between a repeat and a coincidence: tiny files, sampled files, and files written a row at a time.
use v5.36;
use Test::More;
use Test::Events qw(format_iso_time);
use Test::Node;

my $start_s = 1_709_632_800;
my $header  = "event_time,store_id,amount,receipt\n";

sub make_rows (@seconds) {
    return map { format_iso_time($start_s + $_) . ",A,1.50,R$_\n" } @seconds;
}

# Counts @$counted as a.csv, then runs on @$rows saved as $name.
sub assert_verdict ($title, $counted, $name, $rows, $expected) {
    my $node = Test::Node->new;
    $node->get_output('run', $node->put_file('a.csv', $header, @$counted));
    my $run = $node->run('run', $node->put_file($name, $header, @$rows));
    my $verdict = $run->{stderr} =~ /repeats events/ ? 'refused' : 'read';
    return is_deeply([$verdict, $node->get_status->{events}{counted}],
        [$expected, @$counted + ($expected eq 'read' ? @$rows : 0)], "$title is $expected");
}

assert_verdict('a single row, reformatted', [make_rows(1)], 'b.csv', [map { s/1\.50/1.5/r } make_rows(1)], 'refused');
assert_verdict('all of a three-row file among ten rows', [make_rows(1 .. 3)], 'b.csv', [make_rows(reverse 1 .. 10)], 'refused');
assert_verdict('a rewrite that is eight times as long', [make_rows(1 .. 50)], 'a.csv', [make_rows(reverse 1 .. 400)], 'refused');
assert_verdict('a fifth of a sampled file', [make_rows(1 .. 700)], 'b.csv', [make_rows(561 .. 1260)], 'refused');
assert_verdict('a tenth of a sampled file', [make_rows(1 .. 800)], 'b.csv', [make_rows(721 .. 1520)], 'read');
assert_verdict('a file with three coincidences', [make_rows(1 .. 10)], 'b.csv', [make_rows(8 .. 17)], 'read');
assert_verdict('a file that is mostly one equal row', [make_rows(1, (2) x 9)], 'b.csv', [make_rows((2) x 5, 3, 3)], 'read');

my @rows = make_rows(1 .. 20);
assert_verdict('epoch times', \@rows, 'b.csv', [map { s/^[^,]+(?=.*R(\d+))/$start_s + $1/er } @rows], 'refused');
assert_verdict('another UTC offset', \@rows, 'b.csv', [map { s/T10(.*)Z/T11$1+01:00/r } @rows], 'refused');
assert_verdict('a copy without formula quotes', [map { s/(R\d+)/="$1"/r } @rows], 'b.csv', \@rows, 'refused');
assert_verdict('a currency code', \@rows, 'b.csv', [map { s/1\.50/1.50 USD/r } @rows], 'refused');
for my $prefixes (['1:A', '1:B'], ['1-2', '12-'], ['01-02-', '02-01-'], ["\xe6\x9d\xb1", "\xe8\xa5\xbf"]) {
    my ($old, $new) = @$prefixes;
    assert_verdict("receipt $new after $old", [map { s/,R/,$old/r } @rows], 'b.csv', [map { s/,R/,$new/r } @rows], 'read');
}

subtest 'a repeat that is appended a row at a time' => sub {
    my $node = Test::Node->new;
    $node->get_output('run', $node->put_file('a.csv', $header, make_rows(1 .. 50)));
    my @exits = map { $node->run('run', $node->put_file('b.csv', $header, make_rows(100, reverse 51 - $_ .. 50)))->{exit} } 1 .. 4;
    is_deeply(\@exits, [0, 0, 0, 1], 'is refused at its fourth event');
};

subtest 'the start of a file from which nothing was counted' => sub {
    my $node = Test::Node->new(
        'source broken' => {kind => 'file', path => 'long.csv', 'field.time' => 'receipt'},
        'source valid'  => {kind => 'file', path => 'short.csv'});
    $node->put_file('long.csv',  $header, make_rows(1 .. 2000));
    $node->put_file('short.csv', $header, make_rows(1 .. 20));
    $node->run('run', '--until-end') for 1 .. 2;
    is($node->get_status->{events}{counted}, 20, 'is counted');
    $node->configure('source broken' => {'field.time' => 'event_time'})->get_output('run', '--until-end');
    is($node->get_status->{events}{counted}, 2000, 'and is not counted again with the longer file');
};

done_testing;
