# A file that repeats counted events is refused, however it was saved, and a file of new events never is.
use v5.36;
use Test::More;
use List::Util qw(shuffle sum0);
use Test::Events qw(format_iso_time);
use Test::Files qw(compress_gzip);
use Test::FakeClock;
use Test::Node;
use Test::Util qw(seed_random to_json);

my $start_s = 1_709_632_800;
my @columns = qw(event_time store_id amount receipt);

sub make_sales ($first, $last) {
    return map { {event_time => format_iso_time($start_s + $_), store_id => 'A', amount => '10.00', receipt => "R$_"} } $first .. $last;
}

sub format_csv (@rows) {
    return join '', map { join(',', @$_) . "\n" } \@columns, map { [@$_{@columns}] } @rows;
}

sub run_file ($node, $name, @bytes) {
    $node->put_file($name, @bytes);
    return $node->run('run', $name);
}

sub assert_refused ($run, $name, $original, $title) {
    is($run->{exit}, 1, "$title is refused");
    return like($run->{stderr}, qr{/\Q$name\E" repeats .*/\Q$original\E".*tillring recount.*overlap = count}, 'with both names and the remedies');
}

subtest 'a counted file that is saved again' => sub {
    my $node = Test::Node->new;
    my @rows = make_sales(1, 50);
    my $correct = sub ($index) { return map { $_ == $index ? {%{ $rows[$_] }, amount => 11} : $rows[$_] } keys @rows };
    run_file($node, 'day.csv', format_csv(@rows));
    for my $case (
        ['a corrected first row', 'day.csv',  format_csv($correct->(0))],
        ['a deleted first row',   'day.csv',  format_csv(@rows[1 .. 49])],
        ['10 for 10.00',          'day.csv',  format_csv(@rows) =~ s/10\.00/10/gr],
        ['newest first',          'day.csv',  format_csv(reverse make_sales(1, 51))],
        ['rows 11 to 60',         'day.csv',  format_csv(make_sales(11, 60))],
        ['a dated title',         'new.csv',  "Sales of 2024-03-06\n" . format_csv(@rows)],
        ['a corrected row 20',    'copy.csv', format_csv($correct->(19))])
    {
        my ($title, $name, $text) = @$case;
        assert_refused(run_file($node, $name, $text), $name, 'day.csv', $title);
    }
    is($node->get_total, 500, 'no total changes');
    is(run_file($node, 'other.csv', format_csv(@rows) =~ s/,R/,S/gr)->{exit}, 0, 'other receipt numbers are other events');
    is(run_file($node, 'next.csv', format_csv(make_sales(46, 95)))->{exit}, 0, 'a tenth in common is no repeat');
    $node->configure('source in' => {kind => 'file', path => 'copy.csv', overlap => 'count'})->get_output('run', '--until-end');
    is($node->get_total, 2001, 'overlap = count reads the file');
};

