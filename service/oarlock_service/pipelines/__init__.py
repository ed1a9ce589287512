"""Several models that answer one picture. Each pipeline names its roles, and is a plain async function."""

from oarlock_service.pipelines.document import DOCUMENT
from oarlock_service.pipelines.ocr import OCR

PIPELINES = {
    pipeline.name: pipeline
    for pipeline in (
        OCR,
        DOCUMENT,
    )
}
