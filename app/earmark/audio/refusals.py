"""Says why a file is not usable audio, from what it looks like."""

import re

from earmark.audio.excerpt import Excerpt
from earmark.audio.readers import mp4
from earmark.errors import InvalidAudio

SEND_AUDIO = "Send audio such as WAV, FLAC, mp3, Ogg, m4a or WebM."
SEND_AGAIN = "Copy or export it again."
SIGNATURES = (
    (
        rb"(?i)(\xef\xbb\xbf)?\s*(#EXTM3U|ffconcat|\[playlist\]|<asx)|.*<(MPD|playlist)\b",
        "The file is a playlist, and Earmark opens nothing that it names. Send the audio itself.",
    ),
    (
        rb"version https://git-lfs",
        "The file is a Git LFS pointer. Fetch the audio with `git lfs pull`.",
    ),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|\?xml|head|body)",
        "The file is a web page, perhaps an error saved by a failed download. Fetch it again.",
    ),
    (
        rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF....WEBP|....ftyp(heic|avif|mif1)",
        f"The file is a picture. {SEND_AUDIO}",
    ),
    (rb"%PDF", f"The file is a PDF document. {SEND_AUDIO}"),
    (
        rb"PK\x03\x04|\x1f\x8b\x08|7z\xbc\xaf|Rar!|.{257}ustar",
        "The file is an archive. Unpack it, and send one recording at a time.",
    ),
    (rb"MThd", "The file is MIDI, which holds notes and no sound. Render it to audio first."),
    (
        rb"\x00\x05\x16\x07",
        "The file is metadata that macOS keeps beside another. Send the one without the `._`.",
    ),
    (
        rb"(RIFF|RIFX|RF64)....WAVE|RIFF....AVI |FORM....AIF|"
        rb"fLaC|OggS|caff|ID3|#!AMR|\x1aE\xdf\xa3|....ftyp",
        f"The file starts like audio, but is damaged or cut off before any sound. {SEND_AGAIN}",
    ),
    (rb"[^\0-\x08\x0e-\x1f\xfe\xff]+\Z", f"The file is text. {SEND_AUDIO}"),
)


def unreadable(file: Excerpt) -> InvalidAudio:
    head = file.read_at(0, 512)
    if not head:
        return InvalidAudio(f"The file is empty. {SEND_AUDIO}")
    boxes = {box.name for box in mp4.boxes(file, 0, file.size)}
    if b"mdat" in boxes and not boxes & {b"moov", b"meta"}:
        return InvalidAudio(
            "The MP4 or M4A file has no index (its moov box), so it was cut off or the recording "
            f"was never finished. {SEND_AGAIN}"
        )
    for pattern, message in SIGNATURES:
        if re.match(pattern, head, re.DOTALL):
            return InvalidAudio(message)
    return InvalidAudio(
        f"The file is not audio in a known format. {SEND_AUDIO} "
        "Raw PCM needs a WAV header that gives its rate and sample format."
    )
