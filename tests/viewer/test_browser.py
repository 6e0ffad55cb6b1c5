"""The viewer in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect

from lewis_hydra.store import Store
from lewis_hydra.store.claims import take
from lewis_hydra.store.owners import holding
from tests.support.browser import chromium
from tests.support.planted import plant
from tests.support.stores import contents
from tests.viewer.conftest import GAME, record, speak

pytestmark = [pytest.mark.slow, pytest.mark.browser]

FRESH = 10_000  # milliseconds within which a change to the store must show
MARKUP = '<img src="/injected"><a href="/injected">x</a>%{x}'
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser, viewer):
    """A tab that has been given the token. It must make no error, and ask no other address."""
    page = browser.new_page(viewport={"width": 1360, "height": 900}, base_url=viewer.origin)
    requests = []
    errors = []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error.message))
    page.on("console", lambda line: line.type == "error" and errors.append(line.text))
    page.request.get(viewer.address)
    yield page
    page.close()
    assert errors == []
    assert requests
    assert [url for url in requests if not url.startswith(f"{viewer.origin}/")] == []
    assert [url for url in requests if url.startswith(f"{viewer.origin}/injected")] == []


def card(page, title):
    return page.locator(".card").filter(has=page.get_by_role("heading", name=title))


def click_on(page, mark):
    """Plotly listens on a layer above its marks."""
    mark.scroll_into_view_if_needed()
    box = mark.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(page.locator(".hovertext")).to_be_visible()
    page.mouse.down()
    page.mouse.up()


def search(page, label, words):
    page.get_by_label(label, exact=True).fill(words)
    page.keyboard.press("Enter")


def test_from_the_first_page_to_the_language_of_an_outlier(page, grid, outputs):
    before = contents(outputs)
    page.goto("/")
    page.get_by_role("link", name="grid", exact=True).click()
    marks = card(page, "Scatter").locator(".scatterlayer .point")
    expect(marks).to_have_count(12)
    click_on(page, max(marks.all(), key=lambda mark: mark.bounding_box()["x"]))
    expect(page.locator("h1")).to_have_text(f"Run {grid.outlier.run_id}")

    page.get_by_role("link", name="Language").click()
    messages = card(page, "Messages for")
    expect(messages).to_contain_text("16 of 16 inputs")
    search(page, "Symbol", "6@2")
    expect(messages).to_contain_text("4 of 16 inputs")
    page.locator(".control.inputs button").click()
    page.get_by_role("option", name="held-out mistakes").click()
    mistake = ["2", "3", "3", "6", "test", "2 0"]
    expect(messages.get_by_role("gridcell")).to_have_text(mistake)

    page.reload()  # as from a bookmark
    expect(messages.get_by_role("gridcell")).to_have_text(mistake)
    page.go_back()
    expect(messages).to_contain_text("4 of 16 inputs")

    entries = card(page, "What each symbol").locator("[col-id='attribute'].ag-cell")
    entries.first.click()
    expect(page.get_by_label("Value", exact=True)).to_have_value("a1=0")
    search(page, "Value", "a1=1,2")
    expect(messages).to_contain_text("8 of 16 inputs")
    assert contents(outputs) == before


def test_a_cell_leads_to_a_table_that_sorts_filters_and_leads_to_a_run(page, grid):
    page.goto("/sweep?sweep=grid&down=c_voc")
    page.locator(".heat a.cell").first.click()
    expect(page.locator("h2").first).to_have_text("3 of 12 runs")
    search(page, "Filter", "c_voc = 8")
    expect(page.locator("h2").first).to_have_text("6 of 12 runs")
    for direction in ("asc", "desc"):
        page.get_by_role("columnheader", name="topsim").click()
        expect(page.locator(".card code")).to_contain_text(f"--sort topsim:{direction}")
    page.go_back()
    expect(page.locator("h2").first).to_have_text("3 of 12 runs")
    page.go_forward()
    page.reload()
    page.locator("[row-index='0'] [col-id='run_id']").click()
    expect(page.locator("h1")).to_have_text(f"Run {grid.outlier.run_id}")


def test_a_store_a_run_and_a_point_appear_and_a_removed_run_goes(page, outputs):
    page.goto("/")
    expect(page.locator("main")).to_contain_text("There is no store at")
    folder = plant(outputs, GAME, unfinished=True)
    store = Store.at(outputs)
    store.prepare()
    with holding(store) as owner:
        take(folder, owner)
        folder.write_history([{"step": 10, "train_acc": 0.1}])
        page.get_by_role("link", name=folder.run_id).click(timeout=FRESH)
        points = page.locator(".scatterlayer .point")
        expect(points).to_have_count(1)
        folder.append_history({"step": 20, "train_acc": 0.4})
        expect(points).to_have_count(2, timeout=FRESH)

        page.goto("/sweep")
        expect(page.locator(".progress")).to_contain_text("left")
        expect(points).to_have_count(2)
        page.get_by_label("Filter").fill("half typed")
        speak(folder)
        expect(page.locator(".heat .cell")).to_contain_text("0.500", timeout=FRESH)
        expect(page.get_by_label("Filter")).to_have_value("half typed")
    page.goto(f"/language?id={folder.run_id}")
    expect(page.locator("main")).to_contain_text("16 of 16 inputs")
    shutil.rmtree(folder.path)
    expect(page.locator("main")).to_contain_text("No run matches", timeout=FRESH)


def test_names_and_tracebacks_stay_text_and_fit_a_phone(page, outputs):
    page.set_viewport_size({"width": 390, "height": 800})
    history = [{"step": n, "train_acc": 0.5, "stage": MARKUP * n} for n in (1, 2)]
    done = [plant(outputs, GAME | {"optimizer.custom": {"_target_": MARKUP}}, history)]
    done.append(plant(outputs, GAME | {"seed": 1}, history))
    failed = plant(outputs, GAME | {"seed": 2}, unfinished=True)
    record(outputs, MARKUP, [*done, failed])
    store = Store.at(outputs)
    store.prepare()
    with holding(store) as owner:
        take(failed, owner).update(state="failed", reason=f"ValueError: {MARKUP}")
    failed.traceback_file.write_text(f"Traceback:\n  {MARKUP}\n")

    def check(selector):
        expect(page.locator(selector).filter(has_text=MARKUP).first).to_be_attached()
        assert page.locator("main img, svg a").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 390

    page.goto("/")
    check(".sweeps .name")
    page.get_by_role("link", name=MARKUP).click()
    check(".annotation-text")
    check(".heat th")
    page.get_by_role("link", name="1 failed").click()
    page.locator("[col-id='run_id']").filter(has_text=failed.run_id).click()
    check(".problem")
    check("pre")
