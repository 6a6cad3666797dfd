"""What our inventory plugins share."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

from ansible.errors import AnsibleParserError
from ansible.plugins.inventory import BaseInventoryPlugin, Constructable

from ..module_utils._core.errors import PreflightError, nearest
from ..module_utils._core.records import Json


class SchedulersInventory(BaseInventoryPlugin, Constructable):
    @abstractmethod
    def hosts(self) -> dict[str, Json]:
        """With their variables."""

    @abstractmethod
    def groups_of(self, variables: Json) -> Iterable[str]: ...

    def verify_file(self, path: str) -> bool:
        return bool(super().verify_file(path)) and path.endswith((".yml", ".yaml"))

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        given = self._read_config_data(path)
        try:
            for name in given.keys() - self.get_options().keys():
                raise PreflightError(f"'{name}' is not an option. {nearest(name, self.get_options())}")
            for name, variables in self.hosts().items():
                self._add(name, variables)
        except PreflightError as error:
            raise AnsibleParserError(str(error)) from None

    def _add(self, host: str, variables: Json) -> None:
        self.inventory.add_host(host)
        for name, value in variables.items():
            self.inventory.set_variable(host, name, value)
        for group in self.groups_of(variables):
            self.inventory.add_child(self.inventory.add_group(re.sub(r"\W", "_", group)), host)
        strict = self.get_option("strict")
        self._set_composite_vars(self.get_option("compose"), variables, host, strict)
        self._add_host_to_composed_groups(self.get_option("groups"), {}, host, strict)
        self._add_host_to_keyed_groups(self.get_option("keyed_groups"), {}, host, strict)
