# Headless Chromium, driven over WebDriver.  The destructor kills it.
package Test::Browser;

use v5.36;
use Carp qw(croak);
use HTTP::Tiny ();
use Test::Process;
use Test::Util qw(create_temp_directory from_json get_timeout_s reserve_port to_json wait_until);

sub start ($class) {
    my ($port, $directory) = (reserve_port(), create_temp_directory());
    my $self = bless {
        driver => Test::Process->spawn(['chromedriver', "--port=$port"], env => {TMPDIR => $directory, HOME => $directory}),
        client => HTTP::Tiny->new(proxy => undef, http_proxy => undef, timeout => get_timeout_s()),
        url    => "http://127.0.0.1:$port",
    }, $class;
    wait_until('chromedriver', sub { $self->{client}->get("$self->{url}/status")->{success} });
    my @flags = (
        qw(--headless --lang=en-US --no-first-run --no-proxy-server --disable-gpu),
        qw(--disable-quic --disable-background-networking --disable-component-update --disable-sync),
        '--disable-dev-shm-usage', '--window-size=1280,900',
        '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
        $> == 0 ? '--no-sandbox' : (),
    );
    my $capabilities = {'goog:chromeOptions' => {args => \@flags}, 'goog:loggingPrefs' => {browser => 'SEVERE'}};
    $self->{url} .= '/session/' . $self->send_command('session', {capabilities => {alwaysMatch => $capabilities}})->{sessionId};
    return $self;
}

sub send_command ($self, $path, $body = undef) {
    my %options = $body ? (content => to_json($body)) : ();
    my $response = $self->{client}->request($body ? 'POST' : 'GET', "$self->{url}/$path", \%options);
    croak "WebDriver refused $path: $response->{content}" if !$response->{success};
    return from_json($response->{content})->{value};
}

sub visit ($self, $url) { return $self->send_command('url', {url => $url}) }

# The script is a function's body.
sub run ($self, $script, @arguments) { return $self->send_command('execute/sync', {script => $script, args => \@arguments}) }

# Returns $property of each visible element that matches $selector.
sub get_properties ($self, $selector, $property = 'innerText') {
    return $self->run(<<~'JS', $selector, $property);
        const visible = [...document.querySelectorAll(arguments[0])].filter((element) => element.checkVisibility());
        return visible.map((element) => element[arguments[1]]);
        JS
}

# Waits until those properties, joined by "|", match $pattern, and returns the joined text.
sub wait_for ($self, $selector, $pattern, $property = 'innerText') {
    my $last_text;
    my $matches = sub {
        my $found = eval { $self->get_properties($selector, $property) } // ['(loading)'];
        return scalar(($last_text = join '|', @$found) =~ $pattern);
    };
    eval { wait_until("$selector like $pattern", $matches) } or croak $@, "last seen: $last_text";
    return $last_text;
}

# Types into an element.  "\n" is the Enter key.
sub send_keys ($self, $selector, $keys) {
    my ($element) = values %{ $self->send_command('element', {using => 'css selector', value => $selector}) };
    return $self->send_command("element/$element/value", {text => $keys});
}

sub resize ($self, $width, $height) {
    my $metrics = {width => 0 + $width, height => 0 + $height, deviceScaleFactor => 1, mobile => \0};
    return $self->send_command('goog/cdp/execute', {cmd => 'Emulation.setDeviceMetricsOverride', params => $metrics});
}


# Returns the console errors since the last call.
sub take_console_errors ($self) { return [map { $_->{message} } @{ $self->send_command('se/log', {type => 'browser'}) }] }

1;
