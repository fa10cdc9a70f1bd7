"""The `EARMARK_*` environment variables. Only entry points read them."""

from pathlib import Path

from platformdirs import user_data_path
from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="EARMARK_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: user_data_path("earmark"))
    database_url: str | None = None
    storage_url: str | None = None
    default_model: str = "starter"
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    admin_key: SecretStr | None = None
    anonymous: bool | None = None
