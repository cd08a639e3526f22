"""The attention and cache operators of ExecuTorch's own LLM export, judged by ExecuTorch's kernels."""

import copy

import pytest
import torch

import ingot
import ingot.executorch
from helpers import WrittenFile, module_of

CAPACITY, HEADS, KV_HEADS, WIDTH = 32, 4, 2, 16
STEPS = [(0, 7), (7, 1), (8, 1), (9, 7), (16, 1)]


@pytest.fixture(autouse=True, scope="module")
def _register_the_operators():
    from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401


def start_of(position):
    start = position[0].item()
    torch._check(start >= 0)
    torch._check(start < CAPACITY)
    return start


def in_one_call(self, query, key, value, position):
    caches = (self.keys, self.values)
    return torch.ops.llama.sdpa_with_kv_cache(
        query, key, value, *caches, start_of(position), query.shape[1], None, 0.0, True
    )


def in_three_calls(self, query, key, value, position):
    start = start_of(position)
    torch.ops.llama.update_cache(key, self.keys, start)
    torch.ops.llama.update_cache(value, self.values, start)
    return torch.ops.llama.custom_sdpa(query, self.keys, self.values, start, None, 0.0, True)


def step(start, length):
    return *(torch.randn(1, length, heads, WIDTH) for heads in (HEADS, KV_HEADS, KV_HEADS)), torch.tensor(
        [start]
    )


def assert_one_fused_plan_per_length(dumps):
    plans = [text for file in dumps.glob("*-plan.txt") if " state " in (text := file.read_text())]
    assert len(plans) == len({length for _, length in STEPS})
    assert any(": attention " in plan for plan in plans)


@pytest.mark.parametrize("forward", [in_one_call, in_three_calls])
@pytest.mark.parametrize("delegated", [True, False], ids=["delegated", "plain"])
def test_a_prompt_and_then_steps(forward, delegated, path, device, tmp_path, monkeypatch):
    from executorch import exir

    torch.manual_seed(0)
    caches = {name: torch.zeros(1, CAPACITY, KV_HEADS, WIDTH) for name in ("keys", "values")}
    model, sizes = module_of(forward, **caches), {1: torch.export.Dim("length", max=8)}
    dynamic_shapes = (sizes, sizes, sizes, None)
    if delegated:
        ingot.export(model, step(0, 3), path, dynamic_shapes=dynamic_shapes, require_full_delegation=True)
        assert (WrittenFile(path).kernels, WrittenFile(path).argument_counts) == ([], [5])
    else:
        traced = torch.export.export(model, step(0, 3), dynamic_shapes=dynamic_shapes)
        config = exir.EdgeCompileConfig(_check_ir_validity=False)
        path.write_bytes(exir.to_edge(traced, compile_config=config).to_executorch().buffer)

    monkeypatch.setenv("INGOT_DUMP", str(tmp_path))
    program, eager = ingot.load(path, device), copy.deepcopy(model)
    for start, length in STEPS:
        inputs = step(start, length)
        torch.testing.assert_close(program(*inputs)[0], eager(*inputs), rtol=1e-4, atol=1e-4)
    assert_one_fused_plan_per_length(tmp_path)


def executorch_llama(quantized_cache=False):
    from executorch.examples.models.llama import llama_transformer, model_args
    from executorch.examples.models.llama.source_transformation import custom_kv_cache, sdpa

    sizes = {"dim": 64, "hidden_dim": 64, "n_layers": 1, "n_heads": 4, "n_kv_heads": 2, "vocab_size": 96}
    cache = {"max_seq_len": CAPACITY, "max_context_len": CAPACITY, "max_batch_size": 1, "use_kv_cache": True}
    model = llama_transformer.construct_transformer(
        model_args.ModelArgs(**sizes, **cache, enable_dynamic_shape=True)
    )
    sdpa.replace_sdpa_with_custom_op(custom_kv_cache.replace_kv_cache_with_custom_kv_cache(model))
    if quantized_cache:
        sdpa.replace_sdpa_with_quantized_sdpa(custom_kv_cache.replace_kv_cache_with_quantized_kv_cache(model))
    return model, lambda tokens, start: (tokens, {"input_pos": start})


def executorch_llama_with_int8_cache():
    return executorch_llama(quantized_cache=True)


def transformers_llama():
    import transformers
    from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(**sizes, vocab_size=96, num_hidden_layers=1)
    )
    model.generation_config.cache_implementation = "static"
    return TorchExportableModuleWithStaticCache(model, 1, CAPACITY), lambda tokens, start: (
        tokens,
        None,
        start,
    )


@pytest.mark.parametrize(
    "make",
    [
        executorch_llama,
        pytest.param(executorch_llama_with_int8_cache, marks=pytest.mark.large),
        pytest.param(transformers_llama, marks=pytest.mark.large),
    ],
)
@torch.no_grad()
def test_a_model_as_its_makers_export_it(make, path, device, tmp_path, monkeypatch):
    from executorch import exir

    torch.manual_seed(0)
    model, arguments = make()
    tokens, sizes = torch.ones(1, 3, dtype=torch.long), torch.export.ShapesCollection()
    sizes[tokens] = {1: torch.export.Dim("length", max=8)}
    traced = torch.export.export(
        model.eval(), arguments(tokens, torch.tensor([0])), dynamic_shapes=sizes, strict=True
    )
    config = exir.EdgeCompileConfig(_check_ir_validity=False)
    partitioner = ingot.executorch.IngotPartitioner(require_full_delegation=True)
    edge = exir.to_edge_transform_and_lower(traced, partitioner=[partitioner], compile_config=config)
    path.write_bytes(edge.to_executorch().buffer)
    assert WrittenFile(path).kernels == []

    monkeypatch.setenv("INGOT_DUMP", str(tmp_path))
    program = ingot.load(path, device)
    for start, length in STEPS:
        inputs = (torch.randint(96, (1, length)), torch.tensor([start]))
        torch.testing.assert_close(program(*inputs)[0], model(*arguments(*inputs)), rtol=1e-4, atol=1e-4)
    assert_one_fused_plan_per_length(tmp_path)


@pytest.mark.parametrize(
    "decay_shape", [(2, KV_HEADS, 5), (2, KV_HEADS, 5, WIDTH)], ids=["by head", "by channel"]
)
def test_the_gated_delta_rule(decay_shape, path, device):
    torch.manual_seed(0)
    model = module_of(lambda self, *inputs: torch.ops.llama.gated_delta_rule(*inputs))
    keys = torch.nn.functional.normalize(torch.randn(2, KV_HEADS, 5, WIDTH), dim=-1)
    inputs = (
        torch.randn(2, HEADS, 5, WIDTH),
        keys,
        torch.randn(2, KV_HEADS, 5, 12),
        torch.rand(decay_shape),
        torch.rand(2, KV_HEADS, 5),
        torch.randn(2, KV_HEADS, WIDTH, 12),
    )
    ingot.export(model, inputs, path, require_full_delegation=True)
    torch.testing.assert_close(tuple(ingot.load(path, device)(*inputs)), model(*inputs))
