"""A made-up sysfs tree, for the GPUs and RDMA NICs that the lab lacks."""

import ipaddress
import os
from pathlib import Path

NICS = {  # PCI vendor, device, driver and the kernel's name
    "broadcom": ("0x14e4", "0x1760", "bnxt_en", "bnxt_re"),
    "pensando": ("0x1dd8", "0x1002", "ionic", "ionic_"),
    "mellanox": ("0x15b3", "0x1021", "mlx5_core", "mlx5_"),
    "amazon": ("0x1d0f", "0xefa1", "efa", "efa_"),
}
GPUS = {"amd": ("0x1002", "0x74a1", "amdgpu", "0x120000"), "nvidia": ("0x10de", "0x2330", "nvidia", "0x030200")}
_LINK_LOCAL = "fe80::1"


class Hardware:
    """Each slot is a PCIe switch, with a NIC on port 0 and a GPU on port 1."""

    def __init__(self, root, number=1):
        self.root, self.number = Path(root), number
        self.interface("lan0", addresses=True)

    def write(self, folder, **files):
        folder = self.root / folder
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).write_bytes(content if isinstance(content, bytes) else f"{content}\n".encode())
        return folder

    def link(self, path, target):
        path = self.root / path
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.is_symlink():
            path.symlink_to(os.path.relpath(self.root / target, path.parent))

    def port(self, name):
        return f"sys/class/infiniband/{name}/ports/1"

    def function(self, slot, port, vendor, device, driver, **files):
        bus, folder = 0x10 * (slot + 1), Path(f"sys/devices/pci0000:{0x10 * (slot + 1):02x}")
        link = dict.fromkeys(["current_link_speed", "max_link_speed"], "32.0 GT/s PCIe")
        link |= dict.fromkeys(["current_link_width", "max_link_width"], 16)
        for step in (
            f"{bus:02x}:01.0",
            f"{bus + 1:02x}:00.0",
            f"{bus + 2:02x}:0{port}.0",
            f"{bus + 3 + port:02x}:00.0",
        ):
            folder /= f"0000:{step}"
            self.write(folder, **link, **{"vendor": "0x1000", "device": "0xc030", "class": "0x060400"})
            self.link(f"sys/bus/pci/devices/{folder.name}", folder)
        self.write(folder, vendor=vendor, device=device, numa_node=slot // 4, **files)
        self.link(folder / "driver", self.write(f"sys/bus/pci/drivers/{driver}"))
        return folder

    def gpu(self, slot, vendor="amd"):
        *ids, pci_class = GPUS[vendor]
        function = self.function(slot, 1, *ids, **{"class": pci_class})
        self.write("sys/module/nvidia_peermem" if vendor == "nvidia" else "sys/memory_peers/amdkfd", version="1.0")
        if vendor == "amd":
            self.write(function / "ras", umc_err_count="ue: 0\nce: 0")
            node = f"sys/class/kfd/kfd/topology/nodes/{slot}"
            self.write(node, properties=f"simd_count 1216\nlocation_id {int(function.name[5:7], 16) << 8}")
            for other in set(range(8)) - {slot}:
                self.write(f"{node}/io_links/{other}", properties=f"type 11\nnode_to {other}")
        return function.name

    def pci(self, slot, port=0):
        """The folder of a slot's NIC or, on port 1, its GPU."""
        return (self.root / f"sys/bus/pci/devices/0000:{0x10 * (slot + 1) + 3 + port:02x}:00.0").resolve()

    def tool(self, name, answers, *, code=0):
        """A stand-in for a program. `answers` has what it prints, by its first argument."""
        folder = self.write(f"usr/share/{name}", **{f"to{first}": text for first, text in answers.items()})
        self.write("usr/bin", **{name: f'#!/bin/sh\ncat "{folder}/to$1"\nexit {code}'})
        (self.root / "usr/bin" / name).chmod(0o755)

    def program(self, name, answers):
        """A stand-in that answers by a shell pattern for all of its arguments, and fails on any others."""
        folder = self.write(f"usr/share/{name}", **{str(n): text for n, text in enumerate(answers.values())})
        cases = "".join(f'{pattern.replace(" ", "?")}) cat "{folder}/{n}";;\n' for n, pattern in enumerate(answers))
        self.write("usr/bin", **{name: f'#!/bin/sh\ncase "$*" in\n{cases}*) echo not supported; exit 1;;\nesac'})
        (self.root / "usr/bin" / name).chmod(0o755)

    def kernel_log(self, *lines, age_s=60):
        self.write("proc", uptime="900000.00 0.00")
        self.write("dev", kmsg="\n".join(f"3,{n},{(900000 - age_s) * 10**6},-;{line}" for n, line in enumerate(lines)))

    def interface(self, name, *, function=None, mtu=9000, up=True, addresses=False):
        folder = (function / "net" if function else Path("sys/devices/virtual/net")) / name
        self.write(folder, operstate="up" if up else "down", carrier=int(up), mtu=mtu, dev_port=0)
        self.link(f"sys/class/net/{name}", folder)
        if function:
            self.link(folder / "device", function)
        if addresses:  # IPv6, which is read from a file
            with (self.write("proc/net") / "if_inet6").open("a") as table:
                table.write(f"fd00{len(name):024x}{self.number:04x} 02 40 00 80 {name}\n")

    def nic(self, slot, vendor="broadcom", *, name=None, gbps=400, layer="Ethernet", up=True, device_id=None, port=0):
        """Ports from 2 on hold further NICs beside the slot's GPU."""
        vendor_id, usual_id, driver, prefix = NICS[vendor]
        index = slot + 10 * port
        name, netdev = name or f"{prefix}{index}", f"enp{index}"
        function = self.function(slot, port, vendor_id, device_id or usual_id, driver, **{"class": "0x020000"})
        folder = self.write(
            function / "infiniband" / name, fw_ver="1.2.3", node_guid=f"0000:0000:{self.number:04x}:{index:04x}"
        )
        self.link(f"sys/class/infiniband/{name}", folder)
        self.link(folder / "device", function)
        self.write(f"sys/class/infiniband_verbs/uverbs{index}", ibdev=name, abi_version=1)
        self.write("dev/infiniband", **{f"uverbs{index}": ""})
        self.write(self.port(name), rate=f"{gbps} Gb/sec (4X NDR)", link_layer=layer)
        self.write(f"{self.port(name)}/counters", link_downed=0, symbol_error=0, port_xmit_data=0)
        self.set_state(name, up=up)
        if layer == "Ethernet":
            self.interface(netdev, function=function, up=up)
            routable = [f"::ffff:198.19.{index}.{self.number}"] if up else []
            self.set_gids(name, [_LINK_LOCAL, *routable], netdev, v1=vendor != "pensando")
        return name

    def set_state(self, name, *, up):
        self.write(
            self.port(name), state="4: ACTIVE" if up else "1: DOWN", phys_state="5: LinkUp" if up else "2: Polling"
        )

    def set_gids(self, name, addresses, netdev, *, v1=True):
        """`None` leaves an address's slots empty."""
        entries = [(text, kind) for text in addresses for kind in (["IB/RoCE v1"] * v1 + ["RoCE v2"])]
        for index in range(8):
            text, kind = entries[index] if index < len(entries) else (None, None)
            digits = ipaddress.IPv6Address(text or "::").packed.hex(":", 2)
            self.write(f"{self.port(name)}/gids", **{str(index): digits})
            self.write(f"{self.port(name)}/gid_attrs/types", **{str(index): kind if text else ""})
            self.write(f"{self.port(name)}/gid_attrs/ndevs", **{str(index): netdev if text else ""})

    def fill(self, vendor="broadcom", *, gpus=None, rails=8, **options):
        """A training host: its rails, a slower front-end port and an uncabled one."""
        for slot in range(rails):
            self.nic(slot, vendor, **options)
            if gpus:
                self.gpu(slot, gpus)
        self.nic(8, "mellanox", name="front0", gbps=100, device_id="0x101d")
        self.nic(9, "mellanox", name="front1", gbps=40, device_id="0x101d", up=False)
        return self

    def install(self, host):
        """Show it to a lab host in place of /sys, beside the host's real interfaces."""
        (self.root / "sys/class/net/lan0").unlink()
        for real in ("class/net/lo", "class/net/mgmt", "class/net/rail0", "class/net/rail1", "devices/system"):
            (self.root / "sys" / real).symlink_to(f"/run/sys/{real}")
        self.write("dev/infiniband")
        host.run(f"""
            mkdir /run/sys /run/dev; mount --bind /sys /run/sys; mount --bind {self.root}/sys /sys
            mount --rbind /dev /run/dev; mount -t tmpfs none /dev; ln -s /run/dev/* {self.root}/dev/infiniband /dev
        """)
        # Made-up NICs have no verbs, and `make test-rdma` may have installed perftest on this machine.
        host.run("if found=$(command -v ib_write_bw); then mount --bind /dev/null $found; fi")
