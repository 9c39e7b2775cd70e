"""Recordings and pictures, as people save them."""

import math

import av
import numpy as np
import pytest
import soundfile
import torch
from PIL import Image
from relatives import PICTURE

from annotated_transformer import InputError
from annotated_transformer.pretrained.audio import read_sound
from annotated_transformer.pretrained.images import read_picture


def tone(rate, seconds=1.0):
    return 0.5 * np.sin(2 * math.pi * 440 * np.arange(round(rate * seconds)) / rate)


@pytest.mark.parametrize(
    "name, rate, shares, subtype, tolerance",
    [
        ("clean.wav", 16_000, [1], "PCM_16", 1e-3),
        ("CD.WAV", 44_100, [1, 1], "PCM_16", 1e-3),
        ("one side louder.flac", 48_000, [1.5, 0.5], "PCM_24", 1e-3),
        ("phöne.wav", 8_000, [1], "PCM_U8", 0.02),
        ("studio.wav", 96_000, [1] * 8, "FLOAT", 1e-3),
        ("memo.ogg", 44_100, [1, 1], "VORBIS", 0.05),
        ("memo.mp3", 44_100, [1, 1], "MPEG_LAYER_III", 0.05),
    ],
)
def test_a_recording_gives_the_same_samples(tmp_path, name, rate, shares, subtype, tolerance):
    soundfile.write(tmp_path / name, np.outer(tone(rate), shares), rate, subtype)
    found, expected = read_sound(tmp_path / name, 16_000, 30), torch.tensor(tone(16_000))
    assert 0 <= 16_000 - len(found) <= (50 if subtype == "VORBIS" else 0)  # its last half block
    assert (found[500:15_500] - expected[500:15_500]).abs().max() < tolerance


def test_an_m4a_is_read_but_a_playlist_is_not(tmp_path):
    with av.open(tmp_path / "phone.m4a", "w") as container:
        stream = container.add_stream("aac", rate=16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(tone(16_000)[None].astype("f"), "flt", "mono")
        frame.sample_rate, frame.pts = 16_000, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    found = read_sound(tmp_path / "phone.m4a", 16_000, 30)[:16_000]
    assert (found - torch.tensor(tone(16_000)))[2000:-2000].abs().max() < 0.1
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile phone.m4a\n")
    with pytest.raises(InputError, match="as sound"):
        read_sound(tmp_path / "list.wav", 16_000, 30)


def test_sound_past_the_limit_is_refused_with_that_reason(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", tone(44_100, 30), 44_100)
    assert len(read_sound(path, 16_000, 30)) == 480_000
    soundfile.write(path, tone(44_100, 30.01), 44_100)
    with pytest.raises(InputError, match="30.01 seconds, and the model takes 30 seconds"):
        read_sound(path, 16_000, 30)


def test_an_mp3_without_a_length_header_is_read_to_its_end(tmp_path):
    """Its bit rate is high at the start, so a length that is estimated from there is too short."""
    noise = np.random.default_rng(0).normal(0, 0.2, 16_000)
    sound = np.concatenate([noise, np.zeros(6 * 16_000), tone(16_000)]).astype("f")
    with av.open(path := tmp_path / "stream.mp3", "w", options={"write_xing": "0"}) as container:
        stream = container.add_stream("mp3", rate=16_000, layout="mono", options={"abr": "1"})
        frame = av.AudioFrame.from_ndarray(sound[None], "flt", "mono")
        frame.sample_rate, frame.pts = 16_000, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    found = read_sound(path, 16_000, 30)
    assert 8 <= len(found) / 16_000 < 8.2 and found[-8000:].abs().max() > 0.4
    with pytest.raises(InputError, match="lasts 8"):
        read_sound(path, 16_000, 7.5)


def test_a_picture_gives_the_same_pixels(tmp_path):
    clean = Image.open(PICTURE).crop((0, 0, 60, 40))
    (note := Image.Exif())[274] = 6  # "turn me clockwise"
    clean.convert("RGBA").save(tmp_path / "alpha.png")
    clean.rotate(90, expand=True).save(
        tmp_path / "phone.JPG", exif=note, quality=100, subsampling=0
    )
    clean.convert("CMYK").save(tmp_path / "print.tiff")
    clean.save(tmp_path / "misnamed.jpg", "WEBP", lossless=True)
    for path in tmp_path.iterdir():
        assert np.abs(np.array(read_picture(path), int) - np.array(clean)).max() <= 4, path


def test_grey_of_any_depth_and_what_is_transparent(tmp_path):
    grey = np.array(Image.open(PICTURE).convert("L"))
    for levels in grey, grey.astype(np.uint16) * 257:
        Image.fromarray(levels).save(tmp_path / "grey.png")
        assert (np.array(read_picture(tmp_path / "grey.png")) == grey[..., None]).all()
    Image.new("RGBA", (2, 2), (9, 99, 0, 0)).save(tmp_path / "clear.png")
    assert (np.array(read_picture(tmp_path / "clear.png")) == 255).all()


GRADIENT = np.arange(256).reshape(16, 16)


@pytest.mark.parametrize(
    "name, levels",
    [
        ("deep.pgm", (GRADIENT * 257).astype(np.uint16)),
        ("deep.tif", (GRADIENT * 257).astype(np.uint16)),
        ("big-endian.tif", (GRADIENT * 257).astype(">u2")),
        ("float.tif", (GRADIENT / 255).astype(np.float32)),
        ("float.pfm", (GRADIENT / 255).astype(np.float32)),
    ],
)
def test_deep_gray_gives_what_8_bits_give(tmp_path, name, levels):
    Image.fromarray(levels).save(tmp_path / name)
    assert (np.array(read_picture(tmp_path / name)) == GRADIENT[..., None]).all()


def test_a_12_bit_pgm_fills_its_own_range(tmp_path):
    levels = (GRADIENT * 4095 / 255).round().astype(">u2")
    (tmp_path / "scan.pgm").write_bytes(b"P5 16 16 4095\n" + levels.tobytes())
    assert (np.array(read_picture(tmp_path / "scan.pgm")) == GRADIENT[..., None]).all()


@pytest.mark.parametrize(
    "levels",
    [GRADIENT.astype(np.int32), GRADIENT.astype("f"), np.float32([[-0.5]]), np.float32([[np.nan]])],
)
def test_gray_of_an_unknown_range_is_refused(tmp_path, levels):
    Image.fromarray(levels).save(tmp_path / "depth.tif")
    with pytest.raises(InputError, match="unknown range"):
        read_picture(tmp_path / "depth.tif")


def test_what_is_no_recording_or_picture_is_named(tmp_path):
    soundfile.write(empty := tmp_path / "empty.wav", np.zeros(0), 16_000)
    (cut := tmp_path / "cut.jpg").write_bytes(PICTURE.read_bytes()[:5000])
    for file, words in (empty, "no samples"), (PICTURE, "as sound"), ("Hello " * 99, "not a file"):
        with pytest.raises(InputError, match=words):
            read_sound(file, 16_000, 30)
    for file, words in (empty, "as a picture"), (cut, "truncated"), (tmp_path, "not a file"):
        with pytest.raises(InputError, match=words):
            read_picture(file)
