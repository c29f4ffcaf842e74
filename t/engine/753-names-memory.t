# Store and category names count against "memory": first the worker count falls, and then new names are rejected.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Node;

sub make_long_name ($number) { return sprintf '%0255d', $number }

sub feed_names ($node, $file, $field, @numbers) {
    my ($before, $after) = split /NAME/, make_sale($field => 'NAME');
    return $node->append_events($file, map { $before . make_long_name($_) . $after } @numbers);
}

my %source_section = ('source in' => {kind => 'file', path => 'in'});
my $name_count = 12_000;

for my $field (qw(store category)) {
    subtest "more $field names than fit in memory" => sub {
        my $node = Test::Node->new(pipeline => {workers => 2, memory => '40M'}, %source_section);
        feed_names($node, 'in/a.jsonl', $field, 1 .. $name_count);
        my $status = $node->start->wait_for_events(read => $name_count);
        my $counted = $status->{events}{counted};
        cmp_ok($counted, '>', 4000, 'some events count');
        cmp_ok($counted, '<', $name_count, 'not all events count');
        like($node->read_log, qr/memory = 40M is too small for more names/, 'the log names the cause');
        my $rejects = $node->export_table('rejects');
        is(scalar(grep { "$_->{reason} $_->{detail}" =~ /^too_large $field "\d+" is new, and memory has no room/ } @$rejects),
            $name_count - $counted, 'each reject names the cause');
      SKIP: {
            skip 'needs a build without sanitizers', 1 if $ENV{TILLRING_TEST_SANITIZED};
            cmp_ok($status->{memory}{used_bytes}, '<=', 40 << 20, 'the budget holds');
        }

        feed_names($node->restart, 'in/b.jsonl', $field, 1, 0);
        is($node->wait_for_events(read => $name_count + 2)->{events}{counted}, $counted + 1, 'only known names count now');

        $node->configure(pipeline => {memory => '512M'})->restart->run_json('rejects', 'retry');
        $node->wait_for_events(counted => $name_count + 2);
        is($node->get_total, $name_count + 2, 'with more memory, a retry counts the rest');
        is(scalar $node->get_worker_pids, 2, 'the worker count is restored');
    };
}

subtest 'the worker count falls before names are rejected' => sub {
    my $node = Test::Node->new(pipeline => {workers => 4, memory => '64M'}, %source_section);
    feed_names($node, 'in/a.jsonl', store => 1 .. 6000);
    is($node->start->wait_for_events(read => 6000)->{events}{counted}, 6000, 'every event counts');
    $node->wait_for_log(qr/memory = 64M is enough for only 2 of/);
    is(scalar $node->get_worker_pids, 2, 'with fewer workers');
    like($node->run('scale', 4)->{stderr}, qr/is too small for 4 workers/, 'scaling up is refused');
};
done_testing;
