"""Tells PyTorch about the device."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo
from torch.utils import backend_registration

from ingot import _core
from ingot.torch import _abi, _autocast, _compile, _copies, _eager, _memory, _module, _recurrent, _schemas
from ingot.torch._abi import shim
from ingot.torch._decompositions import OVERRIDES
from ingot.torch._memory import aten

_KEY = "PrivateUse1"
_KEY_BEHIND_SHIM = "PrivateUse2"
_IN_SHIM = (aten.empty.memory_format, aten.empty_strided.default, aten._to_copy.default)
_KERNELS: dict[Any, Callable[..., Any]] = {
    aten.empty.memory_format: _memory.empty,
    aten.empty_strided.default: _memory.empty_strided,
    aten.resize_.default: _memory.resize,
    aten.set_.default: _memory.set_empty,
    aten.set_.source_Storage: _memory.set_storage,
    aten.set_.source_Storage_storage_offset: _memory.set_view,
    aten.set_.source_Tensor: _memory.set_tensor,
    aten.copy_.default: _copies.copy,
    aten._to_copy.default: _copies.to_copy,
    aten._local_scalar_dense.default: _copies.item,
}
_ABOVE_AUTOGRAD: dict[Any, Callable[..., Any]] = {
    aten._has_compatible_shallow_copy_type.default: _memory.can_share_identity,
    aten._thnn_fused_lstm_cell.default: _recurrent.lstm_cell,
    aten._thnn_fused_gru_cell.default: _recurrent.gru_cell,
}
_METADATA_ONLY = (
    aten.as_strided.default,
    aten.view.default,
    aten._reshape_alias.default,
    aten.unfold.default,
    aten.view_as_real.default,
    aten.view_as_complex.default,
    aten.is_set_to.default,
)
# PyTorch's general versions of these only move bytes, and need no kernel where the layouts agree.
_LEFT_TO_PYTORCH = ("aten::clone", "aten::copy_", "aten::_unsafe_view")
# A library's registrations end with it.
_libraries: list[torch.library.Library] = []


def _table_operators() -> list[Any]:
    """Those that should come straight here. The rest do only if PyTorch has no general version of them."""
    found = []
    for full_name in torch._C._dispatch_get_all_op_names():
        name, _, overload = full_name.partition(".")
        if (
            not name.startswith("aten::")
            or name in _LEFT_TO_PYTORCH
            or not _core.is_known_operator(name, overload)
        ):
            continue
        op = getattr(getattr(aten, name.removeprefix("aten::")), overload or "default")
        makes_tensors = any(parameter.name == "device" for parameter in op._schema.arguments)
        moves_nothing = op.is_view or torch.Tag.inplace_view in op.tags or not op._schema.returns
        if not (makes_tensors or moves_nothing or op._can_decompose() or _schemas.is_random(op)):
            found.append(op)
    return found


def _register_operators() -> None:
    kernels: dict[Any, Callable[..., Any]]
    kernels = {op: functools.partial(_eager.answer, op) for op in (*_table_operators(), *OVERRIDES)}
    kernels |= {op: _memory.metadata_kernel(op) for op in _METADATA_ONLY} | _KERNELS
    operators, others = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    _libraries.extend((operators, others))
    own_key = _KEY_BEHIND_SHIM if shim else _KEY
    # Code between the graphs of torch.compile calls these too, and Dynamo must not trace into them.
    for op, kernel in kernels.items():
        operators.impl(op, torch.compiler.disable(kernel), own_key)
        if shim and op not in _IN_SHIM:
            (shim.borrow_cpu_kernel if op in _METADATA_ONLY else shim.intercept)(op.name())
    for op, kernel in _ABOVE_AUTOGRAD.items():
        for key in (_KEY, f"Autograd{_KEY}"):
            operators.impl(op, torch.compiler.disable(kernel), key)
    # PyTorch now asks this device for all pinned memory, as DataLoader does. Its copies need none.
    operators.impl(aten._pin_memory.default, lambda tensor, device=None: tensor.clone(), "CPU")
    others.fallback(torch.compiler.disable(_eager.answer), own_key)
    if shim:
        shim.intercept("")
    _autocast.register(operators, others)


def _register_device() -> None:
    if not shim:
        backend_registration._setup_privateuseone_for_python_backend("ingot", _module)
        return
    torch.utils.rename_privateuse1_backend("ingot")
    torch.utils.generate_methods_for_privateuse1_backend()
    torch._register_device_module("ingot", _module)
    shim.register_device()


def _print_from_host() -> None:
    """PyTorch would compile a dozen kernels for each shape, just to choose a number format."""
    stock: Any = torch._tensor_str._tensor_str

    def tensor_str(self: torch.Tensor, indent: int) -> Any:
        is_real = type(self) in (torch.Tensor, torch.nn.Parameter)
        return stock(self.cpu() if is_real and _memory.is_ours(self) else self, indent)

    torch._tensor_str._tensor_str = tensor_str


def register() -> None:
    _abi.check_torch()
    owner = torch._C._get_privateuse1_backend_name()
    if owner != "privateuseone":
        raise ImportError(f'PyTorch has room for one outside device, and "{owner}" has taken it')
    _register_device()
    torch.utils.generate_methods_for_privateuse1_backend(False, False, False, for_storage=True)
    _abi.install_allocator()
    _register_operators()
    _print_from_host()
    # nn.Transformer would hand this device whole layers, and nested tensors.
    torch.backends.mha.set_fastpath_enabled(False)
    torch._dynamo.register_backend(_compile.backend, "ingot")
