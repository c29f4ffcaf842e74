# Dimension files as people save them are read as clean ones are, or refused with the cause.
use v5.36;
use IO::Compress::Gzip qw(gzip);
use Test::More;
use Test::Events qw(expand_time make_sale);
use Test::Node;

sub run_with_dimension ($dimension, $name, $content, %settings) {
    my $node = Test::Node->new(pipeline => {workers => 1, shards => 1},
        "dimension $dimension" => {path => $name, %settings});
    $node->put_file($name, $content) if defined $content;
    $node->append_events('in.jsonl', make_sale(store => '7', time => '04:40'));
    return ($node, $node->run('run', 'in.jsonl'));
}

sub compress_gzip ($bytes) {
    gzip(\$bytes => \my $compressed) or BAIL_OUT('cannot gzip');
    return $compressed;
}

my $header = "store_id,name,timezone\n";
my $clean = qq{${header}7,"Café, Nord",Asia/Kolkata\n};
my $object = '{"store_id":7,"name":"Café, Nord","timezone":"Asia/Kolkata"}';

my %valid_cases = (
    'clean'             => ['s.csv',    $clean],
    'gzipped'           => ['s.csv.gz', compress_gzip($clean)],
    'no last newline'   => ['s.csv',    $clean =~ s/\n\z//r],
    'joined to itself'  => ['s.csv',    $clean x 2],
    'Windows-1252'      => ['s.csv',    $clean =~ s/é/\xe9/r, encoding => 'windows-1252'],
    'no header'         => ['s.csv',    "x\n7|Café, Nord|Asia/Kolkata\n", columns => $header =~ s/\n//r, skip_rows => 1],
    'JSON lines'        => ['s.jsonl',  "\r\n$object\r\n\r\n"],
    'JSON, no suffix'   => ['stores',   $object],
    'huge numbers'      => ['s.jsonl',  $object =~ s/}/,"hash":18446744073709551615,"far":[-1e999,0.5e999]}/r],
    'a quoted newline'  => ['s.csv',    qq{note,${header}"a\n7,b",7,"Café, Nord",Asia/Kolkata\n}],
    'saved by Excel'    => ['s.csv',
        "\xef\xbb\xbfOur stores;;\r\n;;\r\nSTORE_ID;Name;Time Zone\r\n 7 ;Café, Nord;Asia/Kolkata;\r\n;;\r\n8;Short\r\n"],
);
for my $case (sort keys %valid_cases) {
    my ($node, $run) = run_with_dimension('stores', @{ $valid_cases{$case} });
    is_deeply([map { "$_->{window_start} $_->{store_name}" } @{ $node->export_table('sales') }],
        [expand_time('04:30') . ' Café, Nord'], $case) or diag $run->{stderr};
}

for my $case (
    ['18446744073709551615',         '18446744073709551615'],
    ['-9007199254740993',            '-9007199254740993'],
    ['"\\"18446744073709551615\\\\"', '"18446744073709551615\\'])
{
    my ($written, $name) = @$case;
    my ($node) = run_with_dimension('stores', 's.jsonl', qq({"store_id":7,"name":$written,"hash":99999999999999999999}));
    is($node->export_table('sales')->[0]{store_name}, $name, "beside a huge number, $written keeps every digit");
}

my @invalid_cases = (
    [qr/s\.csv:4: conflicting.*"7".*"B".*"A".*s\.csv:2/, 's.csv', "${header}7,A,\n8,C,\n7,B,\n"],
    [qr/s\.csv:2: .*"UTC".*"Asia\/Tokyo".*s\.csv:3.*one time zone/, 's.csv',
        "store_id,timezone,valid_from\n7,UTC,\n7,Asia/Tokyo,2024-01-01\n"],
    [qr/s\.csv:4: timezone "Europe\/Pariss"/,   's.csv',    qq{${header}6,"A\nB",\n7,A,Europe/Pariss\n}],
    [qr/s\.csv:2: name .* not UTF-8.*encoding/, 's.csv',    $clean =~ s/é/\xe9/r],
    [qr/s\.csv:2: name .* 256 bytes/,           's.csv',    "${header}7," . 'x' x 256 . ",\n"],
    [qr/s\.csv:2: store_id is empty/,           's.csv',    "$header,A,\n"],
    [qr/s\.csv:2: .*rounded by a spreadsheet/,  's.csv',    "${header}4.00638E+12,A,\n"],
    [qr/s\.csv:2: .*needs quotes/,              's.csv',    $clean =~ s/"//gr],
    [qr/s\.csv:2: the row has a quote that is not closed/,        's.csv',    qq{${header}7,"A,\n8,B,\n}],
    [qr/s\.csv:3: .*cut off/,                   's.csv',    "${clean}8,Ma"],
    [qr/s\.csv:2: valid_from .*time_format/,    's.csv',    "store_id,valid_from\n7,03/05/2024\n"],
    [qr/s\.csv: the file is empty/,             's.csv',    ''],
    [qr/s\.csv: the file has no rows/,          's.csv',    $header],
    [qr/s\.csv.*No such file/,                  's.csv',    undef],
    [qr/s\.csv\.gz.*cut short/,                 's.csv.gz', substr(compress_gzip($clean), 0, -9)],
    [qr/no column "area".*store_id, name/,      's.csv',    $clean,  'field.region' => 'area'],
    [qr/"area" is in no row.*store_id, name/,   's.jsonl',  $object, 'field.region' => 'area'],
    [qr/s\.jsonl:2: not a JSON object/,         's.jsonl',  qq{$object\n\{"store_id":8,"na}],
    [qr/s\.jsonl:1: name must be text/,         's.jsonl',  '{"store_id":7,"name":["A"]}'],
    [qr/s\.jsonl:1: name must be text/,         's.jsonl',  '{"store_id":7,"name":1e999}'],
    [qr/s\.jsonl:1: .*invalid Unicode '\\uD800'/, 's.jsonl', '{"store_id":7,"far":1e999,"name":"\ud800"}'],
    [qr/JSON array.*jq -c '\.\[\]'/,            's.json',   "[\n$object\n]\n"],
    [qr/JSON array/,                            "caf\xe9.json", "[\n$object\n]\n"],
    [qr/pretty-printed.*jq -c \. /,             's.json',   $object =~ s/,"/,\n  "/gr],
);
for my $case (@invalid_cases) {
    my ($cause, @file) = @$case;
    my (undef, $run) = run_with_dimension('stores', @file);
    like("exit $run->{exit}: $run->{stderr}", qr/\Aexit 1: (?s:.*)$cause/, "refused: $cause");
}

my (undef, $run) = run_with_dimension('stores', 's.csv', $clean, 'field.timzone' => 'tz');
is($run->{exit}, 2, 'an unknown column is a fault in the settings');
like($run->{stderr}, qr/tillring\.ini:\d+.*did you mean "field\.timezone"/, 'the error gives the line and the nearest column');

done_testing;
