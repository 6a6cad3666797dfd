from __future__ import annotations

from ..module_utils._core.errors import PreflightError, nearest
from ..module_utils._core.records import Json
from ..modules.kubernetes_nodes import DOCUMENTATION
from ..plugin_utils._adapter import Tool
from ..plugin_utils._controller.inputs.node_lists import read_nodes
from ..plugin_utils._schedulers.kubernetes.nodes import host_variables, select
from ..plugin_utils._schedulers.kubernetes.template import NEEDED, read_template


class ActionModule(Tool):
    documentation = DOCUMENTATION

    def perform(self, arguments: Json) -> Json:
        settings = self.settings()
        if not settings.pod_template:
            raise PreflightError(NEEDED)
        template = read_template(settings.pod_template)
        nodes = select([settings.selector] if settings.selector else template.selectors)
        names = list(nodes) if arguments["nodes"] is None else read_nodes(arguments["nodes"]).hosts
        for name in names:
            if name not in nodes:
                raise PreflightError(f"preflight_nodes: '{name}' is none of the chosen nodes. {nearest(name, nodes)}")
        return {"hosts": [{"name": name, **host_variables(nodes[name])} for name in names]}
