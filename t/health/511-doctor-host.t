# Triggers each doctor condition that comes from the disk, the CPUs or the memory.  These tests need root.
use v5.36;
use Test::Doctor qw(assert_finding list_conditions);
use Test::Events qw(make_sale);
use Test::Host qw(create_cgroup mount_filesystem try_command);
use Test::More;
use Test::Node;
use Test::Util qw(create_temp_directory write_file);

# $command_prefix runs the daemon in a cgroup.
sub start_node ($command_prefix, %pipeline) {
    my $node = Test::Node->new(pipeline => \%pipeline, 'source tills' => {kind => 'file', path => 'in'});
    $node->append_events('in/a.jsonl', make_sale());
    return $node->start_under(@$command_prefix);
}

subtest 'a disk that fills' => sub {
    my $disk = mount_filesystem(qw(mount -t tmpfs -o size=64m none)) or plan skip_all => 'needs permission to mount';
    my $node = start_node([], state => "$disk/state");
    is_deeply(list_conditions($node, 'filling_disk'), [], 'a small disk with free space is healthy');
    write_file("$disk/ballast", 'x' x (60 << 20));
    assert_finding($node, filling_disk => qr/of 64M is free/);
    try_command('dd', 'if=/dev/zero', "of=$disk/rest");
    $node->append_events('in/a.jsonl', make_sale());
    $node->wait_for('a failure', sub { !$node->get_status->{healthy} });
    assert_finding($node, full_disk => qr/No space left/);
    like($node->run('pause')->{stderr}, qr/is pending; it is blocked by: .*No space left/, 'a blocked command reports the cause');
    $node->run('resume');
    unlink "$disk/ballast";
    $node->wait_for_events(counted => 2);
    ok($node->wait_for('no findings', sub { !@{ list_conditions($node, 'filling_disk') } }), 'the daemon recovers when space is freed');
};

subtest 'a slow disk' => sub {
    my $image = create_temp_directory() . '/disk';
    my $disk = try_command('mkfs.ext4', '-q', '-O', '^has_journal', $image, '64M') && mount_filesystem(qw(mount -o loop), $image)
        or plan skip_all => 'needs a loop device';
    my $device = (stat $disk)[0];
    my $numbers = ($device >> 8 & 0xfff) . ':' . ($device & 0xff | $device >> 12 & 0xfff00);
    my $cgroup_prefix = create_cgroup(blkio => ['blkio.throttle.write_iops_device', "$numbers 12"], ['io.max', "$numbers wiops=12"])
        or plan skip_all => 'needs a blkio cgroup';
    my $node = start_node($cgroup_prefix, state => "$disk/state", shards => 1, workers => 1);
    assert_finding($node, slow_disk => qr/usually takes/, sub { $node->append_events('in/a.jsonl', make_sale()) });
};

subtest 'a network disk' => sub {
    my $disk = mount_filesystem('bindfs', create_temp_directory()) or plan skip_all => 'needs permission to mount FUSE';
    assert_finding(start_node([], state => "$disk/state"), network_disk => qr/is on FUSE/);
};

subtest 'a CPU quota' => sub {
    my $cgroup_prefix = create_cgroup(cpu => ['cpu.cfs_quota_us', 3000], ['cpu.max', '3000 100000'])
        or plan skip_all => 'needs a cpu cgroup';
    my $node = start_node($cgroup_prefix);
    my $more = (make_sale() . "\n") x 50_000;
    assert_finding($node, cpu_throttling => qr/quota of 0\.03 cores/, sub { $node->append_events('in/a.jsonl', $more) });
};

subtest 'a memory limit' => sub {
    my $cgroup_prefix = create_cgroup(memory => ['memory.limit_in_bytes', '128M'], ['memory.max', '128M'])
        or plan skip_all => 'needs a memory cgroup';
    is_deeply(list_conditions(start_node($cgroup_prefix), 'memory_pressure'), [], 'the default budget fits it');
    assert_finding(start_node($cgroup_prefix, memory => '512M'), memory_pressure => qr/budget of 512M.*limit is 128M/);
};

done_testing;
