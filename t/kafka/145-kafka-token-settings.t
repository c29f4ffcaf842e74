# The OAUTHBEARER settings of every section that takes `brokers`, and of `generate`.
use v5.36;
use Test::More;
use Test::Node;
use Test::Process;
use Test::Util qw(get_program_path reserve_port);

my $brokers = '127.0.0.1:' . reserve_port();
my %sections = (
    'source in'        => {kind => 'kafka', brokers => $brokers, topics => 'sales'},
    'dimension stores' => {brokers => $brokers, topics => 'stores'},
    'sink out'         => {kind => 'kafka', brokers => $brokers},
);

sub check_settings ($title, %keys) {
    my $node = Test::Node->new('source in' => $sections{'source in'}, $title => {%{ $sections{$title} }, %keys});
    my $run = $node->run('check', '--settings-only');
    return "exit $run->{exit}: $run->{stderr}";
}

for my $title (sort keys %sections) {
    like(check_settings($title, 'kafka.sasl.mechanisms' => 'OAUTHBEARER'),
        qr/\Aexit 2: .*\Q$title\E.*set token_file, token_command or token_provider/s, "[$title] names the missing setting");
    like(check_settings($title, token_command => 'true'), qr/\Aexit 0/, 'and needs no other');
}

for my $case (
    [{token_provider => 'google'},                          qr/only one of/],
    [{'kafka.sasl.mechanism' => 'PLAIN'},                   qr/OAUTHBEARER, not PLAIN/],
    [{'kafka.security.protocol' => 'SSL'},                  qr/SASL_SSL or SASL_PLAINTEXT, not SSL/],
    [{'kafka.sasl.oauthbearer.extensions' => 'lkc-abc123'}, qr/must be KEY=VALUE/],
    )
{
    my ($keys, $expected) = @$case;
    like(check_settings('source in', token_file => 'token', %$keys), qr/\Aexit 2: .*$expected/s, "token_file with @{[ %$keys ]}");
}

my @generate = (get_program_path(), qw(generate --count 1));
my $run = Test::Process->spawn([@generate, '--brokers', $brokers, qw(--topic t --kafka sasl.mechanisms=OAUTHBEARER)])->finish;
like("exit $run->{exit}: $run->{stderr}", qr/\Aexit 2: .*token_file/s, 'generate names the missing setting');
$run = Test::Process->spawn([@generate, qw(--token-file token)])->finish;
like("exit $run->{exit}: $run->{stderr}", qr/\Aexit 2: .*needs both --brokers/s, 'and takes a token only for Kafka');

done_testing;
