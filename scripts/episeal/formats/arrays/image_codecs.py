"""The image codecs of `imagecodecs` for Zarr, in which UMI and Diffusion Policy store their cameras."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numcodecs.registry
from numcodecs.abc import Codec

from episeal.model.codes import Code
from episeal.model.findings import BadInputError, UserError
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
        except ImportError as error:  # no fault of the source, so it must not give a rejected record
            raise UserError(
                f"A Zarr array has the codec `{self.codec_id}`, which needs an extra. Install episeal again as "
                "`episeal[imagecodecs]` or `episeal[all]`; in a clone, that is `pip install '.[all]'`."
            ) from error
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
