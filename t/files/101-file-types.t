# Compressed files, refused file types, and the output directories of Spark.
use v5.36;
use Test::More;
use Test::Files qw(make_sale_lines);
use Test::Node;
use Test::Process;
use Test::Util qw(read_file to_json);

sub run_shell ($node, $command) {
    return Test::Process->spawn(['sh', '-ec', $command], dir => $node->path)->get_output;
}

subtest 'zstd' => sub {
    my $node = Test::Node->new;
    $node->put_file('a', "event_time,store_id,amount\n", map { "2024-03-05 10:00,A,$_\n" } 1 .. 20_000);
    $node->put_file('b', "2024-03-05 10:00,A,0.5\n");
    run_shell($node, 'zstd -q a b; cat a.zst b.zst > whole.csv.zst; cat a b > whole.csv');
    $node->put_file('cut.csv.zst', substr read_file($node->path('whole.csv.zst')), 0, -5);
    like($node->run('run', 'cut.csv.zst')->{stderr}, qr/zstd data is cut short/, 'a cut file is refused');
    is($node->get_total, 0, 'and nothing of it counts');
    $node->get_output('run', 'whole.csv.zst', 'whole.csv');
    is($node->get_total, '200010000.5', 'every frame is read, and the plain file is a copy');
};

for my $case (
    ['a tar archive', 'a.tar',          'tar -cf a.tar a.jsonl',          'events'],
    ['a tar archive', 'a.tar.gz',       'tar -czf a.tar.gz a.jsonl',      'events'],
    ['a zip archive', "it's.zip",       q{python3 -m zipfile -c "it's.zip" a.jsonl}, 'events'],
    ['a bzip2 file',  'a.jsonl.bz2',    'bzip2 -k a.jsonl',               'a.jsonl'],
    ['an xz file',    'a.jsonl.xz',     'xz -k a.jsonl',                  'a.jsonl'])
{
    my ($type, $name, $create_command, $converted) = @$case;
    subtest $name => sub {
        my $node = Test::Node->new;
        $node->put_file('a.jsonl', make_sale_lines(1 .. 100));
        run_shell($node, "$create_command; rm a.jsonl");
        my $run = $node->run('run', $name);
        is_deeply([$run->{exit}, $node->get_status->{events}{read}], [1, 0], 'is refused whole');
        ok(my ($command) = $run->{stderr} =~ /it is $type\. Convert it with: (.*)/, 'by the name of its type');
        run_shell($node, $command);
        $node->get_output('run', $converted);
        is($node->get_total, 5050, 'and the command converts it');
    };
}

subtest 'directories whose names start with an underscore' => sub {
    my $node = Test::Node->new;
    $node->put_file('out/part-0.json',                      make_sale_lines(1));
    $node->put_file('out/_temporary/0/attempt/part-0.json', make_sale_lines(10));
    $node->put_file('out/_committed_17',                    qq({"added":["part-0.json"]}\n));
    like($node->run('run', 'out')->{stderr}, qr{skipped the directory ".*/_temporary"}, 'are skipped and logged');
    $node->get_output('run', 'out/*/*/*/*.json');
    is($node->get_total, 1, 'also where a wildcard matches them');
    $node->get_output('run', 'out/_temporary');
    is($node->get_total, 11, 'unless the path names them');
};

subtest 'the output of a Spark stream' => sub {
    my $node = Test::Node->new('source in' => {kind => 'file', path => 'out'});
    my $commit = sub ($batch, @names) {
        $node->put_file('out/_spark_metadata/.tmp', "v1\n", map { to_json({path => "file:///elsewhere/$_", action => 'add'}) . "\n" } @names);
        return rename $node->path('out/_spark_metadata/.tmp'), $node->path("out/_spark_metadata/$batch");
    };
    $commit->('9.compact', 'day=1/part%20a.json');
    $node->put_file('out/day=1/part a.json', make_sale_lines(1));
    $node->put_file('out/day=1/part-b.json', make_sale_lines(10));
    $node->put_file('out/day=1/part-c.json', make_sale_lines(100));
    $node->get_output('run', $_) for 'out', 'out/day=1', 'out/*/*.json';
    is($node->get_total, 1, 'only committed files are read');
    $node->start;
    $commit->(10, 'day=1/part-c.json');
    $node->wait_for_events(counted => 2);
    is($node->get_total, 101, 'and a daemon reads a file once it is committed');
};

done_testing;
