# Headless Firefox, with the methods of Test::Browser that are not specific to Chromium.  Debian has no geckodriver,
# so this speaks Marionette, the protocol that geckodriver translates WebDriver to.
package Test::Browser::Firefox;

use v5.36;
use parent 'Test::Browser';
use Carp qw(croak);
use IO::Socket::INET ();
use Test::Process;
use Test::Util qw(create_temp_directory from_json get_timeout_s to_json wait_until write_file read_file);

sub start ($class) {
    my $profile = create_temp_directory();
    my %preferences = ('marionette.port' => 0, 'intl.locale.requested' => '"en-US"', 'network.proxy.type' => 0,
        'network.dns.forceResolve' => '"127.0.0.1"', 'network.dns.disabled' => 'true', 'network.trr.mode' => 5);
    write_file("$profile/user.js", map { "user_pref(\"$_\", $preferences{$_});\n" } sort keys %preferences);
    my $self = bless {
        process => Test::Process->spawn([qw(firefox-esr --headless --marionette --no-remote --profile), $profile],
            env => {TMPDIR => $profile, HOME => $profile, MOZ_REMOTE_SETTINGS_DEVTOOLS => 1}),
    }, $class;
    my $port = wait_until('Firefox', sub { -s "$profile/MarionetteActivePort" && read_file("$profile/MarionetteActivePort") });
    $self->{socket} = IO::Socket::INET->new('127.0.0.1:' . int $port) or croak "cannot connect to Firefox: $!";
    $self->{socket}->sockopt(IO::Socket::INET::SO_RCVTIMEO(), pack 'l!l!', get_timeout_s(), 0);
    $self->_read_packet;
    $self->_call(NewSession => {});
    $self->_call(SetWindowRect => {width => 1280, height => 900});
    return $self;
}

sub _read_packet ($self) {
    my $size = do { local $/ = ':'; readline $self->{socket} } // croak 'Firefox closed the connection, or timed out';
    read($self->{socket}, my $packet, $size =~ s/://r);
    return from_json($packet);
}

sub _call ($self, $command, $parameters) {
    my $packet = to_json([0, ++$self->{message_count}, "WebDriver:$command", $parameters]);
    print { $self->{socket} } length($packet), ":$packet";
    my (undef, undef, $error, $result) = @{ $self->_read_packet };
    croak "Firefox refused $command: $error->{message}" if $error;
    return ref $result eq 'HASH' ? $result->{value} : $result;
}

sub visit ($self, $url) { return $self->_call(Navigate => {url => $url}) }
sub run ($self, $script, @arguments) { return $self->_call(ExecuteScript => {script => $script, args => \@arguments}) }

sub send_keys ($self, $selector, $keys) {
    my ($element) = values %{ $self->_call(FindElement => {using => 'css selector', value => $selector}) };
    return $self->_call(ElementSendKeys => {id => $element, text => $keys});
}

1;
