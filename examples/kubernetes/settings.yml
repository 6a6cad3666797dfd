---
# Add any setting of docs/settings.md that your cluster needs.
preflight_join_timeout_s: 600  # a gated job's other nodes may still be pulling the image
