"""`scene_conv` in PyTorch, channels-last and batched: eager and compiled, in two precisions.

`run.py` starts this with a file of weights and frames, and asks for one measurement a line.
"""

import json
import sys
import time
from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import (
    avg_pool2d,
    elu,
    grid_sample,
    interpolate,
    l1_loss,
    pad,
    pixel_shuffle,
    relu,
)

Arrays = Mapping[str, np.ndarray]
BATCH = 8


def load(
    arrays: Arrays, part: str, *shape: int, stride: int = 1, padding: int = 0, again: bool = False
) -> nn.Module:
    """The first layer of a Keras sub-model whose kernel has this shape or, `again`, the second."""
    name = f"{part} {shape}" + " again" * again
    kernel, bias = (torch.from_numpy(arrays[f"{name} {n}"]) for n in ("kernel", "bias"))
    if len(shape) == 2:
        layer: nn.Module = nn.Linear(shape[0], shape[1])
    else:
        layer = nn.Conv2d(shape[2], shape[3], shape[0], stride, padding)
    if shape == (
        1,
        1,
        32,
        96,
    ):  # The two libraries unfold channels into pixels in different orders.
        order = torch.arange(96).view(4, 24).T.flatten()
        kernel, bias = kernel[..., order], bias[order]
    weight = kernel.T if len(shape) == 2 else kernel.permute(3, 2, 0, 1)
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer


def last(features: Tensor) -> Tensor:
    return features.permute(0, 2, 3, 1)


def first(features: Tensor) -> Tensor:
    return features.permute(0, 3, 1, 2)


def halved(layer: nn.Module, features: Tensor) -> Tensor:
    """Keras pads a stride of two on the far sides alone."""
    return relu(layer(pad(features, (0, 1, 0, 1))))


def grid(side: int) -> Tensor:
    return torch.tensor(np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j][None], dtype=torch.float32)


class Regressor(nn.Module):
    def __init__(self, arrays: Arrays) -> None:
        super().__init__()
        self.down_1 = load(arrays, "encoder", 4, 4, 3, 16, stride=2, padding=1)
        self.down_2 = load(arrays, "encoder", 4, 4, 16, 32, stride=2, padding=1)
        self.refine = load(arrays, "encoder", 3, 3, 32, 32, padding=1)
        self.hidden = load(arrays, "dynamics", 3, 64)
        self.spread = load(arrays, "dynamics", 64, 2048)
        self.everywhere = load(arrays, "dynamics", 64, 8)
        self.fine = load(arrays, "decoder", 1, 1, 42, 24)
        self.middle = load(arrays, "decoder", 3, 3, 24, 32, stride=2)
        self.coarse = load(arrays, "decoder", 3, 3, 32, 32, stride=2)
        self.wide = load(arrays, "decoder", 3, 3, 32, 32, padding=1, again=True)
        self.enlarge = load(arrays, "decoder", 1, 1, 32, 96)
        self.mix = load(arrays, "decoder", 3, 3, 24, 24, padding=1)
        self.maps = load(arrays, "decoder", 1, 1, 24, 10)
        self.action_scale = torch.from_numpy(arrays["action_scale"])
        self.cells, self.pixels = grid(16), grid(64).flip(1)

    def encode(self, frame: Tensor) -> tuple[Tensor, Tensor]:
        frame = first(frame)
        features = relu(self.down_2(relu(self.down_1(4 * frame - 2))))
        sharp = frame + 0.35 * (frame - avg_pool2d(frame, 3, 1, 1, count_include_pad=False))
        return features + self.refine(features), sharp

    def imagine(self, state: Tensor, sharp: Tensor, action: Tensor) -> Tensor:
        hidden = relu(self.hidden(action * self.action_scale))
        local = self.spread(hidden).view(-1, 16, 16, 8)
        action_map = first(local + self.everywhere(hidden)[:, None, None])
        state, sharp, cells = (
            x.expand(len(action), -1, -1, -1) for x in (state, sharp, self.cells)
        )
        joined = torch.cat([last(state), last(action_map), last(cells)], -1)
        fine = relu(self.fine(first(joined)))
        middle = halved(self.middle, fine)
        coarse = relu(self.wide(halved(self.coarse, middle)))
        middle = middle + interpolate(coarse, scale_factor=2, mode="bilinear")
        maps = self.maps(relu(self.mix(fine + pixel_shuffle(self.enlarge(middle), 2)))).float()
        rates, mask, paint = maps.split([6, 1, 3], 1)
        step = (action * self.action_scale)[:, None, :, None, None]
        flow = (rates.unflatten(1, (2, 3)) * step).sum(2)
        maps = torch.cat([flow * (16 / 63), torch.sigmoid(mask + 3), paint / 4 + 0.5], 1)
        flow, mask, paint = interpolate(maps, size=64, mode="bilinear").split([2, 1, 3], 1)
        wanted = self.pixels + flow
        outside = relu(wanted.abs() - 1).sum(1, keepdim=True).detach() * (63 / 2)
        moved = grid_sample(sharp, last(wanted), padding_mode="border", align_corners=True)
        return torch.lerp(paint, moved, mask * relu(1 - outside / 2))

    def forward(self, frame: Tensor, action: Tensor, future: Tensor) -> Tensor:
        return l1_loss(self.imagine(*self.encode(frame), action), first(future))


