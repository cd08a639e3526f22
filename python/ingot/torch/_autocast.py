"""torch.autocast("ingot"): products run in half precision, and what needs the range in float32."""

import functools
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from ingot.torch._memory import aten, is_ours

_KEY = "AutocastPrivateUse1"
_KEY_SET = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, _KEY))

_PRODUCTS = """addbmm addmm addmv addr baddbmm bmm conv1d conv2d conv3d conv_transpose1d conv_transpose2d
    conv_transpose3d convolution einsum gru_cell linalg_multi_dot linear lstm_cell matmul mm mv prelu
    rnn_relu_cell rnn_tanh_cell scaled_dot_product_attention"""
_NEED_RANGE = """acos asin binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss
    cosine_similarity cumprod cumsum dist erfinv exp expm1 group_norm hinge_embedding_loss huber_loss kl_div
    l1_loss layer_norm linalg_vector_norm log log10 log1p log2 log_softmax logsumexp margin_ranking_loss
    mse_loss nll_loss nll_loss2d norm pdist poisson_nll_loss pow prod reciprocal rsqrt sinh smooth_l1_loss
    soft_margin_loss softmax softplus sum tan triplet_margin_loss"""
_NEED_ONE_DTYPE = "addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot"


def _is_cast(value: Any) -> bool:
    return (
        isinstance(value, torch.Tensor)
        and is_ours(value)
        and value.is_floating_point()
        and value.dtype != torch.float64
    )


def _half(_arguments: Any) -> torch.dtype:
    return torch.get_autocast_dtype("ingot")


def _single(_arguments: Any) -> torch.dtype:
    return torch.float32


def _widest(arguments: Any) -> torch.dtype:
    dtypes = {leaf.dtype for leaf in tree_leaves(arguments) if _is_cast(leaf)}
    return dtypes.pop() if len(dtypes) == 1 else torch.float32


def _call(op: Any, choose_dtype: Any, /, *args: Any, **kwargs: Any) -> Any:
    dtype = choose_dtype((args, kwargs))
    with torch._C._ExcludeDispatchKeyGuard(_KEY_SET):
        args, kwargs = tree_map_only(
            torch.Tensor, lambda x: x.to(dtype) if _is_cast(x) else x, (args, kwargs)
        )
        return op(*args, **kwargs)


def register(operators: torch.library.Library, others: torch.library.Library) -> None:
    others.fallback(torch.library.fallthrough_kernel, _KEY)
    for names, choose_dtype in ((_PRODUCTS, _half), (_NEED_RANGE, _single), (_NEED_ONE_DTYPE, _widest)):
        for packet in (getattr(aten, name) for name in names.split()):
            for op in (getattr(packet, overload) for overload in packet.overloads()):
                # TorchScript has overloads for plain numbers, which never reach a device.
                if not op._schema.is_mutable and torch._C._dispatch_has_kernel(op.name()):
                    operators.impl(
                        op, torch.compiler.disable(functools.partial(_call, op, choose_dtype)), _KEY
                    )
