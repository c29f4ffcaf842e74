# The token for Google's Managed Service for Apache Kafka, made from the stand-in's credentials.
use v5.36;
use MIME::Base64 qw(decode_base64url);
use Test::More;
use Test::Node;
use Test::Process;
use Test::Storage;
use Test::Util qw(from_json get_build_path reserve_port);

my $google = Test::Storage->start;

sub run_helper ($credentials, %env) {
    return Test::Process->spawn([get_build_path('tillring-google-token'), '--credentials', $credentials], env => \%env)->finish;
}

sub decode_token ($run) {
    my ($header, $claims, $access_token) = map { decode_base64url($_) } split /\./, $run->{stdout} =~ s/\n\z//r;
    return (from_json($header), from_json($claims), $access_token);
}

my $source = {kind => 'kafka', brokers => '127.0.0.1:' . reserve_port(), topics => 'sales', token_provider => 'google'};
my $unconfigured = Test::Node->new('source in' => $source);
my $failing_run = $unconfigured->spawn('run', '--until-end');

my $run = run_helper($google->write_credentials);
like($run->{stdout}, qr/\A[\w-]+\.[\w-]+\.[\w-]+\n\z/, 'three unpadded base64url segments');
my ($header, $claims, $access_token) = decode_token($run);
is_deeply($header, {typ => 'JWT', alg => 'GOOG_OAUTH2_TOKEN'}, 'the header');
is_deeply([@$claims{qw(iss scope sub)}, $claims->{exp} - $claims->{iat}], ['Google', 'kafka', 'writer@shop.example', 3600],
    'the claims');
like($access_token, qr/\ASECRET-[0-9a-f]{16}\z/, 'and the access token');

for my $credentials ('metadata', $google->write_credentials('impersonated_service_account')) {
    is((decode_token(run_helper($credentials)))[1]{sub}, 'writer@shop.example', 'the subject of other credentials');
}
my $user = $google->write_credentials('authorized_user');
like(run_helper($user)->{stderr}, qr/GOOGLE_MANAGED_KAFKA_AUTH_PRINCIPAL/, 'a login with no email address is refused');
is((decode_token(run_helper($user, GOOGLE_MANAGED_KAFKA_AUTH_PRINCIPAL => 'me@shop.example')))[1]{sub},
    'me@shop.example', 'unless the environment gives one');

my $grant_count = @{ $google->get_history('token') };
$google->inject_faults(token => {expires_in => 2, always => 1});
my $node = Test::Node->new('source in' => $source);
$node->{daemon} = $node->spawn('run', {env => {GOOGLE_APPLICATION_CREDENTIALS => $google->write_credentials}});
ok($node->wait_for('refreshed tokens', sub { @{ $google->get_history('token') } >= $grant_count + 4 }),
    'token_provider = google runs the helper repeatedly');

like($failing_run->finish->{stderr}, qr/token_provider: found no Google credentials/, "and reports the helper's error");

done_testing;
