# A file that is written out of order counts once, whole.
use v5.36;
use Test::More;
use Fcntl qw(SEEK_SET);
use Test::Files qw(make_sale_lines);
use Test::Node;

my $event_count = 60_000;
my $text = make_sale_lines(1 .. $event_count);
my $part_size = 1 + int(length($text) / 4);

sub write_at ($writer, $offset, $bytes) {
    sysseek $writer, $offset, SEEK_SET;
    return syswrite $writer, $bytes;
}

for my $case (['under its final name', 'a.jsonl'], ['under a temporary name', 'a.jsonl.6a1F09cE'], ['over zeros', 'a.jsonl']) {
    my ($title, $name) = @$case;
    subtest $title => sub {
        my $node = Test::Node->new('source in' => {kind => 'file', path => 'in'});
        $node->put_file("in/$name");
        $node->start;
        open my $writer, '+<', $node->path("in/$name") or BAIL_OUT("cannot write $name: $!");    ## no critic (RequireBriefOpen)
        write_at($writer, 0, "\0" x length $text) if $title eq 'over zeros';
        my $marker_count = 0;
        for my $part (2, 0, 3, 1) {
            # A later file is counted only after the scanner has seen this one.
            $node->put_file('in/z' . ++$marker_count, make_sale_lines(-$marker_count));
            $node->wait_for_events(read => $marker_count);
            write_at($writer, $part * $part_size, substr $text, $part * $part_size, $part_size);
        }
        close $writer or BAIL_OUT("cannot write $name: $!");
        rename $node->path("in/$name"), $node->path('in/a.jsonl') or BAIL_OUT("cannot rename $name: $!");
        $node->wait_for_events(read => $event_count + 4);
        $node->stop;
        $node->get_output('run', '--until-end');
        is_deeply([@{ $node->get_status->{events} }{qw(read counted)}], [($event_count + 4) x 2], 'every event counts once');
    };
}

subtest 'a bounded run' => sub {
    my $node = Test::Node->new;
    open my $writer, '>', $node->path('a.jsonl') or BAIL_OUT("cannot write a.jsonl: $!");
    write_at($writer, $part_size, substr $text, $part_size);
    close $writer or BAIL_OUT("cannot write a.jsonl: $!");
    like($node->run('run', 'a.jsonl')->{stderr}, qr/not written yet/, 'refuses a file with a hole');
    is($node->get_status->{events}{read}, 0, 'and reads none of it');
};

done_testing;
