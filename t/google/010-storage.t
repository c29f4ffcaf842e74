# tillring-storage against an independent emulator, and through a proxy that injects faults.
use v5.36;
use Test::More;
use Test::Storage;
use Test::Util qw(create_temp_directory from_json get_build_path read_file seed_random wait_until write_file);

note 'seed ', seed_random();
my $storage = Test::Storage->start;
my @proxy_options = (endpoint => $storage->origin, credentials => $storage->write_credentials);
my $chunk_bytes = 8 << 20;
my $random_bytes = (pack 'N*', map { rand 2**32 } 1 .. 250_007) x 18;

sub assert_object_content ($name, $bytes, $test_name, @options) {
    my $run = $storage->run(get => "gs://backups/$name", @options);
    ok($run->{exit} == 0 && $run->{stdout} eq $bytes, $test_name) or diag $run->{stderr};
}

sub assert_failure ($run, $pattern, $test_name) {
    is($run->{exit}, 1, "$test_name: exits with 1");
    like($run->{stderr}, qr/\A[^\n]*$pattern[^\n]*\n\z/, 'the error gives the cause in one line');
    unlike($run->{stderr}, qr/SECRET|PRIVATE|upload_id/, 'with no secret');
}

subtest 'objects of every size come back whole' => sub {
    for my $size (0, 1, $chunk_bytes, 2 * $chunk_bytes + 1) {
        my $bytes = substr $random_bytes, 0, $size;
        is($storage->run(put => "gs://backups/size/$size", stdin => $bytes)->{exit}, 0, "put $size bytes");
        assert_object_content("size/$size", $bytes, 'get');
    }
};

subtest 'names stay text, and every page is listed' => sub {
    my @names = sort map { "odd/$_" } 'a b', 'a&name=b', 'a?b#c', 'a+b', 'café', '"\\';
    $storage->run(put => "gs://backups/$_", stdin => $_) for @names;
    assert_object_content($_, $_, $_) for @names;
    is_deeply([sort split /\n/, $storage->run(list => 'gs://backups/odd/', @proxy_options)->{stdout}], \@names, 'three pages');
    is_deeply($storage->list_names('gs://backups/odd/a&'), ['odd/a&name=b'], 'by prefix');
    is($storage->run(delete => "gs://backups/$_")->{exit}, 0, "delete $_") for @names;
    is_deeply($storage->list_names('gs://backups/odd/'), [], 'none is left');
};

subtest 'transfers survive faults' => sub {
    $storage->inject_faults(POST => {status => 503}, {status => 403, reason => 'rateLimitExceeded'});
    $storage->inject_faults(PUT => {status => 503}, {status => 429}, {}, {keep_one_grain => 1}, {lose_reply => 1}, {},
        {}, {lose_reply => 1});
    is($storage->run(put => 'gs://backups/rough', stdin => $random_bytes, @proxy_options)->{stderr}, '', 'put');
    is($storage->count_pending_faults('PUT'), 0, 'every fault was triggered');
    $storage->inject_faults(GET => {status => 500}, {}, {}, {lose_reply => 1}, {status => 401});
    assert_object_content('rough', $random_bytes, 'get', @proxy_options);
    $storage->inject_faults(DELETE => {lose_reply => 1});
    is($storage->run(delete => 'gs://backups/rough', @proxy_options)->{exit}, 0, 'delete');
};

subtest 'a failed upload leaves no object' => sub {
    $storage->inject_faults(PUT => {}, {status => 403, message => "No\nmore."});
    assert_failure($storage->run(put => 'gs://backups/part/a', stdin => $random_bytes, @proxy_options), qr/No more\. \(HTTP 403\)/,
        'refused');
    $storage->inject_faults(PUT => {corrupt => 1});
    assert_failure($storage->run(put => 'gs://backups/part/b', stdin => 'ab', @proxy_options), qr/CRC32C/, 'damaged');

    $storage->inject_faults(PUT => {});
    my $pid = open my $pipe, '|-', get_build_path('tillring-storage'), '--credentials', $storage->write_credentials,
        '--endpoint', $storage->origin, put => 'gs://backups/part/c' or die $!;
    syswrite $pipe, $random_bytes;
    wait_until('the first chunk', sub { !$storage->count_pending_faults('PUT') });
    kill 'KILL', $pid;
    close $pipe;
    is_deeply($storage->list_names('gs://backups/part/'), [], 'a killed upload leaves no object');
};

