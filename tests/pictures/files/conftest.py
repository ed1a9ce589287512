import pytest

from oarlock_service.pictures.libraries import configure_picture_libraries


@pytest.fixture(autouse=True, scope="session")
def libraries_as_in_the_server():
    configure_picture_libraries()
