"""Ansible loads a callback without configuration only from beside the playbook."""

from ansible_collections.gpufleet.preflight.plugins.callback.summary import CallbackModule

__all__ = ["CallbackModule"]