subtest 'refusals' => sub {
    assert_failure($storage->run($_ => 'gs://backups/absent'), qr/absent.*HTTP 404/, "$_ of no object") for qw(get delete);
    assert_failure($storage->run(list => 'gs://absent/'), qr/HTTP 404/, 'no bucket');
    assert_failure($storage->run(delete => $_), qr{expected gs://BUCKET/NAME}, $_) for qw(gs://backups gs://backups/.. /a/b);
    assert_failure($storage->run(copy => 'gs://backups/a'), qr/usage/, 'unknown verb');
    $storage->inject_faults(GET => {}, {corrupt => 1});
    assert_failure($storage->run(get => "gs://backups/size/$chunk_bytes", @proxy_options), qr/checksum/, 'damaged download');
};

subtest 'credentials' => sub {
    my $list = sub ($file, @more) { $storage->run(list => 'gs://backups/size/1', @proxy_options, credentials => $file, @more) };
    for my $flow (qw(service_account metadata authorized_user)) {
        is($list->($flow eq 'metadata' ? $flow : $storage->write_credentials($flow))->{stderr}, '', $flow);
        is($storage->get_history('token')->[-1], $flow, 'was the flow used');
    }
    is($storage->get_history('payer')->[-1], 'payer', 'a user names the project that pays');

    my $key = read_file($storage->write_credentials);
    my $file = sub ($text) { write_file(create_temp_directory() . '/key.json', $text) };
    is($list->($file->("\xef\xbb\xbf$key\r\n"))->{exit}, 0, 'a file saved on Windows');
    $storage->inject_faults(token => {status => 503, error => 'x'}, {status => 400, error => 'temporarily_unavailable'});
    is($list->($storage->write_credentials)->{exit}, 0, 'a token server with transient errors');
    my $proxy = Test::Storage->start;
    is($list->($storage->write_credentials, env => {http_proxy => $proxy->origin})->{exit}, 0, 'plaintext requests use no proxy');

    assert_failure($list->(undef), qr/HTTP 401/, 'none');
    assert_failure($list->($storage->write_credentials(service_account => type => $_)), qr/"$_" is not supported/, $_)
        for qw(gdch_service_account external_account_authorized_user);

    my $get_flows = sub ($credentials) {
        my $grant_count = @{ $storage->get_history('token') };
        my $run = $list->($credentials);
        my @flows = @{ $storage->get_history('token') };
        return $run->{stderr} || "@flows[$grant_count .. $#flows]";
    };
    my $federated = sub (%members) { $storage->write_credentials(external_account => %members) };
    my $impersonated = $storage->write_credentials('impersonated_service_account');
    my %impersonation = %{ from_json(read_file($impersonated)) }{'service_account_impersonation_url'};
    my %json_source = (file => $file->('{"id_token":"SECRET+subject=token"}'),
        format => {type => 'json', subject_token_field_name => 'id_token'});
    is($get_flows->($federated->()), 'external_account', 'federation from a text file');
    is($get_flows->($federated->(credential_source => \%json_source)), 'external_account', 'and from a JSON file');
    is($get_flows->($federated->(%impersonation)), 'external_account impersonation', 'federation with impersonation');
    is($get_flows->($impersonated), 'authorized_user impersonation', 'a user who impersonates an account');
    assert_failure($list->($federated->(credential_source => {url => $storage->origin})), qr/must name a "file"/, 'a URL source');
    assert_failure($list->($federated->(credential_source => {file => $file->("\n")})), qr/holds no subject token/, 'an empty file');
    $storage->inject_faults(token => {scope => 'none'});
    assert_failure($list->($impersonated), qr/could not impersonate.*getAccessToken/, 'impersonation without the permission');
    assert_failure($list->($storage->write_credentials(service_account => client_email => undef)), qr/"client_email" is missing/,
        'a missing member');
    assert_failure($list->($storage->write_credentials(service_account => private_key => 'SECRET')), qr/not an RSA key/, 'no key');
    assert_failure($list->($proxy->write_credentials(service_account => token_uri => $storage->origin . '/token')),
        qr/invalid_grant/, 'an unknown key');
    assert_failure($list->($file->('{"private_key": SECRET}')), qr/not JSON/, 'a broken file');
    assert_failure($list->($key), qr/name of a file/, 'the key in place of its path');
};

done_testing;
