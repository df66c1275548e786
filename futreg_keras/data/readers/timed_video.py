"""A video file as a run, with the poses of the table beside it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from futreg_keras.data.readers.alignment import Stream, aligned_run
from futreg_keras.data.readers.camera_info import Calibration
from futreg_keras.data.readers.frames import FrameStack, Size, paired_run
from futreg_keras.data.readers.video import count_frames, file_frames, videos_in
from futreg_keras.data.run import Run

MAX_OVERHANG = 2.0  # seconds between the two starts, or the two ends


def run_of_video(
    table: Path,
    size: Size,
    calibration: Calibration | None,
    poses: np.ndarray,
    times: np.ndarray | None,
    breaks: tuple[int, ...],
    notes: list[str],
) -> Run:
    """The table has a row for each frame, or `times` in seconds from the first frame."""
    videos = videos_in(table.parent)
    video, *others = [path for path in videos if path.stem == table.stem] or videos
    if others:
        raise ValueError(f"{video.name} and {others[0].name} are both beside it; keep one video")
    stack, shown = FrameStack(count_frames(video), size, calibration), []
    for time, samples in file_frames(video):
        stack.add(samples)
        shown.append(time)
    if len(shown) == len(poses):  # Then the rate that the file states need not be the true one.
        return paired_run(stack, poses, notes, times=times, breaks=breaks)
    frames, stamps = stack.finish(), np.array(shown) - shown[0]
    if times is None or max(abs(times[0]), abs(times[-1] - stamps[-1])) > MAX_OVERHANG:
        span = "no times" if times is None else f"times from {times[0]:.1f} to {times[-1]:.1f} s"
        raise ValueError(
            f"its {len(poses)} rows have {span}, but {video.name} has {len(frames)} frames in "
            f"{stamps[-1]:.1f} s. Give a row for each frame, or t in seconds from the first frame "
            "to about the last. Is the video cut short, or saved with a wrong frame rate?"
        )
    images, track = Stream(stamps, stamps, np.arange(len(frames))), Stream(times, times, poses)
    run = aligned_run(frames, images, track, notes + stack.notes, stack.camera)
    marked = np.searchsorted(np.asarray(run.times), times[list(breaks)])
    return replace(run, breaks=tuple(sorted({*run.breaks, *marked} - {0, len(run)})))
