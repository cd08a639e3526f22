"""The operators of audio, detection, recurrent and mixture-of-experts models, through export."""

import pytest
import torch
import torchvision
from torch import nn
from torch.export import Dim
from torch.utils._pytree import tree_leaves

import ingot
from helpers import assert_matches_eager, module_of, random_parameter

pytestmark = pytest.mark.devices("cpu", "cuda", "vulkan")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@torch.no_grad()
def check(model, inputs, path, device, others=(), tolerance=1e-4, **options):
    ingot.export(model, inputs, path, require_full_delegation=True, **options)
    module = ingot.load(path, device).module()
    for given in (inputs, *others):
        expected = tree_leaves(model(*given))
        torch.testing.assert_close(tree_leaves(module(*given)), expected, rtol=tolerance, atol=tolerance)


def test_spectrogram_and_back(path, device):
    def forward(self, x):
        spectrum = torch.stft(x, 400, 160, window=self.window, return_complex=True)
        changed = spectrum.abs() ** 0.9 * torch.exp(1j * spectrum.angle())
        return torch.view_as_real(spectrum), torch.istft(changed, 400, 160, window=self.window)

    check(module_of(forward, window=torch.hann_window(400)), (torch.randn(2, 1600),), path, device)


def test_spectrogram_of_any_length(path, device):
    model = module_of(
        lambda self, x: torch.stft(x, 64, 16, window=self.window, return_complex=True).abs(),
        window=torch.hann_window(64),
    )
    shapes = ({0: Dim.DYNAMIC(min=128, max=4000)},)
    check(model, (torch.randn(512),), path, device, [(torch.randn(999),)], dynamic_shapes=shapes)


@pytest.mark.devices("cpu", "cuda")
def test_executorchs_whisper_preprocessor(path, device):
    from executorch.extension.audio.mel_spectrogram import WhisperAudioProcessor

    check(WhisperAudioProcessor(chunk_length=1), (torch.randn(12_000),), path, device)


@pytest.mark.parametrize("length", [1, 61, 2 * 67, 4096])
def test_transforms_of_any_size(length, path, device):
    def forward(self, x):
        return (
            torch.fft.irfft(torch.fft.rfft(x) * torch.fft.rfft(self.taps).conj(), length, norm="ortho")
            / length
        )

    check(module_of(forward, taps=random_parameter(length)), (torch.randn(3, length),), path, device)


def test_a_lower_precision_does_not_round_a_transform(path, device):
    model = module_of(lambda self, x: torch.fft.rfft(x).abs())
    check(model, (torch.randn(3, 400),), path, device, precision="bf16")


@pytest.mark.oldest
def test_complex_rotary_embedding(path, device):
    def forward(self, x, positions):
        turned = torch.view_as_complex(x.unflatten(-1, (-1, 2))) * self.turns[positions]
        return torch.view_as_real(turned).flatten(-2)

    model = module_of(forward, turns=torch.polar(torch.ones(9, 4), torch.randn(9, 4)))
    check(model, (torch.randn(2, 3, 8), torch.tensor([7, 0, 2])), path, device)


@pytest.mark.devices("cpu")
def test_a_complex_result_is_refused_with_the_remedy(path, device):
    with pytest.raises(ingot.UnsupportedError, match="view_as_real"):
        ingot.export(
            module_of(lambda self, x: torch.fft.rfft(x)), torch.randn(8), path, require_full_delegation=True
        )


RECURRENT_LAYERS = {
    "lstm": lambda: nn.LSTM(5, 6, 2, bidirectional=True, proj_size=3),
    "gru": lambda: nn.GRU(5, 6, bias=False),
    "rnn": lambda: nn.RNN(5, 6, 2),
    "relu": lambda: nn.RNN(5, 6, nonlinearity="relu"),
}


@pytest.mark.parametrize("kind", RECURRENT_LAYERS)
def test_recurrent_layers_of_any_length(kind, path, device):
    shapes = ({0: Dim("length", max=300), 1: Dim("batch", max=4)},)
    others = [(torch.randn(1, 1, 5),), (torch.randn(300, 3, 5),)]
    check(RECURRENT_LAYERS[kind](), (torch.randn(7, 2, 5),), path, device, others, dynamic_shapes=shapes)


@pytest.mark.oldest
def test_a_long_layer_is_not_unrolled(path, device):
    inputs = (torch.randn(2, 500, 5), (torch.randn(1, 2, 6), torch.randn(1, 2, 6)))
    check(nn.LSTM(5, 6, batch_first=True), inputs, path, device)
    assert path.stat().st_size < 20_000


def boxes_and_scores(count):
    corners = torch.rand(count, 2) * 10
    return torch.cat([corners, corners + 2 + torch.rand(count, 2) * 3], 1), torch.rand(count)


@pytest.mark.oldest
def test_suppression_after_a_threshold(path, device):
    def forward(self, boxes, scores):
        likely = scores > 0.3
        boxes, scores = boxes[likely], scores[likely]
        by_class = torchvision.ops.batched_nms(boxes, scores, (scores * 100).long() % 3, 0.4)
        return torchvision.ops.nms(boxes, scores, 0.3), boxes[by_class]

    # Each of these overlaps only its neighbours, so every round settles just one more.
    chain = torch.tensor([0.0, 0, 3, 1]) + torch.arange(200)[:, None] * torch.tensor([1.0, 0, 1, 0])
    others = [(boxes_and_scores(200)[0], torch.zeros(200)), (chain, torch.linspace(1, 0.5, 200))]
    check(module_of(forward), boxes_and_scores(200), path, device, others)


