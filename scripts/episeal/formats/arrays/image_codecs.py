"""The image codecs of `imagecodecs` for Zarr, in which UMI and Diffusion Policy store their cameras."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numcodecs.registry
from numcodecs.abc import Codec

from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.model.project import MissingExtraError
from episeal.storage.failures import raise_if_machine_failure

IMAGE_FORMATS = ("jpegxl", "jpeg2k", "jpeg", "png", "webp", "avif")


@dataclass
class _Decoder(Codec):  # type: ignore[misc]
    """A codec that only decodes. It ignores the store's settings, which depend on the writer's encoder version."""

    codec_id: ClassVar[str]

    @classmethod
    def from_config(cls, _settings: dict[str, Any]) -> "_Decoder":
        return cls()

    def encode(self, buf: Any) -> Any:
        raise NotImplementedError("sources are never written to")

    def decode(self, buf: Any, out: Any = None) -> Any:
        try:
            import imagecodecs
        except ImportError as error:
            raise MissingExtraError(f"A Zarr array with the codec `{self.codec_id}`", "imagecodecs") from error
        try:
            return getattr(imagecodecs, f"{self.codec_id.removeprefix('imagecodecs_')}_decode")(bytes(buf))
        except (RuntimeError, ValueError) as error:
            raise_if_machine_failure(error)
            raise BadInputError(
                Code.FILE_CODEC, f"the codec `{self.codec_id}` cannot decode a chunk ({error})"
            ) from error


def register_image_codecs() -> None:
    for name in IMAGE_FORMATS:
        numcodecs.registry.register_codec(type(name, (_Decoder,), {"codec_id": f"imagecodecs_{name}"}))
