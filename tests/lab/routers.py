"""A routed fabric of Linux routers: leaves and spines, with multipath routes that hash the ports."""

from contextlib import ExitStack

from .fabric import RAILS
from .namespaces import Namespaces

_ROUTER = """
sysctl -qw net.ipv4.ip_forward=1 net.ipv4.fib_multipath_hash_policy=1 net.ipv4.conf.all.rp_filter=0
sysctl -qw net.ipv4.conf.default.rp_filter=0
"""


class RoutedRail:
    """Takes one rail of a lab off its bridge. `leaves` has the hosts of each leaf.

    Each leaf has one subnet, or with `subnet_per_link` each host has. With `anycast`, every leaf answers from the same
    address. The spines answer from their loopback addresses, or with `numbered_links` from that of each link.
    The routers keep Linux's own limits on ICMP. All addresses are in 198.19.0.0/16, which is reserved for benchmarks.
    """

    def __init__(self, lab, rail, leaves, *, spines, subnet_per_link=False, anycast=False, numbered_links=False):
        self._lab, self._rail, self._hosts = lab, rail, leaves
        self._base = 64 * RAILS.index(rail)
        self._numbered_links, self._cut = numbered_links, set()
        with ExitStack() as stack:
            self.leaves = [self._router(f"leaf {number}", stack) for number in range(len(leaves))]
            self.spines = [self._router(f"spine {number}", stack) for number in range(spines)]
            for leaf in range(len(leaves)):
                self._plug_in_hosts(leaf, subnet_per_link=subnet_per_link, anycast=anycast)
            for spine in range(spines):
                self._plug_in_spine(spine)
            self._route()
            self._cleanup = stack.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def gateway(self, leaf):
        return f"198.19.{self._base + leaf}.1"

    def spine_address(self, spine):
        return f"198.19.{self._base + 62}.{spine + 1}"

    def cut_uplink(self, leaf, spine):
        """Its routes are withdrawn everywhere, as BGP would."""
        self._cut.add((leaf, spine))
        self._route()

    def filter_icmp(self):
        chain = "add chain ip quiet out { type filter hook output priority 0; }"
        for router in (*self.leaves, *self.spines):
            router.run(f"nft 'add table ip quiet; {chain}; add rule ip quiet out ip protocol icmp drop'")

    def _router(self, name, stack):
        router = Namespaces(name, _ROUTER)
        stack.callback(router.close)
        return router

    def _plug_in_hosts(self, leaf, *, subnet_per_link, anycast):
        router, rail, prefix = self.leaves[leaf], self._rail, f"198.19.{self._base + leaf}"
        if not subnet_per_link:
            router.run(f"ip link add hosts up type bridge; ip address add {self.gateway(leaf)}/24 dev hosts")
        for seat, name in enumerate(self._hosts[leaf], 1):
            port = f"{name}-{rail}"
            self._lab.fabric.run(f"ip link set {port} netns {router.pid}", "net")
            if subnet_per_link:
                own, gateway = f"{prefix}.{2 * seat + 1}/31", f"{prefix}.{2 * seat}"
                router.run(f"ip address add {gateway}/31 dev {port}; ip link set {port} up")
            else:
                own, gateway = f"{prefix}.{seat + 1}/24", self.gateway(leaf)
                router.run(f"ip link set {port} up master hosts")
            self._lab.hosts[name].run(
                f"ip address flush dev {rail} scope global; ip address add {own} dev {rail}\n"
                f"ip route add 198.19.{self._base}.0/18 via {gateway} dev {rail}"
            )
        if anycast:
            chain = "add chain ip anycast out { type filter hook output priority 0; }"
            rule = f"add rule ip anycast out ip protocol icmp ip saddr set 198.19.{self._base + 63}.1"
            router.run(f"nft 'add table ip anycast; {chain}; {rule}'")

    def _link_address(self, leaf, spine, *, of_the_spine):
        return f"198.19.{self._base + 32 + leaf}.{2 * spine + of_the_spine}"

    def _plug_in_spine(self, spine):
        router = self.spines[spine]
        script = f"ip address add {self.spine_address(spine)}/32 dev lo\n"
        for leaf, below in enumerate(self.leaves):
            lower, upper = (self._link_address(leaf, spine, of_the_spine=end) for end in (False, True))
            below.run(
                f"ip link add spine{spine} up type veth peer name leaf{leaf} netns {router.pid}\n"
                f"ip address add {lower}/31 dev spine{spine}",
                "net",
            )
            source = "" if self._numbered_links else f"src {self.spine_address(spine)}"
            script += f"ip address add {upper}/31 dev leaf{leaf}; ip link set leaf{leaf} up\n"
            script += f"ip route add 198.19.{self._base + leaf}.0/24 via {lower} {source}\n"
        router.run(script)

    def _route(self):
        for leaf, router in enumerate(self.leaves):
            script = ""
            for other in set(range(len(self.leaves))) - {leaf}:
                script += f"ip route replace 198.19.{self._base + other}.0/24"
                for spine in range(len(self.spines)):
                    if self._cut.isdisjoint({(leaf, spine), (other, spine)}):
                        script += f" nexthop via {self._link_address(leaf, spine, of_the_spine=True)}"
                script += "\n"
            router.run(script)
