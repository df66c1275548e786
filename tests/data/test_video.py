"""Video in bags and in files. Each frame's colour tells its number."""

from fractions import Fraction

import av
import numpy as np
import pytest
from rosbags.typesys import get_types_from_msg
from test_bags import IMAGE_TIMES, ROS1, ROS2, START, Bag, assert_right, truth

from futreg_keras.data.dataset import read_dataset
from futreg_keras.data.readers import read_run
from futreg_keras.data.readers.video import UNDECODED
from futreg_keras.poses import relative

FFMPEG, FOXGLOVE = "ffmpeg_image_transport/FFMPEGPacket", "foxglove/CompressedVideo"
for store, name, fields in [
    (ROS1, FFMPEG, "Header header,uint8[] data,int32 w,int32 h,string encoding"),
    (
        ROS2,
        FOXGLOVE,
        "builtin_interfaces/Time timestamp,string frame_id,uint8[] data,string format",
    ),
    (
        ROS2,
        FFMPEG,
        "std_msgs/Header header,int32 w,int32 h,string encoding,uint64 pts,uint8 flags,"
        "bool is_bigendian,uint8[] data",
    ),
]:
    store.register(get_types_from_msg(fields.replace(",", "\n"), name.replace("/", "_msgs/msg/")))
COUNT, RATE = len(IMAGE_TIMES), 5
OPTIONS = {
    "libx264": {"x264-params": "keyint=10:scenecut=0:bframes=0:qp=4"},
    "libx265": {"x265-params": "keyint=10:repeat-headers=1:qp=4:log-level=none:pools=none"},
    "libvpx-vp9": {"lossless": "1"},
}
REORDERING = {"x264-params": "keyint=10:scenecut=0:bframes=2:b-adapt=0:qp=4"}


def picture(number):
    pixels = np.full((48, 64, 3), (200, 10 + 6 * number, 40), np.uint8)
    pixels[:16, 48:] = 0
    return pixels


def encoded(encoder, codec, turns=0, ticks=range(COUNT)):
    for number, tick in enumerate(ticks):
        frame = av.VideoFrame.from_ndarray(np.rot90(picture(number), -turns).copy(), format="rgb24")
        frame.pts, frame.time_base = tick, Fraction(1, RATE)
        if not codec.is_open:
            codec.width, codec.height, codec.pix_fmt = frame.width, frame.height, "yuv420p"
        yield from encoder.encode(frame)
    yield from encoder.encode(None)


def video_bag(kind=FFMPEG, file="mcap", name="libx264", options=None, lost=(), label=None):
    bag, codec, label = Bag(file).poses(), av.CodecContext.create(name, "w"), label or name
    codec.time_base, codec.options = Fraction(1, RATE), options or OPTIONS[name]
    for sent, packet in enumerate(encoded(codec, codec)):
        header, data = bag.header(START + IMAGE_TIMES[packet.pts]), np.frombuffer(packet, np.uint8)
        fields = {
            (FFMPEG, "mcap"): (header, 64, 48, label, packet.pts, packet.is_keyframe, False, data),
            (FFMPEG, "bag"): (header, data, 64, 48, label),
            (FOXGLOVE, "mcap"): (header.stamp, "lens", data, label),
        }.get((kind, file), (header, label, data))
        if sent not in lost:
            bag.messages.append((IMAGE_TIMES[sent] + 0.5, "/image/ffmpeg", bag.new(kind, *fields)))
    return bag


def assert_shows(run, numbers=range(COUNT), times=IMAGE_TIMES):
    colours = [picture(number)[30, 20] for number in numbers]
    assert np.abs(run.frames[:, 30, 20] - np.array(colours, int)).max() <= 3
    assert run.frames[:, 8, 56].max() < 10
    assert np.abs(relative(truth(times[list(numbers)]), run.poses)).max() < 1e-3


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"file": "bag"},
        {"options": REORDERING, "label": "h264_nvenc;yuv420p;bgr8"},
        {"name": "libx265"},
        {"kind": FOXGLOVE, "label": "h264"},
        {"kind": FOXGLOVE, "name": "libvpx-vp9", "label": "vp9"},
        {"kind": "sensor/CompressedImage", "label": "h264"},
    ],
)
def test_video_in_a_bag(tmp_path, options):
    run = read_run(video_bag(**options).write(tmp_path))
    assert_shows(run)
    assert not run.dropped


