# Batches that inflate a thousandfold must not take a process past the memory budget.
use v5.36;
use Test::More;
use List::Util qw(max sum);
use Test::Events qw(make_sale);
use Test::Kafka;
use Test::Node;
use Test::Util qw(read_file);

my $kafka = Test::Kafka->start_real;
my $padded_sale = make_sale(note => 'x' x 9000);
my %compression_options = (codec => 'zstd', properties => {'batch.size' => 1_000_000, 'linger.ms' => 1000});

# Each topic inflates to 270 MB or more.  The last starts with plain messages, which let fetches grow.
$kafka->create_topic('one')->produce('one', [$padded_sale], %compression_options, times => 30_000);
$kafka->create_topic('many', 48)->produce('many', [($padded_sale) x 48], %compression_options, spread => 48, times => 700);
$kafka->create_topic('sudden')->produce('sudden', [make_sale()], times => 30_000);
$kafka->produce('sudden', [$padded_sale], %compression_options, times => 30_000);

sub read_peak_mb ($pid) {
    return (read_file("/proc/$pid/status") =~ /^VmHWM:\s*(\d+)/m)[0] / 1024;
}

# A worker that leaves its epoch loses its VmHWM, so it reports its peak first.
sub get_worker_peak_mb ($node, $worker) {
    return max(read_peak_mb($worker->{pid}), $node->read_log =~ /worker $worker->{number} held (\d+) MiB/g);
}

for my $case ([one => 30_000], [many => 33_600], [sudden => 60_000]) {
    my ($topic, $count) = @$case;
    my $node = Test::Node->new(pipeline => {workers => 2, memory => '128M'}, 'source in' => $kafka->make_source_section($topic));
    $node->start->wait_for_events(counted => $count);
    is($node->get_total, $count, "$topic: every sale counts");
    SKIP: {
        skip 'needs a build without sanitizers', 1 if $ENV{TILLRING_TEST_SANITIZED};
        my @worker_peaks_mb = map { get_worker_peak_mb($node, $_) } @{ $node->get_status->{workers} };
        note "the workers' peaks are @worker_peaks_mb MiB";
        cmp_ok(sum(read_peak_mb($node->daemon->pid), @worker_peaks_mb), '<', 128, 'within the budget');
    }
}

done_testing;
