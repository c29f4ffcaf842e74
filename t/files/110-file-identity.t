# A second run reads only new data: a file is identified by its content.
use v5.36;
use Test::More;
use Test::Events qw(expand_time make_sale);
use Test::Files qw(compress_gzip make_sale_lines);
use Test::Node;
use Test::Util qw(seed_random);

# Writes the files, reads them, and returns the total so far.
sub write_and_run ($node, %files) {
    $node->put_file($_, $files{$_}) for keys %files;
    $node->get_output('run', sort keys %files);
    return $node->get_total;
}

subtest 'the same content' => sub {
    my $node = Test::Node->new;
    is(write_and_run($node, a => make_sale_lines(1, 2), b => make_sale_lines(1, 2)), 3, 'two copies in one run count once');
    is(write_and_run($node, a => make_sale_lines(1, 2)),                   3, 'written again');
    is(write_and_run($node, 'c.gz' => compress_gzip(make_sale_lines(1, 2))),     3, 'gzipped');
    is(write_and_run($node, a => make_sale_lines(1, 2, 4)),                7, 'a file that grew is continued');
    is(write_and_run($node, 'd.gz' => compress_gzip(make_sale_lines(1, 2, 4, 8))), 15, 'also if renamed and gzipped');
    is(write_and_run($node, a => make_sale_lines(1, 2, 4, 8, 16)), 31, 'the original continues from the offset that its copy reached');
    is(write_and_run($node, b => make_sale_lines(1, 2, 32)),       63, 'a copy that diverged is continued too');

    $node->configure(map { ("source $_" => {kind => 'file', path => 'e'}) } qw(one two));
    $node->put_file('e', make_sale_lines(64));
    $node->get_output('run', '--until-end');
    is($node->get_total, 127, 'two sources that name one file count it once');
    is(write_and_run($node, f => make_sale_lines(64)), 127, 'whatever the source is called');
};

subtest 'an older copy' => sub {
    my $node = Test::Node->new;
    write_and_run($node, a => make_sale_lines(1, 2));
    write_and_run($node, a => make_sale_lines(1, 2, 4, 8));
    is(write_and_run($node, b => make_sale_lines(1, 2, 4)), 15, 'is known beside the original');
    unlink $node->path($_) for qw(a b);
    is(write_and_run($node, c => make_sale_lines(1, 2)), 15, 'is recognised without the original, if an earlier run saw this version');
};

subtest 'other content' => sub {
    my $node = Test::Node->new;
    is(write_and_run($node, a => make_sale_lines(1, 2, 4), b => make_sale_lines(1, 8, 16)), 32, 'files that share only their start');
    is(write_and_run($node, a => make_sale_lines(32)), 64, 'a known path with other events');
    is(write_and_run($node, c => make_sale_lines(1, 2, 4)), 64, 'the old content of that path is still recognised');

    my ($header, $row) = ("Daily sales\nevent_time,store_id,amount\n", expand_time('10:05') . ',A');
    $node = Test::Node->new;
    is(write_and_run($node, 'a.csv' => "$header$row,1\n", 'b.csv' => "$header$row,2\n", 'c.csv' => $header), 3, 'CSVs with one header');
    is(write_and_run($node, 'a.csv' => "$header$row,4\n"), 7, 'the next export to the same path');
    is(write_and_run($node, 'c.csv' => "$header$row,8\n"), 15, 'a header that gained rows');
    is(write_and_run($node, 'a.csv.1' => "$header$row,4\n$row,16\n"), 31, 'a rotated CSV keeps its format');
};

subtest 'a changed file' => sub {
    my $node = Test::Node->new;
    write_and_run($node, a => make_sale_lines(1, (2) x 500));
    for my $changed (make_sale_lines(1, (2) x 250, 3, (2) x 249), make_sale_lines(1, 2), make_sale_lines(1, (2) x 499, 3, 4)) {
        $node->put_file('a', $changed);
        my $run = $node->run('run', 'a');
        is($run->{exit}, 1, 'is refused');
        like($run->{stderr}, qr{/a" repeats events}, 'by name');
    }
    is(write_and_run($node, a => make_sale_lines(1, (2) x 500, 4)), 1005, 'reading continues once the original content is restored');
};

subtest 'a last line with no newline' => sub {
    my $node = Test::Node->new;
    my $text = make_sale_lines(1, 2, 4);
    is(write_and_run($node, a => make_sale_lines(1) =~ s/\n//r), 1, 'counts');
    is(write_and_run($node, a => make_sale_lines(1, 2)),         3, 'once');
    $node->put_file('a', substr $text, 0, -20);
    is($node->run('run', 'a')->{exit}, 3, 'half a line is rejected');
    is(write_and_run($node, a => $text),       7, 'and counts when the rest has come');
    is(write_and_run($node, b => $text),       7, 'a copy of the completed file is recognised');

    my $rows = "event_time,store_id,amount\n2024-03-05 10:00,A,8\n2024-03-05 10:00,A,16\n";
    $node->put_file('c.csv', substr $rows, 0, -10);
    is($node->run('run', 'c.csv')->{exit}, 3, 'so is half a CSV row');
    is(write_and_run($node, 'c.csv' => $rows), 31, 'which also counts once it is whole');
};

subtest 'a crash leaves unread ranges' => sub {
    srand seed_random();
    my $text = join '', map { (make_sale(amount => $_, note => 'x' x 400) . "\n") x 10_000 } 1 .. 6;
    for my $form ([a => $text], ['a.gz' => compress_gzip($text, Level => 1)]) {
        # At three events a batch, the file lasts until batch_events_max is removed.
        my $node = Test::Node->new(
            pipeline    => {workers => 3, batch_events_max => 3},
            'source in' => {kind    => 'file', path => 'in'}
        );
        $node->put_file("in/$form->[0]", $form->[1]);
        $node->start->wait_for_events(counted => 1 + int rand 100);
        kill 'KILL', ($node->get_worker_pids)[0];
        $node->wait_for_events(counted => $node->get_status->{events}{counted} + 30);
        $node->crash;
        cmp_ok($node->get_status->{events}{counted}, '<', 60_000, "$form->[0] is partly read");
        unlink $node->path("in/$form->[0]");
        $node->configure(pipeline => {batch_events_max => undef});
        is(write_and_run($node, 'b.gz' => compress_gzip($text, Level => 1), c => $text), 210_000, 'copies of the file supply the unread ranges once');
    }
};

done_testing;
