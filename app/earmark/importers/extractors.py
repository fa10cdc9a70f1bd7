"""Transformers' feature extractors again, in operations that can be exported to ONNX.

The originals work in numpy, or on complex numbers. Here a Fourier transform is a convolution.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers.audio_utils import mel_filter_bank

from earmark.errors import InvalidInput


class Extractor(nn.Module):
    """From (batch, samples) to the model's input."""

    frame_samples: int | None = None  # the most that the model hears, if it has such a limit
    shortest_samples: int


class Waveform(Extractor):
    """For the wav2vec2 family, which takes a clip of any length as it is."""

    def __init__(self, original: Any, config: Any) -> None:
        super().__init__()
        self._normalize = original.do_normalize
        self.shortest_samples = getattr(config, "squeeze_factor", 1)  # steps, then samples
        for kernel, stride in reversed([*zip(config.conv_kernel, config.conv_stride, strict=True)]):
            self.shortest_samples = (self.shortest_samples - 1) * stride + kernel

    def forward(self, audio: Tensor) -> Tensor:
        if not self._normalize:
            return audio
        centred = audio - audio.mean(1, keepdim=True)
        return centred / ((centred * centred).mean(1, keepdim=True) + 1e-7).sqrt()


class MelPower(nn.Module):
    def __init__(self, basis: NDArray[np.complex128], hop: int, mel: NDArray[np.float64]) -> None:
        """`basis` is (samples, bins), and `mel` is (bins, bands)."""
        super().__init__()
        filters = np.concatenate([basis.real.T, basis.imag.T])[:, None]
        self._filters, self._mel = (
            nn.Parameter(torch.tensor(each, dtype=torch.float32))
            for each in (filters, np.concatenate([mel, mel]).T[..., None])
        )
        self._hop = hop

    def forward(self, audio: Tensor) -> Tensor:
        parts = F.conv1d(audio[:, None], self._filters, stride=self._hop)
        return F.conv1d(parts * parts, self._mel)


class KaldiFilterBank(Extractor):
    """For AST. It pads a short clip's features, which no padding of the samples can imitate."""

    def __init__(self, original: Any, config: Any) -> None:
        super().__init__()
        rate, self._steps = original.sampling_rate, original.max_length
        size, hop = int(rate * 0.025), int(rate * 0.01)
        fft_size = 1 << (size - 1).bit_length()
        # Taking out the mean, pre-emphasis and the window are linear, so they join the transform.
        centred = np.eye(size) - 1 / size
        emphasised = centred - 0.97 * np.hstack([centred[:, :1], centred[:, :-1]])
        mel = mel_filter_bank(
            *(fft_size // 2 + 1, original.num_mel_bins, 20, rate // 2, rate),
            mel_scale="kaldi",
            triangularize_in_mel_space=True,
        )
        self._power = MelPower(np.fft.rfft(emphasised * np.hanning(size), fft_size), hop, mel)
        self._mean: float = original.mean if original.do_normalize else 0
        self._scale: float = 2 * original.std if original.do_normalize else 1
        self.shortest_samples, self.frame_samples = size, size + (self._steps - 1) * hop

    def forward(self, audio: Tensor) -> Tensor:
        bands = self._power(audio).clamp(min=torch.finfo(torch.float32).eps).log()
        padded = F.pad(bands, (0, self._steps))[..., : self._steps]
        features: Tensor = (padded.transpose(1, 2) - self._mean) / self._scale
        return features


class WhisperLogMel(Extractor):
    """It takes whole frames only, and a short clip is filled out with zeros."""

    def __init__(self, original: Any, config: Any) -> None:
        super().__init__()
        self._margin = original.n_fft // 2
        basis = np.fft.rfft(np.diag(np.hanning(original.n_fft + 1)[:-1]))
        self._power = MelPower(basis, original.hop_length, original.mel_filters)
        self.shortest_samples = self.frame_samples = original.n_samples

    def forward(self, audio: Tensor) -> Tensor:
        power = self._power(F.pad(audio, (self._margin, self._margin), mode="reflect"))[..., :-1]
        levels = power.clamp(min=1e-10).log10()
        return (torch.maximum(levels, levels.amax((1, 2), keepdim=True) - 8) + 4) / 4


EXTRACTORS = {
    "ASTFeatureExtractor": KaldiFilterBank,
    "Wav2Vec2FeatureExtractor": Waveform,
    "WhisperFeatureExtractor": WhisperLogMel,
}


def exportable(original: Any, config: Any) -> Extractor:
    if (name := type(original).__name__) not in EXTRACTORS:
        raise InvalidInput(
            f"The model uses {name}, which Earmark cannot export. It exports those of AST, the "
            "wav2vec2 family and Whisper. Export this one to ONNX yourself, and import that file."
        )
    extractor: Extractor = EXTRACTORS[name](original, config)
    return extractor
