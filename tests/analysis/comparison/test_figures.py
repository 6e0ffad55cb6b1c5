"""A comparison's figures, and the folder that holds them."""

import pytest
from matplotlib.colors import to_hex
from PIL import Image

import lewis_hydra
from tests.support.planted import command, plant

NOISES, CELLS = (0.0, 0.1, 0.3), ("gru", "lstm")


def topsim(noise, cell, seed):
    return noise + (cell == "lstm") / 2 + seed / 100


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    outputs = tmp_path_factory.mktemp("figures")
    for noise in NOISES:
        for cell in CELLS:
            for seed in range(3):
                final = topsim(noise, cell, seed)
                history = [
                    {"step": step, "topsim": final, "stage": "imitate" if step <= 210 else "play"}
                    for step in range(1, 401)
                ]
                keys = {"channel.noise": noise, "agent.cell": cell, "seed": seed}
                plant(outputs, keys, history, topsim=final)
    return outputs


def points(figure):
    """The colours, and the places on the x axis, at which each value is drawn."""
    found = {}
    for line in (line for axes in figure.axes for line in axes.lines if line.get_ls() != ":"):
        for x, y in line.get_xydata():
            found.setdefault(round(y, 9), set()).add((to_hex(line.get_color()), x))
    return found


@pytest.mark.parametrize("by", ["channel.noise,agent.cell", "agent.cell,channel.noise"])
def test_seeds_sit_on_their_mean_in_the_colour_of_their_curve(store, by):
    figures = lewis_hydra.compare(store, by, "topsim").figures
    final, curves = points(figures["topsim"]), points(figures["topsim-curves"])
    places = set()
    for noise in NOISES:
        for cell in CELLS:
            values = [round(topsim(noise, cell, seed), 9) for seed in range(3)]
            ((colour, x),) = set.union(
                *(final[value] for value in values)
            )  # the second is the mean
            assert {drawn for drawn, _ in curves[values[1]]} == {colour}
            assert x == noise or by.startswith("agent")
            places.add(x)
    assert len(places) == (6 if by.startswith("agent") else 3)


@pytest.mark.parametrize(
    "alike",
    [("agreement_1", "agreement_2"), ("test_acc", "far_acc"), ("test_acc", "test_acc_noisy")],
)
def test_panels_that_are_read_against_each_other_have_one_scale(alike, outputs):
    for seed in range(3):
        values = dict(zip(alike, (0.8 + seed / 100, 0.2), strict=True)) | {"topsim": 0.5}
        plant(outputs, {"seed": seed}, [{"step": 1} | values, {"step": 2} | values], **values)
    figures = lewis_hydra.compare(outputs, "setting", [*alike, "topsim"]).figures
    for name in ("panels", "panels-curves"):
        near, far, other = (axes.get_ylim() for axes in figures[name].axes)
        assert near == far != other and near[0] < 0.2 < 0.82 < near[1]


def test_curves_show_where_a_stage_begins(store):
    found = lewis_hydra.compare(store, "agent.cell", "topsim", where={"channel.noise": 0})
    (axes,) = found.figures["topsim-curves"].axes
    assert [line.get_xdata()[0] for line in axes.lines if line.get_ls() == ":"] == [210]
    assert [text.get_text() for text in axes.texts] == ["play"]
    assert set(found.curves.stage) == {"imitate", "play"}


def test_a_curve_of_few_points_marks_them(outputs):
    for seed in range(2):
        plant(outputs, {"seed": seed}, [{"step": step, "topsim": 0.3} for step in (1, 5, 9, 13)])
    (axes,) = lewis_hydra.compare(outputs, "recipe", "topsim").figures["topsim-curves"].axes
    assert [(line.get_marker(), len(line.get_xdata())) for line in axes.lines] == [("o", 4)]


def test_a_generation_begins_where_it_does_in_the_median_run(outputs):
    for seed, end in enumerate((20, 30, 70)):
        history = [
            {"step": step, "stage": "play", "generation": 1 + (step > end)}
            | ({"topsim": 0.1} if step in (10, 100) else {})
            for step in range(10, 101, 10)
        ]
        plant(outputs, {"seed": seed}, history)
    curve = lewis_hydra.compare(outputs, "recipe", "topsim").curves
    assert dict(zip(curve.step, curve.stage, strict=True)) == {
        10: "play 1",
        30: "play 1",
        100: "play 2",
    }


@pytest.mark.slow
def test_panels_have_the_users_words_and_size_and_earlier_figures_stay(store, tmp_path):
    words = ["compare", store, "--to", tmp_path, "--where", "channel.noise=0", "--metric"]
    labels = ["--label", "agent.cell=Cell", "--label", "lstm=A = $B", "--label", "posdis=Position"]
    command(*words, "posdis,bosdis", "--size", "5,1.5", *labels)
    assert Image.open(tmp_path / "panels.png").size == (1000, 300)
    drawing = (tmp_path / "panels.svg").read_text()
    assert all(f">{text}</text>" in drawing for text in ("Cell", "A = $B", "Position", "bosdis"))
    assert "Cell & n" in (tmp_path / "groups.tex").read_text()
    assert b"/Type3" not in (tmp_path / "panels.pdf").read_bytes()
    (tmp_path / "mine.png").touch()
    command(*words, "test_acc")
    assert {path.stem for path in tmp_path.glob("*.png")} == {
        "mine",
        "test_acc",
        "posdis",
        "bosdis",
        "panels",
    }


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--label topsim=T", "which --to FOLDER writes"),
        ("--to x --label nois=N", "NAME is channel.noise, agent.cell"),
        ("--to x --size 3", "a width and a height"),
        ("--to x --size 3,nan", "a width and a height"),
    ],
)
def test_a_label_or_size_that_would_do_nothing_is_refused(store, words, cause):
    assert cause in command("compare", store, *words.split(), code=2).err
