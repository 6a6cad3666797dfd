"""Hosts with real verbs: QEMU guests that run Debian's kernel and Soft-RoCE on this machine's files."""

import shlex
import shutil
import subprocess
import time

from .cluster import ROOT, Lab
from .fabric import address
from .namespaces import SEARCH_PATH, LabError

KERNEL = ROOT / ".cache/kernel"  # the Makefile unpacks it
_BOOT_S = 400
_MODULES = ("virtio_pci", "virtio_net", "9pnet_virtio", "9p", "overlay", "crc32_generic", "rdma_rxe")
_INIT = """#!/busybox sh
/busybox mkdir -p /bin /proc /lower /rw /new; /busybox --install -s /bin; mount -t proc none /proc
for module in /modules/*; do insmod $module; done
mount -t 9p -o trans=virtio,version=9p2000.L,ro,cache=loose,msize=262144 root /lower
mount -t tmpfs none /rw; mkdir /rw/upper /rw/work
mount -t overlay -o lowerdir=/lower,upperdir=/rw/upper,workdir=/rw/work none /new
mount -t devtmpfs none /new/dev
exec switch_root /new /bin/sh $setup
"""
_SETUP = """
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
mount -t proc none /proc; mount -t sysfs none /sys; mkdir -p /dev/pts /dev/shm; mount -t devpts none /dev/pts
for folder in /run /root /dev/shm {home}/tmp; do mount -t tmpfs none $folder; done
hostname {name}; mkdir /run/sshd; ip link set lo up
ip link set eth0 name mgmt up; ip address add {mgmt}/24 dev mgmt
ip link set eth1 name rail0 up; ip address add {rail}/24 dev rail0
rdma link add rxe0 type rxe netdev rail0
ulimit -l unlimited
exec /usr/sbin/sshd -D -f {home}/sshd_config
"""


class Guests(Lab):
    """Each has one rail, rxe0. It is shaped, because an emulated CPU's speed is too noisy to compare."""

    def __init__(self, hosts):
        super().__init__(hosts)
        deadline = time.monotonic() + _BOOT_S
        for name in self.names:
            login = [self.folder / "ssh", "-o", "ConnectTimeout=20", address(name), "true"]
            while subprocess.run(login, capture_output=True, check=False).returncode:
                if time.monotonic() > deadline or self.hosts[name].poll() is not None:
                    console = (self.folder / name / "console").read_text(errors="replace")
                    self._cleanup.close()
                    raise LabError(f"{name} did not boot: {console[-2000:]}")
                time.sleep(1)

    def run(self, name, command):
        return subprocess.check_output([self.folder / "ssh", address(name), command], text=True)

    def _start_host(self, name, stack):
        home = self.folder / name
        (home / "tmp").mkdir(parents=True)
        self._write_sshd_config(home, home / "tmp")
        (home / "setup").write_text(
            _SETUP.format(name=name, home=home, mgmt=address(name), rail=address(name, "rail0"))
        )
        command = [*self.fabric.enter("net", "pid"), "qemu-system-x86_64", "-accel", "tcg", "-m", "768", "-nographic"]
        command += ["-no-reboot", "-kernel", next(KERNEL.glob("boot/vmlinuz-*")), "-initrd", self._initramfs()]
        command += ["-append", f"console=ttyS0 quiet panic=-1 mitigations=off setup={home}/setup"]
        command += ["-virtfs", "local,path=/,mount_tag=root,security_model=none,readonly=on,multidevs=remap"]
        for index, network in enumerate(("mgmt", "rail0")):
            port, mac = f"{name}-{network}", f"52:54:00:00:{index:02x}:{int(name[1:]):02x}"
            self.fabric.run(f"ip tuntap add {port} mode tap; ip link set {port} up master {network}")
            command += ["-nic", f"tap,ifname={port},script=no,downscript=no,model=virtio-net-pci,mac={mac}"]
        # On the switch's side: with a queue in the guest, Soft-RoCE takes 50 s to close each queue pair.
        self.fabric.run(f"tc qdisc add dev {name}-rail0 root tbf rate 10mbit burst 16kb latency 2s")
        with (home / "console").open("w") as console:  # it ends with the switch's PID namespace
            return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=console, stderr=console)

    def _initramfs(self):
        tree, archive = self.folder / "initramfs", self.folder / "initramfs.cpio"
        if not archive.exists():
            (tree / "modules").mkdir(parents=True)
            version = next(KERNEL.glob("lib/modules/*")).name
            listed = self.fabric.run(f"modprobe -d {shlex.quote(str(KERNEL))} -S {version} -aD {' '.join(_MODULES)}")
            paths = dict.fromkeys(line.split()[1] for line in listed.splitlines() if line.startswith("insmod"))
            for number, path in enumerate(paths):
                shutil.copy(path, tree / f"modules/{number:02}-{path.rpartition('/')[2]}")
            shutil.copy(shutil.which("busybox", path=SEARCH_PATH), tree)
            (tree / "init").write_text(_INIT)
            (tree / "init").chmod(0o755)
            self.fabric.run(f"cd {tree}; find . | cpio --quiet -o -H newc > {archive}")
        return archive
