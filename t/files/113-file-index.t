# The index of counted files is committed with the totals, is backed up, and does not grow the commit record.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Files qw(list_rejects make_sale_lines);
use Test::Node;

my $file_count = 3000;

sub create_node_with_files (%pipeline) {
    my $node = Test::Node->new(pipeline => \%pipeline);
    $node->put_file(sprintf('in/%05d.jsonl', $_), make_sale(receipt => $_) . "\n") for 1 .. $file_count;
    return $node;
}

subtest 'many files' => sub {
    my $node = create_node_with_files(memory => '64M');
    $node->get_output('run', 'in');
    $node->put_file('in/more.jsonl', make_sale_lines(5));
    like($node->get_output('run', 'in'), qr/3,000 of the files had been read before/, 'are known to the next run');
    is($node->get_total, $file_count + 5, 'and count once');
    cmp_ok(-s $node->path('tillring-state/commit'), '<', 40_000, 'the commit record does not list them');

    $node->get_output('backup', 'backups');
    $node->configure(pipeline => {state => 'restored'})->get_output('restore', 'backups');
    $node->put_file('in/again.jsonl', map { make_sale(receipt => $_) . "\n" } reverse 1 .. 50);
    like($node->run('run', 'in')->{stderr}, qr/again\.jsonl" repeats/, 'a restored state refuses a repeat');
    is($node->get_total, $file_count + 5, 'and reads no file again');

    unlink $node->path('restored/files.mdb');
    like($node->run('run', 'in')->{stderr}, qr/damaged.*files\.mdb/, 'a missing index is damage');
    is($node->get_total, $file_count + 5, 'and no file is read again');
};

for my $point (qw(all-prepared committed index-checkpointed)) {
    subtest "a kill at $point" => sub {
        my $node = create_node_with_files(trigger => '1h');
        $node->put_file("points/$point");
        $node->run('run', 'in', {env => {TILLRING_CRASH_POINTS => $node->path('points')}});
        ok(!-e $node->path("points/$point"), 'the crash point is reached');
        $node->get_output('run', 'in');
        is($node->get_total, $file_count, 'and each file counts once');
    };
}

subtest 'files that share a first line' => sub {
    my $node = Test::Node->new(pipeline => {trigger => '1h'});
    $node->put_file("in/$_.jsonl", make_sale_lines(0, $_)) for 1 .. 100;
    $node->get_output('run', 'in');
    is($node->get_total, 5050, 'are all read');
    cmp_ok($node->get_status->{batch}, '<=', 2, 'in one commit, and one that closes the windows');
};

subtest 'a path whose third content starts like its first' => sub {
    my $node = Test::Node->new;
    for my $content (make_sale_lines(1) . "{\n" . make_sale_lines(2, 3), make_sale_lines(4) . "{\n", make_sale_lines(1) . "[\n" . make_sale_lines(5, 6)) {
        $node->put_file('a.jsonl', $content);
        $node->run('run', 'a.jsonl');
    }
    is_deeply(list_rejects($node), [('2 malformed') x 3], 'keeps the reject of each');
};

done_testing;