def test_frames_that_lack_their_key_frame_or_a_message_are_dropped(tmp_path):
    run = read_run(video_bag(lost=(0, 1, 2, 24)).save(tmp_path / "a.mcap"))
    assert_shows(run, [*range(10, 24), *range(30, COUNT)])
    assert run.dropped == {UNDECODED: 12}
    with pytest.raises(ValueError, match="video on /image/ffmpeg.*no key frame"):
        read_run(video_bag(lost=range(0, COUNT, 10)).save(tmp_path / "b.mcap"))
    with pytest.raises(ValueError, match="video on /image/ffmpeg is none of H.264"):
        read_run(video_bag(label="mpeg2video").save(tmp_path / "c.mcap"))


def test_video_is_a_camera_like_any_other(tmp_path):
    assert_shows(read_run(video_bag().camera("/infra1/image").save(tmp_path / "a.mcap")))
    with pytest.raises(ValueError, match="image_topic=.*/dock/image, /image/ffmpeg"):
        read_run(video_bag().camera("/dock/image").save(tmp_path / "b.mcap"))
    twins = video_bag().camera("/image/compressed", "png")
    assert_right(read_run(twins.save(tmp_path / "c.mcap")))
    del twins.messages[-30:]
    assert_shows(read_run(twins.save(tmp_path / "d.mcap")))


def film(folder, times, name="drive.mp4", header="t,x,y,yaw", turns=0, ticks=range(COUNT), zero=0):
    folder.mkdir(parents=True, exist_ok=True)
    with av.open(folder / name, "w") as file:
        stream = file.add_stream("libx264", RATE, REORDERING)
        if turns:
            stream.set_display_rotation(90 * turns)
        file.mux(list(encoded(stream, stream.codec_context, turns, ticks)))
    np.savetxt(folder / "poses.csv", np.c_[times + zero, truth(times)], "%.5f", ",", header=header)
    return folder


@pytest.mark.parametrize("name, turns", [("a.mp4", 0), ("a.MOV", 1), ("a.mp4", 2), ("a.mkv", 0)])
def test_a_video_with_timed_poses(tmp_path, name, turns):
    folder = film(tmp_path / "exploration/run", np.arange(-10, 210) / 25, name, turns=turns)
    for run in read_run(folder / name), read_dataset(tmp_path, None).exploration[0]:
        assert_shows(run, times=np.arange(COUNT) / RATE)
        np.testing.assert_allclose(run.times, np.arange(COUNT) / RATE)


def test_a_video_whose_rate_varies_goes_by_its_own_times(tmp_path):
    ticks = 7 + np.arange(COUNT) * 3 // 2
    run = read_run(film(tmp_path, np.arange(300) / 25, ticks=ticks.tolist()))
    assert_shows(run, times=(ticks - 7) / RATE)


@pytest.mark.parametrize("header", ["t,x,y,yaw", "frame,x,y,yaw"])
def test_a_row_for_each_frame_needs_no_clock_in_common(tmp_path, header):
    times = np.arange(COUNT) / 2
    assert_shows(read_run(film(tmp_path, times, header=header, zero=START)), times=times)


@pytest.mark.parametrize(
    "seconds, options", [(8, {"zero": START}), (24, {}), (3, {}), (8, {"header": "n,x,y,yaw"})]
)
def test_poses_that_may_not_be_the_videos_are_refused(tmp_path, seconds, options):
    with pytest.raises(ValueError, match="drive.mp4 has 40 frames in 7.8 s"):
        read_run(film(tmp_path, np.arange(25 * seconds) / 25, **options))


def test_a_second_video_or_a_damaged_one_is_named(tmp_path):
    whole = (film(tmp_path, np.arange(200) / 25) / "drive.mp4").read_bytes()
    for length in len(whole) // 2, 0:
        (tmp_path / "drive.mp4").write_bytes(whole[:length])
        with pytest.raises(ValueError, match="drive.mp4 is truncated or damaged"):
            read_run(tmp_path)
    (tmp_path / "rear.mp4").write_bytes(whole)
    with pytest.raises(ValueError, match="drive.mp4 and rear.mp4"):
        read_run(tmp_path)
