"""The offset between a camera's clock and the odometry's, from how the picture shifts in turns."""

from dataclasses import replace

import numpy as np
from PIL import Image
from scipy.ndimage import maximum_filter1d

from futreg_keras.data.mapped import release, take
from futreg_keras.data.run import Run
from futreg_keras.poses import interpolate, wrap

OFFSETS = np.arange(-200, 201) / 100  # The seconds that are tried.
PRECISION = 0.02  # seconds within which the run's parts must agree
LONGEST_INTERVAL = 0.3  # seconds between frames; slower cameras blur the start and end of a turn
PAIR_SECONDS = 0.1  # between the frames of a pair, so that a fast camera's shift is not too small
MIN_TURN = 0.005  # radians between them; only pairs within reach of such a turn are used
MAX_UNEXPLAINED = 0.6  # The share of the picture's shifting that the turns may leave unexplained.
MIRRORED_MARGIN = 0.2  # By how much of it the opposite turns must do better, to be believed.
COST_PER_SECOND = 0.03  # Of offsets that fit alike, as in regular weaving, the smallest wins.
MIN_SPREAD = 0.1  # pixels; with less, the picture stands still or turns steadily
MIN_PAIRS, MAX_PAIRS = 20, 4000
WIDTH, HEIGHT, SUBPIXELS = 64, 24, 16


def clock_offset(run: Run) -> float:
    """The seconds by which frames are older than their times; 0 unless the run shows it clearly.

    Raises a ValueError if the picture clearly turns against the yaw.
    """
    times, offsets, step, reach = np.arange(len(run), dtype=float), np.zeros(1), 1, 0
    if run.times is not None and len(run) > 1:
        if 0 < (interval := np.median(np.diff(run.times))) <= LONGEST_INTERVAL:
            times, offsets, step = run.times, OFFSETS, max(round(PAIR_SECONDS / interval), 1)
            reach = round(OFFSETS[-1] / interval / step)
    first = np.concatenate(
        [np.arange(part.start, part.stop - step, step) for part in run.segments()]
    )
    turning = np.abs(wrap(run.poses[first + step, 2] - run.poses[first, 2])) > MIN_TURN
    first = first[maximum_filter1d(turning, 2 * reach + 1) | (not reach)]
    if len(first) < MIN_PAIRS:
        return 0.0
    pairs = first[:: 1 + len(first) // MAX_PAIRS] + np.array([[0], [step]])
    turns = np.diff(_poses_at(run, times, pairs, offsets[:, None, None])[..., 2], axis=1)[:, 0]
    shifts, clarity = _shifts(run.frames, pairs)

    # For each offset, a line through shift against turn, and how far each pair of frames is off it.
    known = np.isfinite(turns)
    weights = known * clarity / ((known @ clarity)[:, None] + 1e-9)
    turns, shifts = (
        values - (weights * values).sum(1, keepdims=True)
        for values in (np.nan_to_num(turns), shifts)
    )
    slopes = (weights * turns * shifts).sum(1) / ((weights * turns**2).sum(1) + 1e-12)
    errors, spread = weights * np.abs(shifts - slopes[:, None] * turns), weights * np.abs(shifts)
    slopes[(spread.sum(1) < MIN_SPREAD) | (known.mean(1) < 0.5)] = 0
    unexplained = errors.sum(1) / (spread.sum(1) + 1e-9)
    right, mirrored = (unexplained[sign * slopes > 0].min(initial=1) for sign in (1, -1))
    if mirrored < min(MAX_UNEXPLAINED, right - MIRRORED_MARGIN):
        raise ValueError(
            "the picture shifts the wrong way as the robot turns. Either yaw is clockwise, as with "
            "NED axes (y right, z down), or the picture is mirrored or upside down"
        )
    if right > MAX_UNEXPLAINED:
        return 0.0

    # A Bayesian bootstrap: the best offset must hold however the run's seconds are weighted.
    seconds = np.flatnonzero(np.diff((times[pairs[0]] - times[0]) // 1, prepend=-1))
    draws = np.random.default_rng(0).exponential(size=(len(seconds), 200))
    errors, spread = (np.add.reduceat(each[slopes > 0], seconds, 1) for each in (errors, spread))
    offsets = offsets[slopes > 0]
    costs = errors @ draws / (spread @ draws) + COST_PER_SECOND * np.abs(offsets)[:, None]
    best = offsets[costs.argmin(0)]
    low, offset, high = np.quantile(best, [0.05, 0.5, 0.95], method="lower").round(2)
    is_clear = round(max(high - offset, offset - low), 2) <= PRECISION
    return float(offset) if is_clear and abs(offset) > PRECISION else 0.0


def clock_note(offset: float) -> str:
    return (
        f"the camera's clock offset was corrected: frames were stamped {abs(offset) * 1000:.0f} ms "
        f"{'late' if offset > 0 else 'early'}, by how the picture shifts in turns"
    )


def synchronised(run: Run) -> Run:
    """`run` with each frame's pose taken at the frame's true time, where that can be measured."""
    if not (offset := clock_offset(run)) or run.times is None:
        return run
    poses = _poses_at(run, run.times, np.arange(len(run)), np.array(offset))
    poses[:, 2] = wrap(poses[:, 2])
    kept = np.flatnonzero(np.isfinite(poses[:, 0]))
    segments = np.searchsorted([part.stop for part in run.segments()], kept, "right")
    return replace(
        run,
        frames=take(run.frames, kept),
        poses=poses[kept],
        times=run.times[kept],
        dropped=run.dropped | {"before or after the poses": len(run) - len(kept)},
        notes=(*run.notes, clock_note(offset)),
        breaks=tuple(np.flatnonzero(np.diff(segments)) + 1),
    )


def _poses_at(run: Run, times: np.ndarray, frames: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """The poses, with yaw unwrapped, `offset` before these frames; NaN outside their segments."""
    parts = run.segments()
    ends = [(times[part.start], times[part.stop - 1]) for part in parts]
    start, stop = np.moveaxis(np.repeat(ends, [p.stop - p.start for p in parts], 0)[frames], -1, 0)
    moments = times[frames] - offset
    moments[(moments < start) | (moments > stop)] = np.nan
    return interpolate(moments, times, run.poses)


def _shifts(frames: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far to the right the picture moves in each of these [2, N] pairs, and how clearly."""
    needed, rows = np.unique(pairs, return_inverse=True)
    pictures = (Image.fromarray(frames[index]).convert("F") for index in needed)
    grey = np.array(
        [small.resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR) for small in pictures]
    )
    release(frames)
    edges = np.gradient(grey, axis=-1) * np.hanning(WIDTH).astype(np.float32)
    # Edges that never change are the robot's own body, or the rim of a fisheye lens.
    edges *= edges.var(0) / ((edges**2).mean(0) + 1e-6)
    edges /= np.sqrt((edges**2).sum((1, 2), keepdims=True)) + 1e-6
    spectra = np.fft.rfft(edges)
    power = (spectra[rows[1]] * spectra[rows[0]].conj()).sum(1)
    match = np.fft.fftshift(np.fft.irfft(power, WIDTH * SUBPIXELS), -1) * SUBPIXELS
    return match.argmax(-1) / SUBPIXELS - WIDTH / 2, match.max(-1).clip(0) ** 4
