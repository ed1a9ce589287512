"""/image-classification."""

from pydantic import Field

from oarlock_service.core.request import Request
from oarlock_service.core.servable import Servable
from oarlock_service.pictures.reading import reader_for
from oarlock_service.protocols.paddlex.drawing import findings_jpeg
from oarlock_service.protocols.paddlex.pages import only_page
from oarlock_service.protocols.paddlex.route import Fields, Json, Route

_TOP_K = 5  # PaddleX's pipeline sets this, whatever the model's side-car says


class ClassificationFields(Fields):
    topk: int | None = Field(default=None, gt=0, le=100_000)


async def classify(request: Request, servable: Servable, fields: ClassificationFields, data: bytes) -> Json:
    """A picture's likeliest classes."""
    read = reader_for(request, servable, {"top_k": fields.topk or _TOP_K})
    async with only_page(request, data) as pixels:
        found = await read(request, pixels)
        drawn = {"image": await findings_jpeg(request, pixels, found[:_TOP_K])} if fields.draws else {}
    categories = [{"id": each["class_id"], "name": each["label"], "score": each["score"]} for each in found]
    return {"categories": categories, **drawn}


IMAGE_CLASSIFICATION = Route("image-classification", "classification", ClassificationFields, classify)
