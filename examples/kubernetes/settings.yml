---
# Any setting of docs/settings.md.
preflight_join_timeout_s: 600  # a gated job's other nodes may still be pulling the image
