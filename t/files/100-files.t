# Files as they really come: directories, globs, gzip, encodings, line endings and ranges.
use v5.36;
use Test::More;
use Encode qw(encode);
use Test::Events qw(expand_time make_sale);
use Test::Files qw(compress_gzip list_rejects make_sale_lines);
use Test::Node;

sub run_and_get_total ($name, $bytes, %keys) {
    my $node = Test::Node->new('source in' => {kind => 'file', path => $name, %keys});
    $node->put_file($name, $bytes);
    $node->get_output('run', '--until-end');
    return $node->get_total;
}

my $header = 'event_time,store_id,amount,note';
my $row = expand_time('10:05') . ',A';

subtest 'directories and globs' => sub {
    my $node = Test::Node->new(pipeline => {state => 'in/state'});
    $node->put_file('in/a.jsonl',        make_sale_lines(1));
    $node->put_file('in/deep/er/b.json', make_sale_lines(2));
    my $amount = 1000;
    $node->put_file("in/$_", make_sale_lines($amount++)) for '.hidden', '.git/c', 'a.jsonl~', 'd.tmp', 'e.part', '#f#', '~$g.csv';
    symlink '..', $node->path('in/deep/loop') or die "cannot link: $!\n";
    $node->get_output('run', 'in') for 1 .. 2;
    is($node->get_total, 3, 'hidden and temporary files, the state and a looping link are passed over');

    $node->put_file("days/$_/x.jsonl", make_sale_lines($_)) for 10, 20;
    $node->put_file('days/10/x.txt',   make_sale_lines(500));
    $node->get_output('run', 'days/*/*.jsonl');
    is($node->get_total, 33, 'a glob takes only what it matches');
    for my $path ('absent.jsonl', 'days/*.csv') {
        my $run = $node->run('run', $path);
        is($run->{exit}, 1, "$path fails the run");
        like($run->{stderr}, qr/\Q$path/, 'and is named');
    }
};

subtest 'line endings, byte order marks and encodings' => sub {
    my $text = make_sale_lines(1, 2, 4);
    is(run_and_get_total('a.jsonl', "\xef\xbb\xbf$text" =~ s/\n/\r\n\r\n/gr), 7, 'BOM, CRLF and blank lines');
    is(run_and_get_total('a.jsonl', $text =~ tr/\n/\r/r),                     7, 'CR alone');
    is(run_and_get_total('a.csv',   "$header\r$row,1,\r$row,2,\r"),           3, 'CR alone in CSV');
    is(run_and_get_total('a.jsonl', $text =~ s/\n\z//r),                      7, 'no last newline');
    is(run_and_get_total('a.CSV.gz', compress_gzip(encode('UTF-16', qq{$header\n$row,1,"a\nb"\n$row,2,})), encoding => 'UTF-16'),
        3, 'gzipped UTF-16 CSV with a quoted newline');

    my $node = Test::Node->new;
    $node->put_file('wide.jsonl', encode('UTF-16', $text));
    my $run = $node->run('run', 'wide.jsonl');
    is($run->{exit}, 1, 'UTF-16 with no encoding fails');
    like($run->{stderr}, qr/wide\.jsonl.*encoding = UTF-16/, 'and names the setting');

    $node->configure('source in' => {kind => 'file', path => 'a.jsonl', encoding => 'CP1252'});
    $node->put_file('a.jsonl', map { make_sale(store => 'X') =~ s/X/$_/r . "\n" } "Caf\xe9", "bad\x81");
    $node->run('run', '--until-end');
    is($node->get_total('total_sales', store_id => "Caf\xc3\xa9"), 1, 'text is converted');
    is_deeply(list_rejects($node), ['2 malformed'], 'a line that is not in the encoding is rejected alone');
};

subtest 'gzip' => sub {
    my $members = compress_gzip(make_sale_lines(1), Name => 'n' x 100_000) . compress_gzip('') . compress_gzip(make_sale_lines(2)) . "\0" x 9;
    is(run_and_get_total('plain-name', $members), 3, 'members, long headers and padding, whatever the name');

    my $intact_bytes = compress_gzip(make_sale_lines(1 .. 3000), Level => 0);
    my %damaged_bytes = ('cut short' => substr($intact_bytes, 0, -50_000), damaged => $intact_bytes =~ s/"amount":2999/"amount":9999/r);
    for my $fault (sort keys %damaged_bytes) {
        my $node = Test::Node->new;
        $node->put_file('in/a.jsonl.gz', $damaged_bytes{$fault});
        $node->put_file('in/b.jsonl',    make_sale_lines('0.5'));
        my $run = $node->run('run', 'in');
        is($run->{exit}, 1, "a gzip that is $fault fails the run");
        like($run->{stderr}, qr/a\.jsonl\.gz.*$fault/, 'and is named');
        is($node->get_total, '0.5', 'no event of the damaged file counts, and the other file counts');
        $node->put_file('in/a.jsonl.gz', $intact_bytes);
        $node->get_output('run', 'in');
        is($node->get_total, '4501500.5', 'the repaired file counts in full');
    }

    my $node = Test::Node->new;
    $node->put_file('bomb.gz', compress_gzip(make_sale_lines(1)), compress_gzip('x' x 10_000_000) x 30, compress_gzip("\n" . make_sale_lines(2) . "{\n"));
    is($node->run('run', 'bomb.gz')->{exit}, 3, 'an endless line');
    is_deeply(list_rejects($node), ['2 too_large', '4 malformed'], 'is one reject');
    is($node->get_total, 3, 'and its neighbours count');
};

subtest 'a large file is split among workers' => sub {
    my $padding = 'x' x 900;
    my $line = make_sale(note => $padding) . "\n";
    my $multiline_row = qq{$row,1,"$padding\n$row,1000,\n"\n};
    my $value = "\x83\xaaevent_time\xb4" . expand_time('10:05') . "\xa8store_id\xa1A\xa6amount\x01";
    my %files = (
        'a.jsonl' => [$line x 15_000, "{\n"],
        'a.csv' => [$multiline_row x 15_000, "no time,A,1,\n"],
        'a.msgpack' => [$value x 300_000, ''],
    );
    my %expected = (
        'a.jsonl'   => [30_000,  ['15001 malformed', '30002 malformed']],
        'a.csv'     => [30_000,  ['45002 bad_value', '90003 bad_value']],
        'a.msgpack' => [600_000, []],
    );
    for my $name (sort keys %files) {
        my $node = Test::Node->new(pipeline => {workers => 3});
        $node->put_file($name, $name =~ /csv/ ? "$header\n" : '', (@{ $files{$name} }) x 2);
        $node->run('run', $name);
        is_deeply([$node->get_total, list_rejects($node)], $expected{$name}, "$name: each event once, and rejects by line");
    }
};

subtest 'a quote that is never closed' => sub {
    my $node = Test::Node->new;
    $node->put_file('a.csv', qq{$header\n$row,1,\n$row,100,"oops\n$row,2,\n});
    $node->run('run', 'a.csv');
    is_deeply([$node->get_total, list_rejects($node)], [3, ['3 malformed']], 'costs only its own row');
};

done_testing;
