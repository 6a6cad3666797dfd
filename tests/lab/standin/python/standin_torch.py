"""Torch's compute kernels for the stand-in device: each runs its CPU twin on the same memory, on an idle stream."""

import ctypes
import warnings
from functools import cache, partial

import torch

# Torch's own CUDA code for these launches no kernel: it allocates, makes a view or calls cudaMemcpy.
_WITHOUT_KERNEL = {
    *("empty", "empty_strided", "resize_", "set_", "record_stream", "is_pinned", "_pin_memory", "_local_scalar_dense"),
    *("is_set_to", "as_strided", "view", "_reshape_alias", "unfold", "view_as_real", "view_as_complex"),
}
_MATRIX_UNIT_TYPES = (torch.bfloat16, torch.float16)
_MEMCPY_DEFAULT = 4
_CPU = torch.device("cpu")

_runtime = ctypes.CDLL("libcudart.so.13")
_runtime.cudaStreamSynchronize.argtypes = [ctypes.c_void_p]
_runtime.cudaMemcpyAsync.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p]
_runtime.standinChargeMatmul.argtypes = [ctypes.c_int, ctypes.c_double]
_library = torch.library.Library("aten", "IMPL")  # its kernels last as long as it does


def register():
    kernels = {
        name: partial(_run_twin, name)
        for name in torch._C._dispatch_get_registrations_for_dispatch_key("CUDA")
        if name.startswith("aten::") and name.removeprefix("aten::").partition(".")[0] not in _WITHOUT_KERNEL
    }
    kernels |= {"aten::copy_": _copy, "aten::mm": _multiply, "aten::mm.out": _multiply}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a kernel is replaced
        for name, kernel in kernels.items():
            _library.impl(name.removeprefix("aten::"), kernel, "CUDA", allow_override=True)


def _stream(device):
    return torch._C._cuda_getCurrentRawStream(torch.cuda.current_device() if device.index is None else device.index)


def _copy(target, source, non_blocking=False):
    """A plain copy goes through CUDA, as in torch, and so is on the modelled clock."""
    alike = isinstance(source, torch.Tensor) and (target.dtype, target.shape) == (source.dtype, source.shape)
    if not (alike and target.is_contiguous() and source.is_contiguous()):
        return _run_twin("aten::copy_", target, source)
    stream = _stream(target.device if target.is_cuda else source.device)
    _runtime.cudaMemcpyAsync(target.data_ptr(), source.data_ptr(), target.nbytes, _MEMCPY_DEFAULT, stream)
    _runtime.cudaStreamSynchronize(stream)
    return target


def _multiply(left, right, out=None):
    """A product of 16-bit matrices is on the modelled clock. It is summed in float32, as a GPU's matrix units do."""
    if left.dtype not in _MATRIX_UNIT_TYPES:
        return _run_twin("aten::mm", left, right) if out is None else _run_twin("aten::mm.out", left, right, out=out)
    product = _run_twin("aten::mm", left.float(), right.float())
    _runtime.standinChargeMatmul(left.device.index, 2 * left.numel() * right.shape[1])
    return product.to(left.dtype) if out is None else out.resize_(product.shape).copy_(product)


def _run_twin(name, *args, **kwargs):
    operator, takes_tensor, outputs = _describe(name)
    call = _Call(args)
    cpu_args = [
        # A number that torch had wrapped as a tensor arrives unwrapped.
        torch.tensor(value) if is_tensor and isinstance(value, (int, float)) else call.to_cpu(value)
        for value, is_tensor in zip(args, takes_tensor)
    ]
    cpu_kwargs = {key: call.to_cpu(value, output=key in outputs) for key, value in kwargs.items()}
    _runtime.cudaStreamSynchronize(_stream(call.device))
    result = operator(*cpu_args, **cpu_kwargs)
    call.follow_resizes()
    return call.to_device(result)


@cache
def _describe(name):
    """The operator, which of its arguments are tensors, and the names of its outputs."""
    base, _, overload = name.removeprefix("aten::").partition(".")
    operator = getattr(getattr(torch.ops.aten, base), overload or "default")
    arguments = operator._schema.arguments
    return (
        operator,
        [str(item.type) == "Tensor" for item in arguments],
        {item.name for item in arguments if item.is_out},
    )


def _on_cpu(tensor):
    """A CPU tensor on a device tensor's memory."""
    storage = tensor.untyped_storage()
    same = torch._C._construct_storage_from_data_pointer(storage.data_ptr(), _CPU, storage.nbytes())
    alias = torch.empty(0, dtype=tensor.dtype, device=_CPU)
    return alias.set_(same, tensor.storage_offset(), tensor.shape, tensor.stride())


class _Call:
    """Carries one call's arguments to the CPU, and its results back."""

    def __init__(self, args):
        self.device = None
        self._args = args
        self._originals = {}  # by the id of each alias: the alias, and the device tensor behind it

    def to_cpu(self, value, *, output=False):
        if isinstance(value, (list, tuple)):
            return [self.to_cpu(item, output=output) for item in value]
        if isinstance(value, torch.device) and value.type == "cuda":
            self.device = self.device or value
            return _CPU
        if not (isinstance(value, torch.Tensor) and value.is_cuda):
            return value
        self.device = self.device or value.device
        # The operator will resize an empty output, which it cannot do on borrowed memory.
        alias = torch.empty(0, dtype=value.dtype, device=_CPU) if output and not value.numel() else _on_cpu(value)
        self._originals[id(alias)] = alias, value
        return alias

    def follow_resizes(self):
        for alias, original in self._originals.values():
            if alias.shape != original.shape:
                _on_cpu(original.resize_(alias.shape)).copy_(alias)

    def to_device(self, value):
        if isinstance(value, (list, tuple)):
            return type(value)([self.to_device(item) for item in value])
        if not isinstance(value, torch.Tensor) or any(value is given for given in self._args):
            return value
        if id(value) in self._originals:
            return self._originals[id(value)][1]
        result = torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=self.device)
        _on_cpu(result).copy_(value)
        return result
