"""The models that answer a picture: the one that was asked, or those that a pipeline names."""

from collections.abc import Callable

from oarlock.backends import Backend
from oarlock.errors import ModelError
from oarlock_service.errors import NotFoundError, UnavailableError, quote
from oarlock_service.images.recipes import FINDING_TEXT, Recipe, overridden
from oarlock_service.repository.model import Model, open_model
from oarlock_service.repository.sources import Catalog

Member = tuple[Model, Recipe]

# Each role's task, and the keys of the pipeline's oarlock.yaml that win over that model's own.
_ROLES = {
    "detector": ("text-detection", FINDING_TEXT),
    "recognizer": ("text-recognition", ("threshold",)),
    "orientation": ("classification", ()),
}


def members(model: Model, find: Callable[[str], Model]) -> list[Member]:
    """For a pipeline: its detector, its recogniser, and its orientation classifier if it has one."""
    if model.config.task != "ocr":
        return [(model, _recipe(model))]
    found = []
    for role, (task, keys) in _ROLES.items():
        if name := getattr(model.config, role):
            try:
                member = find(name)
            except (NotFoundError, UnavailableError) as error:
                raise UnavailableError(f"the {role} of {quote(model.name)} is missing: {error}") from None
            if member.config.task == "ocr" or _recipe(member).task != task:
                raise ModelError(f"the {role} of {quote(model.name)} must do {task}, and {quote(name)} does not")
            found.append((member, overridden(_recipe(member), model.config, keys)))
    return found


def members_on_disk(model: Model, backend: Backend) -> list[Member]:
    """Without a server, a pipeline's models are looked for beside its folder."""
    folder = model.source.folder
    root = (folder if folder.name == model.name else folder.parent).parent  # above the version, if there is one

    def sibling(name: str) -> Model:
        versions = Catalog([str(root / name)]).scan().get(name) if (root / name).is_dir() else None
        if not versions:
            raise NotFoundError(f"{root} holds no model named {quote(name)}")
        return open_model(versions[0], backend)

    return members(model, sibling)


def _recipe(model: Model) -> Recipe:
    if model.recipe is None:
        raise ModelError(f"model {quote(model.name)} takes tensors but no pictures: {model.why_no_pictures}")
    return model.recipe
