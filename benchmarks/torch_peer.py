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
from torch.nn.functional import elu, l1_loss, pad, pixel_shuffle, relu

Arrays = Mapping[str, np.ndarray]


def load(arrays: Arrays, part: str, *shape: int, stride: int = 1, padding: int = 0) -> nn.Module:
    """The layer of a Keras sub-model whose kernel has this shape, with its weights."""
    kernel, bias = (torch.from_numpy(arrays[f"{part} {shape} {n}"]) for n in ("kernel", "bias"))
    if len(shape) == 2:
        layer: nn.Module = nn.Linear(shape[0], shape[1])
    else:
        layer = nn.Conv2d(shape[2], shape[3], shape[0], stride, padding)
    if part == "decoder":  # The two libraries unfold channels into pixels in different orders.
        order = torch.arange(48).view(16, 3).T.flatten()
        kernel, bias = kernel[..., order], bias[order]
    weight = kernel.T if len(shape) == 2 else kernel.permute(3, 2, 0, 1)
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer


def last(features: Tensor) -> Tensor:
    return features.permute(0, 2, 3, 1)


def first(features: Tensor) -> Tensor:
    return features.permute(0, 3, 1, 2)


class Regressor(nn.Module):
    def __init__(self, arrays: Arrays) -> None:
        super().__init__()
        self.down_1 = load(arrays, "encoder", 4, 4, 3, 16, stride=2, padding=1)
        self.down_2 = load(arrays, "encoder", 4, 4, 16, 32, stride=2, padding=1)
        self.refine = load(arrays, "encoder", 3, 3, 32, 32, padding=1)
        self.hidden = load(arrays, "dynamics", 3, 64)
        self.spread = load(arrays, "dynamics", 64, 4096)
        self.everywhere = load(arrays, "dynamics", 64, 16)
        self.route = load(arrays, "dynamics", 1, 1, 48, 16)
        self.mix = load(arrays, "dynamics", 3, 3, 48, 48, padding=1)
        self.change = load(arrays, "dynamics", 1, 1, 48, 32)
        self.decode = load(arrays, "decoder", 3, 3, 32, 48, padding=1)
        self.action_scale = torch.from_numpy(arrays["action_scale"])

    def encode(self, frame: Tensor) -> Tensor:
        features = relu(self.down_2(relu(self.down_1(4 * first(frame) - 2))))
        return features + self.refine(features)

    def imagine(self, state: Tensor, action: Tensor) -> Tensor:
        hidden = relu(self.hidden(action * self.action_scale))
        local = self.spread(hidden).view(-1, 16, 16, 16)
        action_map = first(local + self.everywhere(hidden)[:, None, None])
        logits = self.route(torch.cat([state, action_map], 1)) + 4 * action_map
        moved = first(last(logits).softmax(-1) @ last(state))
        moved = moved + self.change(relu(self.mix(torch.cat([moved, action_map], 1))))
        return torch.sigmoid(0.25 * pixel_shuffle(self.decode(moved), 4))

    def forward(self, frame: Tensor, action: Tensor, future: Tensor) -> Tensor:
        return l1_loss(self.imagine(self.encode(frame), action), first(future))


class Decider(nn.Module):
    def __init__(self, arrays: Arrays) -> None:
        super().__init__()
        self.regressor = Regressor(arrays)
        self.down_1 = load(arrays, "value", 4, 4, 3, 16, stride=2, padding=1)
        self.down_2 = load(arrays, "value", 3, 3, 16, 32, stride=2)
        self.refine = load(arrays, "value", 3, 3, 32, 32, padding=1)
        self.found = load(arrays, "value", 16, 64)
        self.coarse = load(arrays, "value", 4, 4, 32, 8, stride=4)
        self.around = load(arrays, "value", 128, 16)
        self.join = load(arrays, "value", 80, 64)
        self.value = load(arrays, "value", 64, 1)
        self.query = torch.from_numpy(arrays["queries"][0])
        self.candidates = torch.from_numpy(arrays["candidates"])
        y, x = np.mgrid[-3:3:16j, -3:3:16j].reshape(2, -1)
        self.places = torch.tensor(np.c_[x, abs(x), y, np.ones_like(x)], dtype=torch.float32)

    def forward(self, frame: Tensor) -> Tensor:
        state = self.regressor.encode(frame[None] / 255).expand(len(self.candidates), -1, -1, -1)
        state = state.contiguous(memory_format=torch.channels_last)
        features = relu(self.down_1(4 * self.regressor.imagine(state, self.candidates) - 2))
        features = relu(self.refine(relu(self.down_2(pad(features, (0, 1, 0, 1))))))
        logits = (last(features).flatten(1, 2) @ self.query).mT
        weights = pad(logits, (0, 1), value=4).softmax(-1)[..., :-1]
        found = elu(self.found((weights @ self.places).flatten(1)))
        around = elu(self.around(last(relu(self.coarse(features))).flatten(1)))
        return 5 * self.value(elu(self.join(torch.cat([found, around], 1))))[:, 0]


def trainer(arrays: Arrays, compiled: bool, bfloat16: bool) -> Callable[[int], float]:
    """A function from a number of updates to the frames a second that they ran at."""
    model = Regressor(arrays).to(memory_format=torch.channels_last)
    loss = torch.compile(model) if compiled else model
    optimiser = torch.optim.Adam(model.parameters(), 2e-3, (0.9, 0.99), fused=True)
    frames, now, later, actions = (
        torch.from_numpy(arrays[name]) for name in ("frames", "first", "second", "actions")
    )

    def train(updates: int) -> float:
        started = time.perf_counter()
        for rows in torch.randint(len(now), (updates, 32)):
            optimiser.zero_grad()
            with torch.autocast("cpu", enabled=bfloat16):
                error = loss(frames[now[rows]] / 255, actions[rows], frames[later[rows]] / 255)
            error.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 2.0, foreach=True)
            optimiser.step()
        return 32 * updates / (time.perf_counter() - started)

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
