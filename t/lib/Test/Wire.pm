# The primitives of Avro and Protobuf, for tests that spell out a message's bytes.
package Test::Wire;

use v5.36;
use Exporter qw(import);

our @EXPORT_OK = qw(encode_avro_bytes encode_bytes_field encode_prefix encode_varint_field encode_zigzag make_avro_record);

sub _encode_varint ($value) {
    my ($bits, $bytes) = (unpack('Q', pack 'q', $value), '');
    while ($bits >= 0x80) {
        $bytes .= chr($bits & 0x7f | 0x80);
        $bits >>= 7;
    }
    return $bytes . chr $bits;
}

sub encode_zigzag ($value) { return _encode_varint($value < 0 ? -2 * $value - 1 : 2 * $value) }
sub encode_avro_bytes ($bytes) { return encode_zigzag(length $bytes) . $bytes }
sub encode_varint_field ($number, $value) { return _encode_varint($number << 3) . _encode_varint($value) }
sub encode_bytes_field ($number, $bytes) { return _encode_varint($number << 3 | 2) . _encode_varint(length $bytes) . $bytes }
sub encode_prefix ($schema_id) { return pack 'CN', 0, $schema_id }

# The schema of a record, from pairs of a field's name and type.
sub make_avro_record ($name, @fields) {
    return {type => 'record', name => $name, fields => [map { +{name => $fields[2 * $_], type => $fields[2 * $_ + 1]} } 0 .. $#fields / 2]};
}

1;