def test_slices_of_a_length_that_depends_on_data(path, device):
    model = module_of(lambda self, x: (x[x > 0][:5] * 2, x[x > 0][-3:] + 1, x[x > 0][2::2] - 1))
    others = [(torch.arange(20.0) - count,) for count in (0, 17, 20)]
    check(model, (torch.randn(20),), path, device, others)


@pytest.mark.devices("cpu", "cuda")
def test_a_detector_with_its_suppression(path, device):
    backbone = nn.Sequential(nn.Conv2d(3, 32, 8, 8), nn.ReLU())
    backbone.out_channels = 32
    anchors = torchvision.models.detection.anchor_utils.AnchorGenerator(((8,),), ((1.0,),))
    model = torchvision.models.detection.FCOS(
        backbone, 3, 64, 64, anchor_generator=anchors, score_thresh=0.05
    ).eval()
    images = [torch.rand(3, 64, 64)]
    assert len(model(images)[0]["boxes"]) > 10
    check(model, (images,), path, device, tolerance=1e-3)


@pytest.mark.parametrize(("sampling_ratio", "aligned"), [(2, False), (-1, True)])
def test_aligned_regions(sampling_ratio, aligned, path, device):
    def inputs():
        regions = torch.cat([torch.randint(2, (9, 1)), boxes_and_scores(9)[0] * 3 - 5], 1)
        return torch.randn(2, 3, 14, 17), regions

    check(torchvision.ops.RoIAlign((3, 2), 0.5, sampling_ratio, aligned), inputs(), path, device, [inputs()])


@pytest.mark.oldest
def test_masks_on_inner_dims(path, device):
    model = module_of(lambda self, x, score: (x[:, score > 0] * 2, x.transpose(1, 2)[..., score > 0].sum(0)))
    others = [(torch.randn(2, 4, 3), -torch.ones(4))]
    check(model, (torch.randn(2, 4, 3), torch.tensor([1.0, -1, 2, 3])), path, device, others)


def test_a_mixture_of_experts_for_a_token_and_for_prompts(path, device):
    import transformers

    sizes = {"hidden_size": 32, "moe_intermediate_size": 16, "num_experts": 4, "num_experts_per_tok": 2}
    config = transformers.Qwen3MoeConfig(vocab_size=64, num_hidden_layers=1, num_attention_heads=4, **sizes)
    experts = transformers.AutoModelForCausalLM.from_config(config).model.layers[0].mlp
    for weight in experts.parameters():
        nn.init.normal_(weight, std=0.3)
    others = [(torch.randn(1, length, 32),) for length in (1, 3, 200)]
    check(
        experts.eval(),
        (torch.randn(1, 9, 32),),
        path,
        device,
        others,
        dynamic_shapes=({1: Dim("n", max=256)},),
    )


@pytest.mark.devices("cpu")
def test_a_token_reads_its_experts_in_place(path, device):
    model = module_of(
        lambda self, x, ends: torch._grouped_mm(x, self.weight.transpose(1, 2), ends),
        weight=random_parameter(16, 256, 256),
    )
    inputs = torch.randn(4, 256), torch.tensor([0] * 3 + [1] * 5 + [3] * 7 + [4], dtype=torch.int32)
    model, inputs = model.bfloat16(), (inputs[0].bfloat16(), inputs[1])
    check(model, inputs, path, device, tolerance=2e-2)
    (method := ingot.load(path, device).method())(*inputs)
    assert method.device_bytes < model.weight.nbytes + model.weight[0].nbytes


@pytest.mark.parametrize(
    ("integer", "real"),
    [(torch.int32, torch.float32), (torch.int16, torch.float16), (torch.int16, torch.bfloat16)],
)
def test_bits_are_reinterpreted_exactly(integer, real, path, device):
    limits = torch.iinfo(integer)
    bits = torch.randint(limits.min, limits.max, (20_000,), dtype=integer)
    edges = torch.tensor(
        [0.0, -0.0, 1, -2, torch.inf, -torch.inf, torch.finfo(real).max, torch.finfo(real).tiny]
    )
    bits = torch.cat([bits, edges.to(real).view(integer)])
    # A NaN loses its payload, and a GPU may flush what is below float32's normal range.
    is_tiny = (bits.view(real) != 0) & (bits.view(real).float().abs() < torch.finfo(torch.float32).tiny)
    bits = bits[~bits.view(real).isnan() & ~(is_tiny & (device != "cpu"))]
    ingot.export(
        module_of(lambda self, a, b: (a.view(real), b.view(integer))), (bits, bits.view(real).clone()), path
    )
    floats, integers = ingot.load(path, device)(bits, bits.view(real))
    assert torch.equal(floats.view(integer), bits)
    assert torch.equal(integers, bits)


@pytest.mark.parametrize("depth", [40, 3000])
def test_integer_products_are_exact(depth, path, device):
    a, b = (torch.randint(-128, -100, shape, dtype=torch.int8) for shape in ((20, depth), (depth, 8)))
    ingot.export(module_of(lambda self, a, b: torch._int_mm(a, b)), (a, b), path)
    assert torch.equal(ingot.load(path, device)(a, b)[0].long(), a.long() @ b.long())


@pytest.mark.devices("cpu")
def test_torchaos_dynamic_int8(path, device):
    from torchao import quantization

    model, x = nn.Sequential(nn.Linear(64, 32)), torch.randn(20, 64)
    quantization.quantize_(model, quantization.Int8DynamicActivationInt8WeightConfig())
    ingot.export(model, x, path, require_full_delegation=True)
    assert_matches_eager(path, model, x, device=device)
