"""Audio files of many kinds, made in memory."""

import io
import struct
from fractions import Fraction

import av
import numpy as np
import soundfile
import soxr

from earmark.audio.decode import Recording
from earmark.audio.resample import Resampler

RATE = 44100


def sound(seconds=3.0, rate=RATE, seed=0):
    """Noise below 3 kHz that swells and fades, on the 16-bit grid: it matches only itself."""
    rng = np.random.default_rng(seed)
    count = round(seconds * rate)
    noise = soxr.resample(rng.standard_normal(int(seconds * 6000) + 100), 6000, rate)[:count]
    level = 0.12 + 0.08 * np.sin(np.arange(count) * 7 / rate)
    return (np.round(noise * level * 2**15) / 2**15).astype(np.float32)


def written(samples, kind="WAV", subtype="PCM_16", rate=RATE, **options):
    """By libsndfile. `samples` is mono, or [samples, channels]."""
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=kind, **options)
    return file.getvalue()


class Pipe:
    """A live encoder cannot go back to finish its header."""

    def __init__(self, file):
        self.write = file.write


def add_track(container, codec, rate=RATE, layout="mono", **options):
    stream = container.add_stream(codec, rate=rate, layout=layout, options=options)
    if codec == "wavpack":
        stream.format = "s16p"  # its default is 8 bits
    return stream


def encode_track(container, stream, samples, start_seconds=0):
    planes = np.ascontiguousarray(np.atleast_2d(samples.T))
    frame = av.AudioFrame.from_ndarray(planes, "fltp", stream.layout.name)
    frame.sample_rate, frame.time_base = stream.rate, Fraction(1, stream.rate)
    frame.pts = round(start_seconds * stream.rate)
    container.mux(stream.encode(frame) + stream.encode(None))


def add_picture(container, codec="mpeg4"):
    return container.add_stream(codec, rate=5, width=32, height=32)


def encode_picture(container, stream, seconds, start_seconds=0):
    for index in range(seconds * 5):
        frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), index % 256, np.uint8))
        frame.pts = index + start_seconds * 5
        container.mux(stream.encode(frame))
    container.mux(stream.encode(None))


def encoded(
    samples, kind, codec, rate=RATE, *, live=False, layout="mono", muxer=None, tags=(), **options
):
    """By FFmpeg's libraries. `muxer` holds the container's options, and the rest the codec's."""
    file = io.BytesIO()
    muxer = {"fflags": "+bitexact", **(muxer or {})}
    with av.open(Pipe(file) if live else file, "w", kind, container_options=muxer) as container:
        container.metadata.update(tags)
        encode_track(container, add_track(container, codec, rate, layout, **options), samples)
    return file.getvalue()


def video(*tracks, kind="mp4", main=0):
    file = io.BytesIO()
    with av.open(file, "w", kind, container_options={"fflags": "+bitexact"}) as container:
        picture = add_picture(container)
        streams = [add_track(container, "aac") for _ in tracks]
        if streams:
            streams[main].disposition = av.stream.Disposition.default.value
        encode_picture(container, picture, 4)
        for stream, samples in zip(streams, tracks, strict=True):
            encode_track(container, stream, samples)
    return file.getvalue()


def vorbis(samples, rate=RATE, serial=1):
    """With a fixed serial number, where libsndfile picks one at random."""
    muxer = {"fflags": "+bitexact", "serial_offset": str(serial), "page_duration": "250000"}
    return remuxed(written(samples, "OGG", "VORBIS", rate), "ogg", muxer)


def remuxed(data, kind, muxer=None, retime=None):
    file = io.BytesIO()
    with (
        av.open(io.BytesIO(data)) as source,
        av.open(file, "w", kind, container_options=muxer or {"fflags": "+bitexact"}) as target,
    ):
        stream = target.add_stream_from_template(source.streams[0], opaque=True)
        for packet in source.demux():
            if packet.size:
                if retime:
                    seconds = retime(packet.pts * packet.time_base)
                    packet.pts = packet.dts = round(seconds / packet.time_base)
                packet.stream = stream
                target.mux(packet)
    return file.getvalue()


def bare_mp3(samples, rate=RATE, **options):
    muxer = {"write_xing": "0", "id3v2_version": "0"}
    return encoded(samples, "mp3", "libmp3lame", rate, muxer=muxer, **options)


