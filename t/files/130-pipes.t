# All data from a pipe is new, and is spooled until it is committed.
use v5.36;
use Test::More;
use POSIX qw(mkfifo);
use Test::Events qw(make_sale);
use Test::Files qw(compress_gzip list_rejects make_sale_lines);
use Test::Node;

subtest 'standard input' => sub {
    my $node = Test::Node->new;
    $node->get_output('run', '-',          {stdin => make_sale_lines(1, 2)});
    $node->get_output('run', '/dev/stdin', {stdin => compress_gzip(make_sale_lines(1)) . compress_gzip(make_sale_lines(2))});
    $node->get_output('run', '-',          {stdin => ''});
    is($node->get_total, 6, 'is new each time, gzipped or not');

    my $filler = (make_sale(amount => 0, note => 'x' x 1000) . "\n") x 9000;
    is($node->run('run', '-', {stdin => "$filler\n{\n" . 'x' x 9_000_000 . "\n" . make_sale_lines(4) . '['})->{exit}, 3, 'bad lines');
    is_deeply(list_rejects($node), ['9002 malformed', '9003 too_large', '9005 malformed'], 'are rejected by number');
    is($node->get_total, 10, 'and the rest count');

    my $run = $node->run('run', '-', {stdin => substr compress_gzip(make_sale_lines(8)), 0, -4});
    is($run->{exit}, 1, 'a gzip that is cut short fails the run');
    like($run->{stderr}, qr/cut short/, 'the error names the truncation');
    is_deeply([glob $node->path('tillring-state/spool/*')], [], 'no spool is left');
};

subtest 'more than the spool holds, with a long trigger' => sub {
    my $node = Test::Node->new(pipeline => {trigger => '1h'});
    my $member = compress_gzip(join '', (make_sale(note => 'x' x 10_000) . "\n") x 1000);
    $node->get_output('run', '-', {stdin => $member x 30});
    is($node->get_total, 30_000, 'is all read');
};

subtest 'a FIFO that is followed' => sub {
    my $node = Test::Node->new(
        pipeline    => {workers => 2, batch_events_max => 200},
        'source in' => {kind    => 'file', path => 'fifo'}
    );
    mkfifo($node->path('fifo'), oct 600) or die "cannot make a FIFO: $!\n";
    $node->start;
    $node->put_file('fifo', make_sale_lines(1) x 20_000);
    $node->wait_for_events(counted => 1000);
    kill 'KILL', ($node->get_worker_pids)[0];
    $node->configure(pipeline => {watermark => '1m'})->get_output('reload');
    $node->wait_for_events(counted => 20_000);
    $node->put_file('fifo', make_sale_lines('0.5'));
    $node->wait_for_events(counted => 20_001);
    is($node->get_total, '20000.5', 'outlasts a dead worker and a reload, and takes the next writer');
    is($node->stop->{exit}, 0, 'and does not hold up a stop');
};

for my $stop_method (qw(stop crash)) {
    subtest "a $stop_method while paused" => sub {
        my $node = Test::Node->new('source in' => {kind => 'file', path => 'fifo'});
        mkfifo($node->path('fifo'), oct 600) or die "cannot make a FIFO: $!\n";
        $node->start;
        open my $writer, '>', $node->path('fifo') or die "cannot open the FIFO: $!\n";    ## no critic (RequireBriefOpen)
        syswrite $writer, make_sale_lines(5);
        $node->wait_for_events(counted => 1);
        $node->get_output('pause');
        my $text = make_sale_lines(1) x 1000;
        syswrite $writer, $text;
        close $writer or die "cannot write the FIFO: $!\n";
        $node->wait_for('the spool', sub { $node->get_status->{sources}[0]{lag} == length $text });
        $node->$stop_method;
        $node->start->get_output('resume');
        $node->wait_for_events(counted => 1001);
        $node->restart->put_file('fifo', make_sale_lines('0.5'));
        $node->wait_for_events(counted => 1002);
        is($node->get_total, '1005.5', 'loses nothing that the FIFO delivered, and repeats nothing');
    };
}

done_testing;
