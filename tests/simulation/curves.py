"""How NCCL's bus bandwidth follows the message size and the number of hosts, fitted to published runs."""

import math

# Healthy all-reduces: hosts, MiB, and the bus bandwidth as a share of the NICs times their port rate.
PUBLISHED = (
    (2, 256, 0.93),  # NVIDIA/nccl-tests issue 309: H100, InfiniBand, ring
    (2, 1024, 0.96),
    (4, 64, 0.56),
    (4, 256, 0.74),
    (4, 1024, 0.90),
    (8, 64, 0.37),
    (8, 256, 0.60),
    (8, 1024, 0.94),
    (2, 256, 0.76),  # aws-samples/aws-efa-eks: A100, EFA
    (2, 1024, 0.85),
    (32, 256, 0.48),  # boeschf/nccl-benchmark-on-alps-2025: Slingshot
    (32, 1024, 0.91),
    (2, 1024, 0.72),  # argonne-lcf/alcf-nccl-tests: Slingshot
    (256, 256, 0.55),
    (256, 1024, 0.61),
    (540, 256, 0.53),
    (540, 1024, 0.58),
)


def share_of_the_rails(hosts, size_bytes):
    """Half of it is reached at a size that grows with the depth of NCCL's trees."""
    half_mib = max(15 * math.log2(hosts), 75 * math.log2(hosts) - 170) if hosts > 1 else 0
    return size_bytes / (size_bytes + half_mib * 2**20)
