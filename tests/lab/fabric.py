"""The lab's switches. Faults are made here, out of the hosts' sight."""

from .namespaces import Namespaces

NETWORKS = ("mgmt", "rail0", "rail1")
RAILS = NETWORKS[1:]


def address(host, network="mgmt"):
    """In 198.18.0.0/16, which is reserved for benchmarks, and never leaves the lab's namespaces."""
    return f"198.18.{NETWORKS.index(network)}.{int(host[1:]) + 1}"


class Fabric(Namespaces):
    def __init__(self, mbit, *, lossless=False):
        """A lossless fabric, as RoCE needs, has queues that hold all that can be in flight."""
        super().__init__("the switch")
        self._queue = "limit 128mb" if lossless else "latency 50ms"
        self.mbit = mbit
        self._hosts = {}
        self.run(
            "".join(f"ip link add {name} up type bridge\n" for name in NETWORKS)
            + "ip address add 198.18.0.1/24 dev mgmt\n"
            + "nft 'add table bridge faults; add chain bridge faults ports { type filter hook forward priority 0; }'"
        )

    def plug_in(self, host):
        self._hosts[host.name] = host
        ports, nics = "", ""
        for network in NETWORKS:
            port = f"{host.name}-{network}"
            ports += f"ip link add {port} up master {network} type veth peer name nic{network} netns {host.pid}\n"
            nics += f"ip link set nic{network} name {network} up\n"
            nics += f"ip address add {address(host.name, network)}/24 dev {network}\n"
            if network in RAILS:
                ports += self._shape(port, self.mbit)
                nics += self._shape(network, self.mbit)
        # Not in the switch's own PID namespace, where the host's process id means nothing.
        self.run(ports, "net")
        host.run(nics)

    def slow(self, host, rail, share, *, direction="both"):
        if direction in ("both", "send"):
            self._hosts[host].run(self._shape(rail, self.mbit * share))
        if direction in ("both", "receive"):
            self.run(self._shape(f"{host}-{rail}", self.mbit * share))

    def drop(self, host, rail):
        self._drop_on_port(host, rail, "")

    def drop_large(self, host, rail):
        """As a switch port with too small an MTU does."""
        self._drop_on_port(host, rail, "meta length gt 1200")

    def drop_roce(self, host, rail):
        self._drop_on_port(host, rail, "udp dport 4791")

    def lose(self, host, rail, percent):
        # Without this, one packet on a veth is a 64 KiB bundle of many.
        for each in self._hosts.values():
            each.run(f"ip link set {rail} gso_max_segs 1")
        self._drop_on_port(host, rail, f"numgen random mod 100 lt {percent}")

    def break_path(self, one, other, rail):
        for source, target in ((one, other), (other, one)):
            self._drop(f'iifname "{source}-{rail}" oifname "{target}-{rail}"')

    def swap_cables(self, host):
        one, other = RAILS
        self.run(f"ip link set {host}-{one} master {other}; ip link set {host}-{other} master {one}")

    def mend(self):
        """Drop no more packets."""
        self.run("nft flush chain bridge faults ports")

    def unplug(self, host, network):
        self.run(f"ip link set {host}-{network} down")

    def flap(self, hosts, rail):
        """Their links drop together, for a fifth of a second."""
        down, up = ("".join(f"ip link set {host}-{rail} {state}\n" for host in hosts) for state in ("down", "up"))
        self.run(f"{down}sleep 0.2\n{up}")

    def firewall(self, host, *, open_ports="22"):
        """On the way in to its management NIC, as ufw does: replies to its own connections pass."""
        port, new = f'oifname "{host}-mgmt"', "tcp flags & (syn | ack) == syn"
        self._drop(f"{port} {new} tcp dport != {{ {open_ports} }}")

    def share_both_ways(self, host, rail):
        """Its two directions get one NIC's rate together."""
        port, both = f"{host}-{rail}", f"{host}-{rail}b"
        redirect = f"u32 match u32 0 0 action mirred egress redirect dev {both}"
        self.run(
            f"ip link add {both} up type ifb\n{self._shape(both, self.mbit)}tc qdisc add dev {port} clsact\n"
            + "".join(f"tc filter add dev {port} {way} {redirect}\n" for way in ("ingress", "egress"))
        )

    def add_leaf(self, name, hosts, *, uplink_share=None):
        """Move these hosts' rails behind a switch of their own. Its uplink has so many times a NIC's rate."""
        script = ""
        for rail in RAILS:
            leaf = f"{name}-{rail}"
            script += f"ip link add {leaf} up type bridge\n"
            script += f"ip link add {leaf}u up master {leaf} type veth peer name {leaf}d\n"
            script += f"ip link set {leaf}d up master {rail}\n"
            script += "".join(f"ip link set {host}-{rail} master {leaf}\n" for host in hosts)
            if uplink_share:
                script += self._shape(f"{leaf}u", self.mbit * uplink_share) + self._shape(
                    f"{leaf}d", self.mbit * uplink_share
                )
        self.run(script)

    def _shape(self, interface, mbit):
        # A smaller burst loses speed when the CPUs are busy.
        return f"tc qdisc replace dev {interface} root tbf rate {mbit}mbit burst 256kb {self._queue}\n"

    def _drop_on_port(self, host, rail, condition):
        for side in ("iifname", "oifname"):
            self._drop(f'{side} "{host}-{rail}" {condition}')

    def _drop(self, match):
        self.run(f"nft 'add rule bridge faults ports {match} drop'")
