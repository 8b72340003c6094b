import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# Test workers already fill the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True, scope="session")
def _keep_out_of_the_users_folders(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    os.environ["TBSCREEN_DATA"] = str(folder / "station")
    os.environ["TBSCREEN_SIGNING_KEY"] = str(folder / "signing-key")
