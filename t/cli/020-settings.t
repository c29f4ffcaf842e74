# Settings are read as people write them.  An invalid setting is refused with its file and line before anything changes.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Node;

my $source = "[source s]\nkind = file\npath = in\n";
my @invalid_cases = (
    ["[pipeline]\ntriger = 1s\n",                 qr/ini:2: unknown key "triger".*"trigger"/],
    ["# old Mac\r[pipeline]\rtriger = 1s\r",      qr/ini:3: unknown key "triger"/],
    ["[web]\nwindow = 1h\n",                      qr/ini:2: unknown key "window".*a key of \[pipeline\]/],
    ["[pipline]\n",                               qr/ini:1: unknown section.*"pipeline"/],
    ["[pipeline]\nwindow = 7h\n",                 qr/ini:2: "window".*divide a day/],
    ["[pipeline]\ntrigger = 5\n",                 qr/ini:2: "trigger".*a duration/],
    ["[pipeline]\ntimezone = Mars/Olympus\n",     qr/ini:2: "timezone".*Mars/],
    ["[pipeline]\nlate = keep\n",                 qr/"correct", "drop"/],
    ["[pipeline]\nretention = 7d\n",              qr/at least 31d/],
    ["[pipeline]\nworkers = 40\nmemory = 64M\n",  qr/ini:3: "memory".*for 40 workers/],
    ["[pipeline]\nidle = 1m\nidle = 2m\n",        qr/ini:3: "idle" is already given at .*:2/],
    ["[pipeline]\nstate = \${TILLRING_UNSET}\n",  qr/TILLRING_UNSET is not set/],
    ["[source k]\nkind = kafka\ntopics = t\n",    qr/"brokers" in \[source k\] is missing/],
    ["[source f]\nkind = file\npath = x\nfield.stor = a\n", qr/ini:4.*store/],
    ["[sink o]\nkind = file\npath = x\nmode = append\n",    qr/late = drop/],
    ["[sink o]\nkind = file\npath = x\ntables = sale\n",    qr/"sales"/],
    ["[source caf\xe9]\nkind = file\npath = x\n",           qr/ini:1: the section's name is not UTF-8/],
    ["[pipeline]\nd\xe9lai = 1s\n",                         qr/ini:2: the key is not UTF-8/],
    ["[sink o]\nkind = postgres\ndsn = host=127.0.0.1 port=1\nprefix = \xe9\n", qr/ini:4: "prefix".*not UTF-8/],
);
for my $case (@invalid_cases) {
    my $node = Test::Node->new;
    $node->put_file('tillring.ini', $case->[0], $source);
    my $run = $node->run('run', '--until-end');
    is($run->{exit}, 2, 'exits 2');
    like($run->{stderr}, $case->[1], 'the error names the cause');
    ok(!-e $node->path('tillring-state'), 'no state is created');
}

subtest 'as an editor on Windows saves them' => sub {
    my $node = Test::Node->new;
    $node->append_events('conf/in/a.jsonl', make_sale());
    $node->put_file('conf/t.ini', "\xef\xbb\xbf; ours\r\n[Pipeline]\r\nwindow = 15 minutes  # short\r\nstate=\"\${PLACE}\"\r\n",
        $source =~ s/\n/\r\n/gr);
    $node->get_output('run', '-c', 'conf/t.ini', '--until-end', {env => {PLACE => 'kept here'}});
    is($node->export_table('sales', '--state', 'conf/kept here')->[0]{window_end}, '2024-03-05T10:15:00Z', 'paths start at the file');
};

subtest 'Latin-1 where arbitrary bytes are allowed' => sub {
    my $node = Test::Node->new;
    $node->append_events("caf\xe9/\xe9t\xe9/a.jsonl", make_sale());
    $node->put_file('tillring.ini', "# caf\xe9\n[source s] ; \xe9\nkind = file\npath = caf\xe9/\${SEASON} # \xe9\n");
    $node->get_output('run', '--until-end', {env => {SEASON => "\xe9t\xe9"}});
    is(@{ $node->export_table('sales') }, 1, 'in comments, paths and the environment');
};

subtest 'settings that are fixed at creation cannot change' => sub {
    my $node = Test::Node->new;
    $node->append_events('a.jsonl', make_sale());
    $node->get_output('run', 'a.jsonl');
    for my $change (qw(shards=4 window=1d timezone=Asia/Tokyo)) {
        my $run = $node->run('run', 'a.jsonl', '--set', $change);
        is($run->{exit}, 2, "$change is refused");
        like($run->{stderr}, qr/cannot change.*was made with/, 'with the value in force');
    }
};

subtest 'secrets are not shown' => sub {
    my $node = Test::Node->new(
        'source k' => {kind => 'kafka', brokers => '127.0.0.1:1', topics => 't', 'kafka.sasl.password' => 'hunter2'},
        'sink p'   => {kind => 'postgres', dsn => 'host=127.0.0.1 port=1 password=hunter2'},
        'table t'  => {'measure.revenue' => 'sum(amount)'},
        cluster    => {name => 'shop', brokers => '127.0.0.1:1', 'kafka.sasl.password' => 'hunter2'},
    );
    my $output = $node->get_output('settings');
    like($output, qr/^\[table t\]\n.*^measure\.revenue = .*^\[cluster\]\nname = shop/ms, 'tables and the cluster are listed');
    unlike($output, qr/hunter2/, 'by settings');
    like($output, qr/^trigger = 50ms +# tillring.ini:6$/m, "the output gives each setting's file and line");
    like($output, qr/^idle = 10m +# default$/m, 'the output marks defaults');
};

done_testing;
