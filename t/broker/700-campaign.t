# The fault campaign on a real cluster, where it adds leader changes, a rolling restart and an unclean election.
use v5.36;
use Test::Util qw(get_source_directory);

local $ENV{TILLRING_TEST_BROKER} = 'cluster';
exec $^X, get_source_directory() . '/t/faults/700-campaign.t' or die "could not run the campaign: $!\n";
