"""mp3 and bare AAC: frames with no container around them."""

from earmark.audio.excerpt import Excerpt

KBPS = {
    1152: (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
    576: (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
}


def declared_samples(file: Excerpt) -> int | None:
    """The length in an mp3's Xing or VBRI header. Without one, FFmpeg's duration is a guess."""
    frame = file.read_at(0, 64).ljust(64, b"\0")
    samples_per_frame = 1152 if frame[1] & 8 else 576
    for name, offset in ((b"Xing", 8), (b"Info", 8), (b"VBRI", 14)):
        if (at := frame.find(name)) > 0 and (name == b"VBRI" or frame[at + 7 : at + 8] > b"\0"):
            return int.from_bytes(frame[at + offset : at + offset + 4]) * samples_per_frame
    return None


def is_bare_aac(file: Excerpt) -> bool:
    return int.from_bytes(file.read_at(0, 2)) & 0xFFF6 == 0xFFF0


def is_cut(file: Excerpt, last_frame_start: int, sample_rate: int) -> bool:
    header = file.read_at(last_frame_start, 3).ljust(3, b"\0")
    samples = 1152 if header[1] & 8 else 576
    frame_bytes = samples * KBPS[samples][header[2] >> 4] * 125 // sample_rate
    return header[1] & 6 == 2 and last_frame_start + frame_bytes > file.size
