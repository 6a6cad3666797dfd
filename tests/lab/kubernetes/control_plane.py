"""etcd, the API server, the scheduler, the controllers and DNS, on the lab's switch."""

import json
import secrets
import subprocess

from ..fabric import address
from .tools import WITH_TOOLS

ADDRESS = "198.18.0.1"
SERVICE_ADDRESS = "198.19.255.1"  # by which pods know the API server; there is no kube-proxy, so it is a real one
# As hardened clusters have it: a namespace without a label of its own is held to the baseline standard.
_POD_SECURITY = {
    "apiVersion": "pod-security.admission.config.k8s.io/v1",
    "kind": "PodSecurityConfiguration",
    "defaults": {"enforce": "baseline"},
    "exemptions": {"namespaces": ["kube-system"]},
}
_ADMISSION = {
    "apiVersion": "apiserver.config.k8s.io/v1",
    "kind": "AdmissionConfiguration",
    "plugins": [{"name": "PodSecurity", "configuration": _POD_SECURITY}],
}


class ControlPlane:
    def __init__(self, switch, folder, nodes):
        self._switch, self._folder = switch, folder
        self.key, self.certificate = folder / "lab.key", folder / "lab.crt"
        self._make_certificate([ADDRESS, SERVICE_ADDRESS, "127.0.0.1", *map(address, nodes)])
        self.admin = self._add_user("admin", "admin", "system:masters")
        self.of_node = {node: self._add_user(node, f"system:node:{node}", "system:nodes") for node in nodes}

    def _make_certificate(self, addresses):
        """One that signs itself serves as the authority, for every server, and for the API server as a client."""
        names = ",".join(f"IP:{each}" for each in addresses)
        command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
        command += ["-keyout", self.key, "-out", self.certificate, "-subj", "/O=system:masters/CN=lab"]
        subprocess.run([*command, "-addext", f"subjectAltName={names}"], check=True, capture_output=True)

    def _add_user(self, name, user, group):
        token = secrets.token_hex(16)
        with (self._folder / "tokens.csv").open("a") as tokens:
            tokens.write(f'{token},{user},{name},"{group}"\n')
        return self.kubeconfig(name, token)

    def kubeconfig(self, name, token, namespace="default"):
        cluster = {"server": f"https://{ADDRESS}:443", "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": name, "namespace": namespace}}],
        }
        (self._folder / f"{name}.conf").write_text(json.dumps(config))
        return self._folder / f"{name}.conf"

    def _start(self, program, flags):
        self._switch.run(f"{WITH_TOOLS}{program} {' '.join(flags.split())} > {self._folder}/{program}.log 2>&1 &")

    def start_api_server(self):
        key, certificate, etcd = self.key, self.certificate, "http://127.0.0.1:2379"
        self._switch.run(f"ip address add {SERVICE_ADDRESS}/32 dev lo; mount -t tmpfs none /run")
        (self._folder / "admission.json").write_text(json.dumps(_ADMISSION))
        self._start("etcd", f"--data-dir=/run/etcd --listen-client-urls={etcd} --advertise-client-urls={etcd}")
        self._start(
            "kube-apiserver",
            f"""--etcd-servers={etcd} --advertise-address={ADDRESS} --secure-port=443 --cert-dir=/run/certificates
            --tls-cert-file={certificate} --tls-private-key-file={key} --token-auth-file={self._folder}/tokens.csv
            --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction
            --admission-control-config-file={self._folder}/admission.json
            --runtime-config=admissionregistration.k8s.io/v1beta1=true
            --service-account-issuer=lab --service-account-key-file={key} --service-account-signing-key-file={key}
            --kubelet-client-certificate={certificate} --kubelet-client-key={key}
            --kubelet-certificate-authority={certificate} --kubelet-preferred-address-types=InternalIP
            --service-cluster-ip-range=198.19.255.0/24
            --feature-gates=SizeBasedListCostEstimate=false,MutatingAdmissionPolicy=true""",
        )

    def start_the_rest(self):
        common = f"--kubeconfig={self.admin} --leader-elect=false --secure-port=0"
        self._start("kube-scheduler", common)
        own = f"--root-ca-file={self.certificate} --flex-volume-plugin-dir=/run/volume-plugins"
        self._start("kube-controller-manager", f"{common} {own}")
        zone = f".:53 {{\n bind {ADDRESS}\n kubernetes cluster.local {{\n  kubeconfig {self.admin} lab\n }}\n}}\n"
        (self._folder / "Corefile").write_text(zone)  # it forwards nothing
        self._start("coredns", f"-conf {self._folder}/Corefile")
