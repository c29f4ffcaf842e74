# The generated pages are up to date, and the examples in etc/ behave as their comments say.
use v5.36;
use Test::Events qw(format_iso_time make_sale);
use Test::More;
use Test::Node;
use Test::Process;
use Test::Util qw(get_program_path get_source_directory read_file);

my $root = get_source_directory();

my $check_run = Test::Process->spawn(["$root/contrib/write-reference", '--check'], env => {TILLRING => get_program_path()})->finish;
is($check_run->{exit}, 0, 'the reference is as contrib/write-reference would write it') or diag $check_run->{stdout};

sub complete_words (@words) {
    my $script = 'source "$0"; COMP_WORDS=(tillring "$@"); COMP_CWORD=$#; _tillring; echo -n "${COMPREPLY[*]}"';
    return Test::Process->spawn(['bash', '-c', $script, "$root/etc/tillring.bash", @words])->get_output;
}
is(complete_words('doc'),                    'doctor',      'bash completes a command');
is(complete_words(qw(-c a.ini export ve)),   'velocity',    'a table');
is(complete_words(qw(run --until)),          '--until-end', 'an option');
is(complete_words(qw(run --set trig)),       'trigger=',    'a setting');
is(complete_words(qw(export sales -c), ''), '',            'and leaves file names to bash');

my $node = Test::Node->new;
my %env = (KAFKA_PASSWORD => 'a', WEB_TOKEN => 'a-token-long-enough-to-be-one');
for my $example (glob "$root/etc/*.ini") {
    $node->put_file('tillring.ini', read_file($example));
    like($node->get_output(qw(check --settings-only --state state), {env => \%env}), qr/settings: valid/, "$example is valid");
}

# Only the example's [pipeline] section is used, since the rest names servers.
$node->put_file('tillring.ini', read_file("$root/etc/spark-like.ini") =~ s/^\[source.*//msr);
my $now = time;
$node->append_events('a.jsonl', map { make_sale(time => format_iso_time($now + 60 * $_)) } 0, -35, 35);
$node->run(qw(run a.jsonl --state state --set window=1m));
$node->append_events('b.jsonl', make_sale(time => format_iso_time($now - 300)));
$node->run(qw(run b.jsonl --state state --set window=1m));
is_deeply([map { $_->{reason} } @{ $node->export_table(qw(rejects --state state)) }], [qw(too_old future late)],
    'as with Spark, only the timely sale is counted');

done_testing;
