"""One block iterator for every format."""

import io
from collections.abc import Iterator
from typing import BinaryIO, Self

import soundfile

from app.arrays import Floats
from app.audio.info import AudioInfo
from app.audio.limits import AudioLimits
from app.errors import InvalidAudio


class Recording:
    def __init__(self, file: BinaryIO, limits: AudioLimits = AudioLimits()) -> None:
        try:
            self._sound = soundfile.SoundFile(io.BytesIO(file.read()))
        except soundfile.SoundFileError as error:
            raise InvalidAudio("The file is not audio in a known format.") from error
        sound = self._sound
        limits.check_format(sound.samplerate, sound.channels)
        self.info = AudioInfo(sound.frames / sound.samplerate, sound.samplerate, sound.channels)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._sound.close()

    def __iter__(self) -> Iterator[tuple[Floats, int]]:
        while len(block := self._sound.read(1 << 19, "float32", always_2d=True)):
            yield block.mean(axis=1), self.info.sample_rate
