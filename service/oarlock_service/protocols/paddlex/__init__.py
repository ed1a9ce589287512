"""PaddleX's serving protocol. docs/paddlex.md describes it.

A route is one module with its fields, one function and a `Route`, which ROUTES lists. `codec` does what they share.
"""

from oarlock import InputError
from oarlock_service.core.servable import Servable
from oarlock_service.errors import quote
from oarlock_service.protocols.paddlex.classification import IMAGE_CLASSIFICATION
from oarlock_service.protocols.paddlex.codec import Envelope, answer
from oarlock_service.protocols.paddlex.detection import INSTANCE_SEGMENTATION, OBJECT_DETECTION
from oarlock_service.protocols.paddlex.documents import LAYOUT_PARSING, TABLE_RECOGNITION
from oarlock_service.protocols.paddlex.ocr import OCR
from oarlock_service.protocols.paddlex.route import AnyRoute, Json
from oarlock_service.protocols.paddlex.segmentation import SEMANTIC_SEGMENTATION
from oarlock_service.protocols.picture import task_of

__all__ = ["OCR", "ROUTES", "AnyRoute", "Envelope", "Json", "answer", "route_of"]

ROUTES: tuple[AnyRoute, ...] = (
    OCR,
    LAYOUT_PARSING,
    TABLE_RECOGNITION,
    OBJECT_DETECTION,
    INSTANCE_SEGMENTATION,
    IMAGE_CLASSIFICATION,
    SEMANTIC_SEGMENTATION,
)


def route_of(servable: Servable) -> AnyRoute:
    """The route for a request that names a model instead of a route, as over Triton's protocol."""
    if routes := [route for route in ROUTES if route.suits(servable)]:
        return max(routes, key=lambda route: (route.name == servable.name, route.prefers(servable)))
    raise InputError(f"{quote(servable.name)} does {task_of(servable)}, for which PaddleX has no route; send a file")