class Decider(nn.Module):
    def __init__(self, arrays: Arrays) -> None:
        super().__init__()
        self.regressor = Regressor(arrays)
        self.down_1 = load(arrays, "value", 4, 4, 3, 16, stride=2, padding=1)
        self.down_2 = load(arrays, "value", 3, 3, 16, 32, stride=2)
        self.refine = load(arrays, "value", 3, 3, 32, 32, padding=1)
        self.found = load(arrays, "value", 32, 64)
        self.middle = load(arrays, "value", 3, 3, 32, 16, stride=2)
        self.coarse = load(arrays, "value", 3, 3, 16, 16, stride=2)
        self.around = load(arrays, "value", 256, 64)
        self.join = load(arrays, "value", 128, 128)
        self.value = load(arrays, "value", 128, 1)
        self.query = torch.from_numpy(arrays["queries"][0])
        self.candidates = torch.from_numpy(arrays["candidates"])
        y, x = np.mgrid[-3:3:16j, -3:3:16j].reshape(2, -1)
        self.places = torch.tensor(np.c_[x, abs(x), y, np.ones_like(x)], dtype=torch.float32)

    def forward(self, frame: Tensor) -> Tensor:
        futures = self.regressor.imagine(*self.regressor.encode(frame[None] / 255), self.candidates)
        features = relu(self.down_1(4 * futures.contiguous(memory_format=torch.channels_last) - 2))
        features = relu(self.refine(halved(self.down_2, features)))
        logits = (last(features).flatten(1, 2) @ self.query).mT
        weights = pad(logits, (0, 1), value=4).softmax(-1)[..., :-1]
        found = elu(self.found((weights @ self.places).flatten(1)))
        around = elu(
            self.around(last(halved(self.coarse, halved(self.middle, features))).flatten(1))
        )
        return 5 * self.value(elu(self.join(torch.cat([found, around], 1))))[:, 0]


def trainer(arrays: Arrays, compiled: bool, bfloat16: bool) -> Callable[[int], float]:
    """A function from a number of updates to the frames a second that they ran at."""
    model = Regressor(arrays).to(memory_format=torch.channels_last)
    loss = torch.compile(model) if compiled else model
    optimiser = torch.optim.Adam(model.parameters(), 3e-3, (0.9, 0.99), fused=True)
    frames, now, later, actions = (
        torch.from_numpy(arrays[name]) for name in ("frames", "first", "second", "actions")
    )

    def train(updates: int) -> float:
        started = time.perf_counter()
        for rows in torch.randint(len(now), (updates, BATCH)):
            optimiser.zero_grad()
            with torch.autocast("cpu", enabled=bfloat16):
                error = loss(frames[now[rows]] / 255, actions[rows], frames[later[rows]] / 255)
            error.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 2.0, foreach=True)
            optimiser.step()
        return BATCH * updates / (time.perf_counter() - started)

    return train


def decider(arrays: Arrays, compiled: bool, bfloat16: bool) -> Callable[[int], float]:
    """A function from a number of decisions to their median milliseconds."""
    model = Decider(arrays).to(memory_format=torch.channels_last).eval()
    values = torch.compile(model, options={"freezing": True}) if compiled else model
    frames = arrays["frames"]
    with torch.no_grad(), torch.autocast("cpu", enabled=bfloat16):
        answer, expected = values(torch.from_numpy(frames[0])), torch.tensor(arrays["values"])
    # Or it would not be the same network.
    torch.testing.assert_close(answer.float(), expected, atol=0.2 if bfloat16 else 1e-3, rtol=0)

    @torch.no_grad()
    @torch.autocast("cpu", enabled=bfloat16)
    def decide(count: int) -> float:
        clock = [time.perf_counter()]
        for frame in frames[:count]:
            model.candidates[values(torch.from_numpy(frame)).argmax()].tolist()
            clock.append(time.perf_counter())
        return float(1000 * np.median(np.diff(clock)))

    return decide


def main() -> None:
    arrays = dict(np.load(sys.argv[1]))
    modes = {"eager": (False, False), "compiled": (True, False)}
    if torch.cpu._is_avx512_bf16_supported():
        modes |= {"eager bfloat16": (False, True), "compiled bfloat16": (True, True)}
    measures = {
        name: {mode: make(arrays, *how) for mode, how in modes.items()}
        for name, make in (("train", trainer), ("decide", decider))
    }
    for line in sys.stdin:
        name, count = line.split()
        answers = {mode: measure(int(count)) for mode, measure in measures[name].items()}
        print(json.dumps(answers), flush=True)


if __name__ == "__main__":
    main()