subtest 'an export that covers earlier ones' => sub {
    my $node = Test::Node->new;
    $node->put_file("in/$_.csv", format_csv(make_sales(10 * $_ + 1, 10 * $_ + 10))) for 0 .. 9;
    $node->put_file('in/all.csv', format_csv(make_sales(1, 100)));
    like($node->run('run', 'in')->{stderr}, qr/all\.csv" repeats/, 'is refused in the same run');
    is($node->get_total, 1000, 'and each event counts once');
};

subtest 'files that workers sample' => sub {
    srand seed_random();
    my $node = Test::Node->new(pipeline => {workers => 2});
    my @lines = map { (1_709_632_800 + $_) . ",A,1,R$_" . ' ' x 60 . "\n" } 1 .. 150_000;
    my $header = format_csv();
    $node->put_file('in/a.csv', $header, @lines);
    $node->put_file('in/b.csv', $header, shuffle @lines);
    assert_refused($node->run('run', 'in'), 'b.csv', 'a.csv', 'a shuffled copy in the same run');
    assert_refused(run_file($node, 'c.csv', $header, @lines[90_000 .. 93_000]), 'c.csv', 'a.csv', 'a fiftieth of the file');
    assert_refused(run_file($node, 'd.csv', $header, @lines[70_000 .. 70_004]), 'd.csv', 'a.csv', 'an excerpt of five events');
    is($node->get_total, 150_000, 'each event counts once');
    my @other_receipts = map { s/,R/,S/r } @lines[0 .. 899];
    is(run_file($node, 'e.csv', $header, @other_receipts, @lines[900 .. 999])->{exit}, 0, 'a small file with a tenth in common is read');
};

# Enough to be probed in chunks.
sub make_padded_lines (@numbers) {
    return map { ($start_s + $_) . ",A,1,R$_" . ' ' x 60 . "\n" } @numbers;
}

subtest 'large files of one run' => sub {
    srand seed_random();
    my $node = Test::Node->new(pipeline => {workers => 2, trigger => '1h'});
    my @numbers = shuffle 1 .. 240_000;
    $node->put_file("in/$_.csv", format_csv(), make_padded_lines(splice @numbers, 0, 80_000)) for qw(a b c);
    is($node->run('run', 'in')->{exit}, 0, 'that share a period are read');
    cmp_ok($node->get_status->{batch}, '<=', 2, 'with no commit between them');

    $node->put_file('later/a.csv', format_csv(), make_padded_lines(300_001 .. 380_000));
    $node->put_file('later/b.csv', format_csv(), make_padded_lines(378_001 .. 380_000));
    assert_refused($node->run('run', 'later'), 'b.csv', 'a.csv', 'the last fortieth of a file that is being read');
    is($node->get_total, 320_000, 'each event counts once');
};

subtest 'a file that was accepted before a kill' => sub {
    my $node = Test::Node->new(pipeline => {workers => 1, batch_events_max => 900});
    $node->get_output('run', $node->put_file('a.csv', format_csv(make_sales(901, 1000))));
    $node->put_file('b.csv', format_csv(make_sales(1, 1000)));
    $node->put_file('points/committed');
    $node->run('run', 'b.csv', {env => {TILLRING_CRASH_POINTS => $node->path('points')}});
    is($node->get_total, 10_000, 'is read up to the tenth that another file has');
    is($node->run('run', 'b.csv')->{exit}, 0, 'and that tenth is not refused by itself');
    is($node->get_total, 11_000, 'so the total is that of an uninterrupted run');

    $node->put_file('c.csv', format_csv(make_sales(2001, 3000)));
    $node->put_file('points/committed');
    $node->run('run', 'c.csv', {env => {TILLRING_CRASH_POINTS => $node->path('points')}});
    is(run_file($node, 'd.csv', format_csv(make_sales(2901, 3000)))->{exit}, 0, 'its unread events are new in another file');
    assert_refused($node->run('run', 'c.csv'), 'c.csv', 'd.csv', 'and then the rest of the first');
};

subtest 'dedupe' => sub {
    my $node = Test::Node->new(pipeline => {dedupe => '1h'});
    my $save = sub ($name, @rows) { return run_file($node, $name, format_csv(@rows) =~ s/receipt/event_id/r) };
    $save->('a.csv', make_sales(1, 50));
    is($save->('b.csv', make_sales(11, 60))->{exit}, 0, 'lets a repeat be read');
    is($node->get_total, 600, 'and drops the duplicates');
    $save->('c.csv', make_sales(90_000, 90_000));
    is($save->('d.csv', make_sales(2, 40))->{exit}, 0, 'also behind the watermark, while it was read recently');
    is($node->get_total, 610, 'and drops those duplicates too');
    my $later = Test::FakeClock->new($node)->set_offset_s(2 * 86_400)->get_spawn_options;
    $node->put_file('e.csv', format_csv(make_sales(200_000, 200_000)) =~ s/receipt/event_id/r);
    $node->get_output('run', 'e.csv', $later);
    $node->put_file('f.csv', format_csv(make_sales(3, 10)) =~ s/receipt/event_id/r);
    assert_refused($node->run('run', 'f.csv', $later), 'f.csv', 'a.csv', 'a repeat of events whose fingerprints have expired');
};

subtest 'equal files' => sub {
    my $node = Test::Node->new('source doors' => {kind => 'file', path => 'in', type => 'footfall'});
    $node->put_file("in/$_.csv", "event_time,store_id,count\n2024-03-05 10:00,A,3\n") for qw(east west);
    my $run = $node->run('run', '--until-end');
    like($run->{$_}, qr{kipped ".*/west\.csv", a copy of ".*/east\.csv"}, "the copy is named on $_") for qw(stdout stderr);
    is($node->get_status->{events}{counted}, 1, 'and is not counted');
    $node->configure('source doors' => {file_identity => 'path'});
    $node->get_output('run', '--until-end') for 1 .. 2;
    is(sum0(map { $_->{footfall} } @{ $node->export_table('stores') }), 6, 'file_identity = path counts both');
    $node->put_file('in/west.csv', "event_time,store_id,count\n2024-03-05 10:00,A,3.0\n");
    assert_refused($node->run('run', '--until-end'), 'west.csv', 'west.csv', 'a repeat at the same path');
};

# Each returns an extension and the bytes.
my @encoders = (
    sub (@rows) { return ('csv',    format_csv(@rows)) },
    sub (@rows) { return ('csv.gz', compress_gzip(format_csv(@rows))) },
    sub (@rows) { return ('csv',    "\xef\xbb\xbfExport\n" . format_csv(@rows) =~ s/([^,\n]+)/"$1"/gr =~ s/\n/\r\n/gr) },
    sub (@rows) { return ('csv',    format_csv(@rows) =~ tr/,./;,/r) },
    sub (@rows) { return ('csv',    format_csv(@rows) =~ s/(\d)T(\S+?)Z/$1 $2/gr =~ s/\.?0+,R/,R/gr) },
    sub (@rows) { return ('tsv',    join '', map { join("\t", reverse split /,/) . "\n" } split /\n/, format_csv(@rows)) },
    sub (@rows) { return ('jsonl',  join '', map { to_json($_) . "\n" } @rows) },
);

subtest 'random saves of counted events' => sub {
    srand seed_random();
    my $node = Test::Node->new;
    my ($next, $counted_count, $refusal_count) = (0, 0, 0);
    my $make_rows = sub ($count) {
        my @rows = make_sales($next + 1, $next + $count);
        $next += $count;
        @$_{qw(store_id amount)} = ('S' . int rand 5, sprintf '%d.%d0', 1 + rand 90, rand 10) for @rows;
        return @rows;
    };
    my $save = sub ($name, @rows) {
        my ($extension, $bytes) = $encoders[rand @encoders]->(@rows);
        return $node->put_file("in/$name.$extension", $bytes);
    };
    for my $round (1 .. 12) {
        my @rows = $make_rows->(20 + int rand(rand 2 < 1 ? 100 : 3000));
        my $original = $save->("$round", @rows);
        is($node->run('run', $original)->{exit}, 0, 'a file of new events is read');
        $counted_count += @rows;
        my $middle = int(@rows * (0.3 + rand 0.4));
        my @copies = (
            $save->("$round-reordered", shuffle @rows),
            $save->("$round-head",      @rows[0 .. $middle]),
            $save->("$round-tail",      @rows[$middle + 1 .. $#rows]),
            $save->("$round-extended",  $make_rows->(1 + int rand @rows), @rows),
            $save->("$round-renamed",   @rows),
            $save->("$round",           reverse @rows));
        $refusal_count += $node->run('run', shuffle @copies)->{exit} == 1;
        is($node->get_status->{events}{read}, $counted_count, 'no variant of that file is read');
    }
    is($refusal_count, 12, 'each run reports a refusal');
};

subtest 'footfall with many equal rows' => sub {
    srand seed_random();
    my $node = Test::Node->new('source doors' => {kind => 'file', path => 'in', type => 'footfall'});
    # Files are cut by size, so neighbours share the equal rows of one minute.
    my @rows = map { (format_iso_time($start_s + 60 * $_) . ",A,1\n") x (1 + int rand 40) } 1 .. 600;
    my $row_count = @rows;
    for (my $index = 1000; @rows; $index++) {
        my $size = 90 + int rand 100;
        $node->put_file("in/$index.csv", "event_time,store_id,count\n", splice @rows, 0, @rows < 2 * $size ? @rows : $size);
    }
    is($node->run('run', '--until-end')->{exit}, 0, 'is never refused');
    is($node->get_status->{events}{counted}, $row_count, 'and all of it counts');
};

done_testing;
