"""A device plugin that offers eight made-up GPUs to the real kubelet, by version v1beta1 of its gRPC interface.

It runs in a DaemonSet's pod, under Debian's Python, which has grpc. Its few messages are encoded by hand.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

FOLDER, SOCKET = Path("/var/lib/kubelet/device-plugins"), "lab-gpus.sock"
RESOURCE, GPUS = "nvidia.com/gpu", 8


def field(number, content):
    """A text or a nested message of a protocol buffer, shorter than 128 bytes."""
    if isinstance(content, str):
        content = content.encode()
    return bytes([number << 3 | 2, len(content)]) + content


def list_and_watch(request, context):
    yield b"".join(field(1, field(1, f"GPU-{number}") + field(2, "Healthy")) for number in range(GPUS))
    threading.Event().wait()  # the kubelet withdraws the devices when this stream ends


def allocate(request, context):
    """The kubelet asks for one container at a time. There is no device file to give it."""
    return field(1, b"")


def main():
    handlers = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda request, context: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(allocate),
    }
    server = grpc.server(
        ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", handlers)]
    )
    (FOLDER / SOCKET).unlink(missing_ok=True)
    server.add_insecure_port(f"unix://{FOLDER / SOCKET}")
    server.start()
    with grpc.insecure_channel(f"unix://{FOLDER}/kubelet.sock", [("grpc.default_authority", "localhost")]) as kubelet:
        register = kubelet.unary_unary("/v1beta1.Registration/Register")
        register(field(1, "v1beta1") + field(2, SOCKET) + field(3, RESOURCE), timeout=60, wait_for_ready=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
