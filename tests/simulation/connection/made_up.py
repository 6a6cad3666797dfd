"""A transport that answers for made-up hosts, so that only the controller's side of the playbook does any work."""

import json
import time
from pathlib import Path

from ansible.plugins.connection import ConnectionBase

DOCUMENTATION = """
name: made_up
short_description: Answer with the facts in the file that ansible_host names
options: {}
"""


class Connection(ConnectionBase):
    transport = "made_up"
    has_pipelining = always_pipeline_modules = True

    def _connect(self):
        return self

    def exec_command(self, cmd, in_data=None, sudoable=True):
        answer = {"changed": False}
        if in_data and b"management_interface" in in_data:
            facts = json.loads(Path(self._play_context.remote_addr).read_text())
            time.sleep(facts.pop("takes_s", 0))
            facts["system"]["time_s"] = time.time()
            answer.update(facts=facts, payloads=[])
        return 0, json.dumps(answer).encode(), b""

    def put_file(self, in_path, out_path):
        raise NotImplementedError

    fetch_file = put_file

    def close(self):
        pass
