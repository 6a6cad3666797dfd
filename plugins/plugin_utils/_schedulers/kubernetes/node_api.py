"""Two ways to list and patch nodes: through kubectl, and from within a pod, whose image seldom has kubectl."""

from __future__ import annotations

import http.client
import json
import os
from contextlib import closing
from pathlib import Path
from typing import Protocol

from ....module_utils._core.errors import PreflightError
from ....module_utils._core.records import Json
from .kubectl import items, kubectl

ACCOUNT_FOLDER = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_TIMEOUT_S = 30


class NodeApi(Protocol):
    def nodes(self) -> list[Json]: ...

    def patch(self, node: str, changes: list[Json]) -> None:
        """`changes` is a JSON patch."""


class ThroughKubectl:
    def nodes(self) -> list[Json]:
        return items("nodes")

    def patch(self, node: str, changes: list[Json]) -> None:
        kubectl("patch", "node", node, "--type=json", f"--patch={json.dumps(changes)}")


class FromThisPod:
    """With the token of the pod's service account."""

    def nodes(self) -> list[Json]:
        return list(self._request("GET", "/api/v1/nodes")["items"])

    def patch(self, node: str, changes: list[Json]) -> None:
        self._request("PATCH", f"/api/v1/nodes/{node}", json.dumps(changes))

    def _request(self, method: str, path: str, body: str | None = None) -> Json:
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ.get("KUBERNETES_SERVICE_PORT", "443"))
        try:
            import ssl  # which a Python may lack, and which no other launch needs

            token = (ACCOUNT_FOLDER / "token").read_text().strip()  # the kubelet renews it, so it is read each time
            trusted = ssl.create_default_context(cafile=ACCOUNT_FOLDER / "ca.crt")
            headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json-patch+json"}
            connection = http.client.HTTPSConnection(host, port, timeout=_TIMEOUT_S, context=trusted)
            with closing(connection):
                connection.request(method, path, body, headers)
                response = connection.getresponse()
                answer: Json = json.load(response)
        except (ImportError, OSError, http.client.HTTPException, ValueError) as error:
            raise PreflightError(f"The API server at {host} could not be asked: {error}.") from None
        if response.status != 200:
            raise PreflightError(f"The API server refused the request: {answer.get('message', response.reason)}.")
        return answer
