"""The `EARMARK_*` environment variables. Only entry points read them."""

from pathlib import Path
from typing import Annotated, Any, Literal

from platformdirs import user_data_path
from pydantic import (
    BeforeValidator,
    ByteSize,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from earmark.audio.limits import AudioLimits
from earmark.errors import InvalidInput
from earmark.model.int8 import Precision

ANY_CASE = BeforeValidator(str.lower)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="EARMARK_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: user_data_path("earmark"))
    database_url: str | None = None
    storage_url: str | None = None
    default_model: str = "starter"
    device: Annotated[str, ANY_CASE] = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    precision: Annotated[Precision, ANY_CASE] = "auto"
    admin_key: SecretStr | None = None
    anonymous: bool | None = None
    promotion_margin: float = Field(0.02, ge=0, le=1)  # the accuracy that a candidate may lose

    cors_origins: str = ""  # separated by commas
    log_level: Annotated[Literal["info", "warning", "error"], ANY_CASE] = "info"
    max_requests: PositiveInt = 256
    max_streams: PositiveInt = 512
    max_models: PositiveInt = 8
    max_upload_bytes: ByteSize = ByteSize(16 << 30)
    min_free_disk_bytes: ByteSize = ByteSize(512 << 20)
    stall_seconds: PositiveFloat = 60
    drain_seconds: PositiveInt = 300
    max_seconds: PositiveFloat = AudioLimits.max_seconds
    max_channels: PositiveInt = AudioLimits.max_channels
    max_sample_rate: PositiveInt = AudioLimits.max_sample_rate

    def __init__(self, **given: Any) -> None:
        try:
            super().__init__(**given)
        except ValidationError as error:
            problems = (
                f"EARMARK_{each['loc'][0]}: ".upper() + each["msg"] for each in error.errors()
            )
            raise InvalidInput(f"{'. '.join(problems)}.") from None

    @property
    def audio_limits(self) -> AudioLimits:
        return AudioLimits(
            max_seconds=self.max_seconds,
            max_channels=self.max_channels,
            max_sample_rate=self.max_sample_rate,
        )
