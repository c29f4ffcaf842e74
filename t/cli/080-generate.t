# Checks the output of tillring generate with plain Perl.
use v5.36;
use List::Util qw(all any uniq);
use Test::More;
use Test::Kafka;
use Test::Node;
use Test::Util qw(from_csv from_json read_file);

my $node = Test::Node->new;
sub run_generate (@options) { return $node->get_output('generate', @options) }
sub generate_events (@options) { return [map { from_json($_) } split /\n/, run_generate(@options)] }

# What an event adds to the totals.
sub summarize_event ($event) {
    my @lines = map { sprintf '%s %d %.2f', $_->{category} || '', $_->{quantity} || 1, $_->{amount} || 0 }
        @{ $event->{lines} // [$event] };
    return join ' ', @$event{qw(event_id type event_time store_id)}, $event->{count} || 0, @lines;
}
sub summarize_events ($events) { return [map { summarize_event($_) } @$events] }

my $default_output = run_generate();
my $events = generate_events();
is(scalar @$events, 1000, 'a thousand events by default');
is(run_generate(), $default_output, 'the same seed gives the same output');
isnt(run_generate('--seed', 2), $default_output, 'another seed differs');
is(join('', map { run_generate('--part', "$_/3") } 1 .. 3), $default_output, 'the parts make the whole');
is_deeply([sort(uniq(map { $_->{type} } @$events))], [qw(footfall inventory sale)], 'all three types');
is(sprintf('%.0f', length($default_output) / 10_000), 17, 'a line is about 170 bytes');
is(sprintf('%.0f', length(run_generate('--shape', 'receipts', '--count', 3000)) / 600_000), 22, 'a receipt is 4.3 KB');

for my $shape (qw(lines receipts)) {
    my @options = ('--shape', $shape, '--count', 200);
    is_deeply(summarize_events(generate_events(@options, '--mixed')), summarize_events(generate_events(@options)), "mixed $shape count the same");
}
cmp_ok(scalar(uniq(run_generate('--mixed') =~ /^\{("\w+": ?)/mg)), '>', 4, 'mixed events start with many different keys');
is_deeply(summarize_events(from_csv(run_generate('--format', 'csv'))), summarize_events($events), 'CSV holds the same events');

my $skus = generate_events('--skus-only', '--dimensions', 'dimensions');
my %category = map { @$_{qw(sku category)} } @{ from_csv(read_file($node->path('dimensions/products.csv'))) };
ok(!(any { $_->{category} } @$skus), 'no categories with --skus-only');
$_->{category} = $category{ $_->{sku} // '' } for @$skus;
is_deeply(summarize_events($skus), summarize_events($events), 'the products file supplies them');

like(run_generate(qw(--local-times --stores 1 --count 1 --disorder 0s)), qr/"2026-10-31 06:00:00\.000"/,
    'the first store is in New York');
my @times = map { $_->{event_time} } @{ generate_events(qw(--start 2025-01-01 --span 2d --disorder 0s)) };
is_deeply([@times[0, 500]], [map { "2025-01-0${_}T00:00:00.000Z" } 1, 2], 'times run evenly over the span');
is(sprintf('%.1f', (grep { $_->{store_id} eq 'S0001' } @{ generate_events('--hot-store', 0.8) }) / 1000), 0.8, 'a hot store');
is(sprintf('%.1f', uniq(split /\n/, run_generate('--duplicates', 0.3)) / 1000), 0.7, 'duplicates repeat every byte');
is(scalar @{ generate_events(qw(--rate 2000 --span 100ms)) }, 200, 'a live rate ends with its span');

my $kafka = Test::Kafka->start_mock->create_topic('sales', 3);
run_generate('--brokers', $kafka->brokers, qw(--topic sales --kafka compression.codec=lz4));
my $messages = $kafka->consume('sales');
is_deeply([sort map { $_->{value} } @$messages], [sort split /\n/, $default_output], 'Kafka gets the same events');
ok((all { $_->{key} eq from_json($_->{value})->{store_id} } @$messages), 'keyed by store');

for my $refusal (
    ['--shape square',                qr/--shape .* lines, receipts/],
    ['--format csv --shape receipts', qr/csv cannot go with/],
    ['--stores 0',                    qr/--stores must be from 1/],
    ['--part 4/3',                    qr/--part is "4\/3"/],
    ['--span soon',                   qr/--span is "soon"/],
    ['--topic sales',                 qr/--brokers and --topic/],
) {
    my ($options, $message) = @$refusal;
    my $run = $node->run('generate', split ' ', $options);
    is($run->{exit}, 2, "$options is refused");
    like($run->{stderr}, $message, 'the error names the option');
}

done_testing;
