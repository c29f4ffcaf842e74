# Spin finds no fault in the model of commit and recovery, and finds one whenever a safeguard is taken away.
# With --long, as t/long/protocol runs it, the searches are larger and every safeguard is removed in turn.
use v5.36;
use Test::More;
use Test::Process;
use Test::Util qw(create_temp_directory get_source_directory read_file);

my $is_long = grep { $_ eq '--long' } @ARGV;
my $model = get_source_directory() . '/t/spin/commit.pml';

sub run_spin ($level, @definitions) {
    my $dir = create_temp_directory();
    my @commands = (
        ['spin', (map { "-D$_" } @definitions), '-a', $model],
        ['cc', $level, qw(-w -DSAFETY -DNOREDUCE -o pan pan.c)],
        ['./pan', '-n', $is_long ? '-w26' : '-w20'],
    );
    return (map { Test::Process->spawn($_, dir => $dir)->get_output } @commands)[-1];
}

my @sizes = ('FAULTS=2 VIEWS=0', 'FAULTS=1 VIEWS=1');
for my $size (@sizes, $is_long ? ('FAULTS=2 VIEWS=1', 'FAULTS=3 VIEWS=0') : ()) {
    my $report = run_spin('-O1', split ' ', $size);
    like($report, qr/errors: 0$/m, "the protocol holds with $size");
    unlike($report, qr/not completed|too small/, 'in all of its ' . ($report =~ /(\S+) states, stored/)[0] . ' states');
}

my (undef, @safeguards) = (read_file($model) =~ /safeguard = \{(.*?)\}/s)[0] =~ /\w+/g;
for my $safeguard ($is_long ? @safeguards : qw(journal_sync row_batch epoch_in_name view_retry)) {
    my $report = run_spin('-O0', "WITHOUT=$safeguard", split ' ', $sizes[$safeguard =~ /^view/ ? 1 : 0]);
    like($report, qr/assertion violated/, "the protocol fails without $safeguard");
}
done_testing;
