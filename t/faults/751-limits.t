# An event at a limit of docs/limits.md counts.  An event past the limit is rejected, within caps on memory and CPU.
use v5.36;
use Test::More;
use IO::Compress::Gzip qw(gzip);
use Test::Events qw(make_receipt make_sale);
use Test::Node;
use Test::Process;
use Test::Util qw(get_program_path);

my ($size_max, $names_max) = (4 << 20, 200_000);
my $name_limit_warning = qr/limit of $names_max (?:stores|categories) is reached/;
my $endless_line_error = qr/has not ended after 2 GiB/;

# The caps are on each process.  ASan's shadow memory would not fit any.
sub run_with_caps ($node, $megabytes, @arguments) {
    my @caps = ('--nofile=1024:4096', $ENV{TILLRING_TEST_SANITIZED} ? () : ('--cpu=30', '--data=' . ($megabytes << 20)));
    my $run = Test::Process->spawn(['prlimit', @caps, get_program_path(), qw(run -c tillring.ini), @arguments],
        dir => $node->path)->finish;

    # A worker that reaches a cap is replaced, which only a line in the log shows.
    is_deeply([grep { !/$name_limit_warning|$endless_line_error/ } split /\n/, $run->{stderr}], [], 'no process reaches a cap');
    return $run;
}

sub create_node (%pipeline) { return Test::Node->new(pipeline => {workers => 2, trigger => '1s', %pipeline}) }

sub list_reject_details ($node) {
    return [map { "$_->{reason}: $_->{detail}" } @{ $node->export_table('rejects') }];
}

sub make_sale_of_size ($size) { return make_sale(pad => 'x' x ($size - length make_sale(pad => ''))) }
sub make_nested_sale ($levels) { return make_sale(deep => \('[' x ($levels - 1) . ']' x ($levels - 1))) }
sub make_receipt_of_lines ($count) { return make_receipt(lines => \('[' . join(',', ('{"amount":1}') x $count) . ']')) }

my @cases = (
    [size     => qr/too_large.*(4 MiB|4194304)/, map { make_sale_of_size($_) } $size_max, $size_max + 1, 3 * $size_max],
    [nesting  => qr/too_large.*128/,             map { make_nested_sale($_) } 128, 129, 2_000_000],
    [lines    => qr/too_large.*20,?000/,         map { make_receipt_of_lines($_) } 20_000, 20_001, 300_000],
    [store    => qr/too_large.*255/,             map { make_sale(store => 's' x $_) } 255, 256, 4_000_000],
    [category => qr/too_large.*255/,             map { make_sale(category => 'c' x $_) } 255, 256, 4_000_000],
    [number   => qr/bad_value.*beyond/,
        map { make_sale(amount => \$_) } '922337203685477.5807', '922337203685477.5808', '9' x 4_000_000, '1e999999999999'],
);
for my $case (@cases) {
    my ($limit_name, $pattern, $largest, @oversized_events) = @$case;
    my $node = create_node();
    $node->append_events('in.jsonl', $largest, @oversized_events, make_sale());
    is(run_with_caps($node, 256, 'in.jsonl')->{exit}, 3, "$limit_name: the run goes on");
    is($node->get_status->{events}{counted}, 2, 'an event at the limit counts, as does the one after');
    my $reject_details = list_reject_details($node);
    is(scalar(grep { /$pattern/ } @$reject_details), scalar @oversized_events, 'each event past the limit is rejected with the limit') or diag explain $reject_details;
}

subtest 'a total does not wrap' => sub {
    my $node = create_node();
    $node->append_events('in.jsonl', (make_sale(amount => \'922337203685477.5807')) x 1000);
    run_with_caps($node, 256, 'in.jsonl');
    is($node->get_total, '922337203685477580.7', 'past 64 bits');
};

subtest 'a gzip bomb' => sub {
    my $node = create_node();
    my @members = (make_sale() . "\n", 'x' x $size_max, "\n" . make_sale() . "\n");
    gzip(\(my $plain = $_) => \$_) for @members;
    $node->put_file('in.jsonl.gz', $members[0], $members[1] x 256, $members[2]);
    is(run_with_caps($node, 256, 'in.jsonl.gz')->{exit}, 3, 'of 1 GiB');
    is_deeply([$node->get_total, $node->get_status->{rejects}{too_large}], [2, 1], 'is one reject between two sales');
};

subtest 'an endless line' => sub {
    my $run = run_with_caps(create_node(), 256, '/dev/zero');
    is($run->{exit}, 1, 'ends the run');
    like($run->{stderr}, $endless_line_error, 'and is named');
};

# Each worker reads its own file, which has fewer names than the limit.
for my $case ([store => 'stores'], [category => 'categories']) {
    my ($field, $names) = @$case;
    subtest "too many $names" => sub {
        my $node = create_node();
        my ($before, $after) = split /NAME/, make_sale($field => 'NAME');
        for my $file (qw(a b)) {
            $node->append_events("in/$file.jsonl", map { "$before$file$_$after" } 1 .. 0.7 * $names_max);
        }
        my $run = run_with_caps($node, 512, 'in');
        like($run->{stderr}, qr/limit of $names_max $names is reached/, 'are warned of');
        my $status = $node->get_status;
        cmp_ok($status->{$names}, '>=', $names_max, 'the limit is reached');
        cmp_ok($status->{$names}, '<=', 1.26 * $names_max, 'and passed by one batch at most');
        is_deeply([$status->{events}{counted}, $status->{rejects}{too_large}],
            [$status->{$names}, 1.4 * $names_max - $status->{$names}], 'the rest are rejected');
        $node->append_events('later.jsonl', map { make_sale($field => $_, amount => 2) } qw(a1 new b1));
        run_with_caps($node, 512, 'later.jsonl');
        is($node->get_status->{events}{counted}, $status->{events}{counted} + 2, 'events with known names still count');
    };
}

subtest 'the most shards on one worker' => sub {
    my $node = create_node(workers => 1, shards => 256);
    $node->append_events('in.jsonl', make_sale());

    # LMDB reserves 3 MB for each shard, and a thread 8 MB for its stack.  Few of those pages are touched.
    is(run_with_caps($node, 1200, 'in.jsonl')->{exit}, 0, 'need no higher limit on open files');
};
done_testing;
