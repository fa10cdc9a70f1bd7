"""How much audio one recording may hold. The defaults lie well above real use."""

from dataclasses import dataclass

from earmark.errors import LimitExceeded


@dataclass(frozen=True)
class AudioLimits:
    max_seconds: float = 7 * 24 * 3600
    max_channels: int = 64
    min_sample_rate: int = 1000
    max_sample_rate: int = 768_000

    def check_format(self, sample_rate: int, channels: int) -> None:
        if not self.min_sample_rate <= sample_rate <= self.max_sample_rate:
            raise LimitExceeded(
                f"The sample rate of {sample_rate:,} Hz is outside the limits of "
                f"{self.min_sample_rate:,} to {self.max_sample_rate:,} Hz. Resample the audio.",
                code="sample_rate_limit",
            )
        if channels > self.max_channels:
            raise LimitExceeded(
                f"The audio has {channels:,} channels, past the limit of {self.max_channels}. "
                "Mix it down first.",
                code="channel_limit",
            )

    def check_duration(self, seconds: float) -> None:
        if seconds > self.max_seconds:
            raise LimitExceeded(
                f"The audio is longer than the limit of {self.max_seconds:,.10g} seconds. "
                "Split it into shorter recordings.",
                code="duration_limit",
            )
