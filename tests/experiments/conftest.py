import pytest

from din_plugin.data import prepare, simulate_shop


@pytest.fixture(scope="session")
def shop_folder(tmp_path_factory):
    """A simulated shop of 40 users, as the files that the `shop` spec names."""
    folder = tmp_path_factory.mktemp("data") / "shop"
    folder.mkdir()
    shop = simulate_shop(users=40)
    for name in ("events", "items", "users"):
        getattr(shop, name).to_csv(folder / f"{name}.csv", index=False)
    return folder


@pytest.fixture(scope="session")
def samples(shop_folder):
    return prepare("shop", shop_folder)
