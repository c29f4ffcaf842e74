# size measures this host, so only what holds on any host is tested.
use v5.36;
use Test::More;
use Test::Node;
use Test::Util qw(create_temp_directory from_json);

my $node = Test::Node->new;
my $temp_directory = create_temp_directory();
my $small = from_json($node->get_output(qw(size --json --rate 10 --event-size 170 --stores 5), {env => {TMPDIR => $temp_directory}}));
is_deeply([glob "$temp_directory/*"], [], 'the measurement leaves nothing behind');
ok(!-e $node->path('tillring-state'), 'and makes no state');
is_deeply([@$small{qw(workers catch_up_seconds)}, $small->{load}{recovery}], [1, 150, 3], 'a small load needs one worker');
cmp_ok($small->{measured}{cell_bytes}, '>', 8, 'a cell has a measured size');
cmp_ok($small->{disk_bytes_per_day}, '>', 5 * 50 * 24 * 8, 'for each store, category and hour');
$node->configure(pipeline => {workers => $small->{workers}, memory => $small->{memory_bytes}});
is($node->run(qw(check --settings-only))->{exit}, 0, 'the recommended values are valid settings');

my $large = $node->get_output(qw(size --rate 900000000 --event-size 4.5K --recovery 2 --outage 1h));
like($large, qr/^workers +[\d,]{3,}, .* too few$/m,                              'a huge load does not fit');
like($large, qr/^catch-up +1h after an outage of 1h.*\n +never on this host/m, 'and would never be caught up with here');

my $distant = from_json($node->get_output(qw(size --json --round-trip 100ms)));
ok($distant->{limited_by_network} && !$small->{limited_by_network}, 'a long round trip limits a large load');
cmp_ok($distant->{memory_bytes}, '>', 45_000 * 3 * 4500 * 0.1, 'the recommended memory holds a round trip of events');

for my $invalid_option (['--round-trip', 'far'], ['--rate', 0], ['--event-size', 'big'], ['--recovery', 1], ['--outage', 'soon']) {
    my $run = $node->run('size', @$invalid_option);
    like("$run->{exit} $run->{stderr}", qr/^2 tillring: $invalid_option->[0] /, "@$invalid_option is refused");
}

done_testing;