def amr(pattern):
    """A packet of 20 ms for each letter: s for speech, and p or n for the two kinds of pause."""
    rng = np.random.default_rng(0)
    kinds = {"s": (b"\x3c", 31), "p": (b"\x44", 5), "n": (b"\x7c", 0)}
    return b"#!AMR\n" + b"".join(kinds[k][0] + rng.bytes(kinds[k][1]) for k in pattern)


def _crc(data, polynomial, bits):
    value = 0
    for byte in data:
        value ^= byte << bits - 8
        for _ in range(8):
            value = (value << 1 ^ (polynomial if value >> bits - 1 else 0)) & (2**bits - 1)
    return value.to_bytes(bits // 8)


def flac_by_hand(subframes, block, bits, rate=RATE, declared=0):
    """Mono FLAC in depths and lengths that no encoder at hand writes, or not quickly."""
    info = struct.pack(">HH6xQ16x", block, block, rate << 44 | (bits - 1) << 36 | declared)
    parts = [b"fLaC\x80\0\0\x22" + info]
    for number, subframe in enumerate(subframes):
        coded_number = chr(number).encode(errors="surrogatepass")
        frame = b"\xff\xf8\x70\0" + coded_number + struct.pack(">H", block - 1)
        frame += _crc(frame, 0x07, 8) + subframe
        parts.append(frame + _crc(frame, 0x8005, 16))
    return b"".join(parts)


def chunk(name, content):
    return name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


def wav_header(data_bytes, rate=RATE, channels=1, bits=16, before=b""):
    """`before` is other chunks. The sizes wrap at 32 bits, as a careless writer's do."""
    stride = channels * bits // 8
    head = chunk(b"fmt ", struct.pack("<HHIIHH", 1, channels, rate, rate * stride, stride, bits))
    head = b"WAVE" + head + before + b"data" + struct.pack("<I", data_bytes % 2**32)
    return b"RIFF" + struct.pack("<I", (len(head) + data_bytes) % 2**32) + head


def pcm(samples):
    return (samples * 2**15).astype("<i2").tobytes()


def id3(content):
    return b"ID3\3\0\0" + bytes(len(content) >> shift & 127 for shift in (21, 14, 7, 0)) + content


def recorder_wav(samples, before=b"", after=b"", rate=RATE):
    """With other chunks before or after the samples."""
    return wav_header(2 * len(samples), rate, before=before) + pcm(samples) + after


def audiomoth_comment(when="05:30:00 01/05/2026 (UTC)", *, triggered=False):
    trigger = " Amplitude threshold was 512 with 0s minimum trigger duration." * triggered
    return f"Recorded at {when} by AudioMoth 24F319055FDF2F5B at medium gain.{trigger}"


def comment_chunk(text):
    return chunk(b"LIST", b"INFO" + chunk(b"ICMT", text.encode() + b"\0\0"))


def guano_chunk(timestamp, more=""):
    return chunk(b"guan", f"GUANO|Version:1.0\nTimestamp:{timestamp}\n{more}".encode())


def wamd_chunk(timestamp, time_expansion=1):
    fields = {0: b"\1\0", 1: b"SM4", 0xFFFF: b"\0", 0x10: b"\5\0" * 99, 5: timestamp.encode()}
    fields[0x0F] = struct.pack("<H", time_expansion)
    return chunk(b"wamd", b"".join(struct.pack("<HI", k, len(v)) + v for k, v in fields.items()))


def bext_chunk(date, time):
    return chunk(b"bext", (bytes(320) + date.encode() + time.encode()).ljust(602, b"\0"))


def flac_keeping(samples, *chunks):
    """As `flac --keep-foreign-metadata` stores a WAV file's chunks."""
    data = written(samples, "FLAC")
    blocks = (b"\2" + (len(kept) + 4).to_bytes(3) + b"riff" + kept for kept in chunks)
    return data[:42] + b"".join(blocks) + data[42:]


def marker(count):
    """What a triggered AudioMoth stores in place of `count` times 256 samples."""
    bits = [1 if count >> bit & 1 else -1 for bit in range(32)]
    return np.float32(bits + [0] * 224) / 2**15


def read(data, limits=None, rate=RATE, name=None):
    """A file's samples at `rate`, and its info."""
    resampler = Resampler(rate)
    with Recording(io.BytesIO(data), limits, name) as recording:
        blocks = [resampler.push(*block) for block in recording]
        return np.concatenate([*blocks, resampler.flush()]), recording.info


def delay(samples, original, at_seconds):
    """How many seconds later `samples` holds the half second of `original` at `at_seconds`."""
    start = round(at_seconds * RATE)
    piece, size = original[start : start + RATE // 2], 1 << len(samples).bit_length()
    match = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(piece, size).conj())
    assert match.max() > 0.7 * (piece @ piece), "the sound is not there"
    return (match.argmax() - start) / RATE


LOSSLESS = {
    "wav": written,
    "24-bit wav": lambda x: written(x, "WAV", "PCM_24"),
    "extensible wav": lambda x: written(x, "WAVEX", "PCM_24"),
    "32-bit wav": lambda x: written(x, "WAV", "PCM_32"),
    "float wav": lambda x: written(x, "WAV", "FLOAT"),
    "double wav": lambda x: written(x, "WAVEX", "DOUBLE"),
    "rifx": lambda x: written(x, endian="BIG"),
    "24-bit rifx": lambda x: written(x, "WAV", "PCM_24", endian="BIG"),
    "float rifx": lambda x: written(x, "WAV", "FLOAT", endian="BIG"),
    "rf64": lambda x: written(x, "RF64"),
    "live wav": lambda x: encoded(x, "wav", "pcm_s16le", live=True),
    "w64": lambda x: written(x, "W64"),
    "aiff": lambda x: written(x, "AIFF"),
    "float aiff": lambda x: written(x, "AIFF", "FLOAT"),
    "caf": lambda x: written(x, "CAF"),
    "alac in caf": lambda x: written(x, "CAF", "ALAC_16"),
    "au": lambda x: written(x, "AU"),
    "flac": lambda x: written(x, "FLAC"),
    "24-bit flac": lambda x: written(x, "FLAC", "PCM_24"),
    "flac of small blocks": lambda x: encoded(x, "flac", "flac", frame_size="191"),
    "flac of large blocks": lambda x: encoded(x, "flac", "flac", frame_size="65535"),
    "live flac": lambda x: encoded(x, "flac", "flac", live=True),
    "flac between tags": lambda x: id3(bytes(999)) + written(x, "FLAC") + b"TAG".ljust(128),
    "wav behind a tag": lambda x: id3(bytes(999)) + written(x),
    "flac in ogg": lambda x: encoded(x, "ogg", "flac"),
    "alac": lambda x: encoded(x, "ipod", "alac"),
    "wavpack": lambda x: encoded(x, "wv", "wavpack"),
}
FRAGMENTED = {"movflags": "empty_moov", "frag_duration": "500000"}
LIVE_WEBM = {"cluster_time_limit": "250"}


def at_rate(samples, rate):
    return soxr.resample(samples, RATE, rate)


LOSSY = {
    "8-bit wav": lambda x: written(x, "WAV", "PCM_U8"),
    "8-bit flac": lambda x: written(x, "FLAC", "PCM_S8"),
    "mu-law wav": lambda x: written(at_rate(x, 8000), "WAV", "ULAW", 8000),
    "adpcm wav": lambda x: written(x, "WAV", "IMA_ADPCM"),
    "mp3": lambda x: encoded(x, "mp3", "libmp3lame"),
    "vbr mp3": lambda x: written(
        x, "MP3", "MPEG_LAYER_III", bitrate_mode="VARIABLE", compression_level=0.3
    ),
    "bare mp3": bare_mp3,
    "8 kHz mp3": lambda x: encoded(at_rate(x, 8000), "mp3", "libmp3lame", 8000, b="32k"),
    "vorbis": vorbis,
    "opus": lambda x: encoded(at_rate(x, 48000), "ogg", "libopus", 48000),
    "bare aac": lambda x: encoded(x, "adts", "aac"),
    "m4a": lambda x: encoded(x, "ipod", "aac"),
    "fragmented mp4": lambda x: encoded(x, "mp4", "aac", live=True, muxer=FRAGMENTED),
    "webm": lambda x: encoded(at_rate(x, 48000), "webm", "libopus", 48000, muxer=LIVE_WEBM),
    "live webm": lambda x: encoded(
        at_rate(x, 48000), "webm", "libopus", 48000, live=True, muxer=LIVE_WEBM
    ),
    "wma": lambda x: encoded(x, "asf", "wmav2", b="128k"),
    "transport stream": lambda x: encoded(x, "mpegts", "aac"),
}
KINDS = LOSSLESS | LOSSY
