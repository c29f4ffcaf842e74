# A bounded run leaves the half-written last event of a file to the next run, and reads that of a finished one.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Node;
use Test::Util qw(append_file);

my $csv = "event_time,store_id,amount\n2024-03-05 10:00,A,8\n2024-03-05 10:00,A,16\n";
my $json = make_sale(amount => 8) . "\n" . make_sale(amount => 16) . "\n";

sub get_total_and_counters ($node) { return [$node->get_total, @{ $node->get_status->{events} }{qw(read rejected)}] }

# Writes the bytes, and runs while the file is still open.
sub run_while_open ($node, $name, $bytes) {
    open my $writer, '>>', $node->path($name) or BAIL_OUT("cannot write $name: $!");
    syswrite $writer, $bytes;
    my $run = $node->run('run', $name);
    close $writer or BAIL_OUT("cannot write $name: $!");
    return $run;
}

my $padding = "\n" x (4096 + 2 - length $csv);
for my $case (
    ['JSON, cut within its last field',                  'a.jsonl', $json,                       -2],
    ['CSV, cut before its last field',                   'a.csv',   $csv,                        -4],
    ['CSV, cut within its last field by a write buffer', 'a.csv',   $csv =~ s/,8\n/,8\n$padding/r, -2])
{
    my ($title, $name, $text, $truncation_offset) = @$case;
    subtest $title => sub {
        my $node = Test::Node->new;
        my $run = run_while_open($node, $name, substr $text, 0, $truncation_offset);
        is($run->{exit}, 0, 'the run succeeds');
        like($run->{stderr}, qr/\Q$name\E" is still being written/, 'the log names the incomplete file');
        is_deeply(get_total_and_counters($node), [8, 1, 0], 'only the whole event is read');
        is(run_while_open($node, $name, substr $text, $truncation_offset)->{stderr}, '', 'the completed file is read without a warning');
        is_deeply(get_total_and_counters($node), [24, 2, 0], 'the second event counts once, with its full value');
    };
}

subtest 'files that are finished without a newline' => sub {
    my $node = Test::Node->new;
    $node->put_file('a.csv',   substr $csv,  0, -1);
    $node->put_file('a.jsonl', substr $json, 0, -1);
    $node->get_output('run', 'a.csv', 'a.jsonl');
    is_deeply(get_total_and_counters($node), [48, 4, 0], 'count their last events');
};

subtest 'complete files that are still open' => sub {
    my $node = Test::Node->new;
    is(run_while_open($node, 'a.jsonl', substr $json, 0, -1)->{exit}, 0, 'JSON with no last newline');
    is(run_while_open($node, 'a.csv',   substr $csv,  0, -1)->{exit}, 0, 'and CSV likewise');
    is_deeply(get_total_and_counters($node), [48, 4, 0], 'count their last events');
    is(run_while_open($node, 'b.csv', $csv =~ s/,A,8/,"B,8/r)->{exit}, 3, 'a quote that is never closed');
    is_deeply(get_total_and_counters($node), [64, 6, 1], 'costs only its own row');
};

subtest 'a CSV row that was counted and then grows' => sub {
    my $header = "event_time,store_id,type,event_id,amount,quantity\n";
    for my $pipeline ({}, {dedupe => '1h'}) {
        my $node = Test::Node->new(pipeline => $pipeline);
        my $append = sub ($name, $bytes) { return $node->run('run', append_file($node->path($name), $bytes))->{exit} };
        $append->('a.csv', "event_time,store_id,event_id,amount\n2024-03-05 10:00,A,1,12");
        is($node->get_total, 12, 'counts as it stands');
        $append->('a.csv', '34');
        is($append->('a.csv', ".50\n"), 0, 'grows twice');
        is_deeply([@{ get_total_and_counters($node) }, $node->get_total('sale_lines')], ['1234.5', 1, 0, 1], 'and counts once, with its full value');

        $append->('b.csv', "${header}2024-03-05 10:00,A,inventory,2,,5");
        $append->('b.csv', "0\n2024-03-05 10:00,A,sale,3,1,7");
        $append->('b.csv', ".0\n");
        is_deeply([map { $node->get_total($_) } qw(total_sales units stock_in stock_out)], ['1235.5', 8, 50, 0],
            'as do a stock movement, and a row whose value stays the same');
    }
};

done_testing;
