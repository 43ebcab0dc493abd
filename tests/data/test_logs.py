"""Each sample is laid out as its library's logger writes it."""

import json
import math

import numpy as np
import pytest
import xlsxwriter

from snugfit import SnugfitError
from snugfit.data.logs.curves import read_logs
from snugfit.data.logs.entries import LogOptions

TRAIN, VALIDATION = [0.9, 0.5, 0.25], [0.8, 0.6, 0.7]
HISTORY = {"accuracy": [0.5, 0.7, 0.9], "loss": TRAIN, "val_loss": VALIDATION}
KERAS = "epoch,accuracy,loss,val_loss\r\n0,0.5,0.9,0.8\r\n1,0.7,0.5,0.6\r\n2,0.9,0.25,0.7\r\n"
FASTAI_HEADER = "epoch,train_loss,valid_loss,error_rate,time\n"
FASTAI_ROWS = ["0,0.9,0.8,0.3,00:04\n", "1,0.5,0.6,0.2,00:03\n", "2,0.25,0.7,0.2,00:03\n"]
LIGHTNING = """epoch,lr-SGD,step,train_loss,val_loss
,0.05,0,,
0,,1,1.0,
0,,3,0.8,
0,,3,,0.8
,0.05,4,,
1,,5,0.6,
1,,7,0.4,
1,,7,,0.6
2,,9,0.3,
2,,11,0.2,
2,,11,,0.7
"""
LIGHTNING_BOTH_WAYS = """epoch,step,train_loss_epoch,train_loss_step,val_loss
0,2,,0.79,
0,3,,,0.8
0,3,0.9,,
1,5,,0.67,
1,7,,,0.6
1,7,0.5,,
2,8,,0.09,
2,11,,,0.7
2,11,0.25,,
"""
HUGGING_FACE = [
    {"epoch": 0.5, "grad_norm": 2.0, "learning_rate": 4e-5, "loss": 1.0, "step": 5},
    {"epoch": 1.0, "grad_norm": 2.0, "learning_rate": 3e-5, "loss": 0.8, "step": 10},
    {"epoch": 1.0, "eval_loss": 0.8, "eval_runtime": 1.2, "step": 10},
    {"epoch": 2.0, "grad_norm": 2.0, "learning_rate": 2e-5, "loss": 0.5, "step": 20},
    {"epoch": 2.0, "eval_loss": 0.6, "eval_runtime": 1.2, "step": 20},
    {"epoch": 3.0, "grad_norm": 2.0, "learning_rate": 0.0, "loss": 0.25, "step": 30},
    {"epoch": 3.0, "eval_loss": 0.7, "eval_runtime": 1.2, "step": 30},
    {"epoch": 3.0, "step": 30, "total_flos": 1e9, "train_loss": 0.55, "train_runtime": 9.0},
    {"epoch": 3.0, "eval_loss": 0.6, "eval_runtime": 1.2, "step": 30},
]
SAME_RUN = {
    "keras.csv": KERAS,
    "semicolons.csv": KERAS.replace(",", ";").replace(".", ","),
    "titled.csv": "Run of Monday,,,\n,,,\n" + KERAS.replace("val_loss", " Val Loss "),
    "sorted.csv": "epoch,loss,val_loss\n1,0.5,0.6\n2,0.25,0.7\n0,0.9,0.8\n",
    "resumed.csv": "epoch,loss,val_loss\n0,0.9,0.8\n1,0.6,0.65\n2,0.3,0.9\n1,0.5,0.6\n2,0.25,0.7\n",
    "rerun.csv": "epoch,loss,val_loss\n0,0.95,0.9\n1,0.1,0.1\n0,0.9,0.8\n1,0.5,0.6\n2,0.25,0.7\n",
    "fitted twice.csv": "epoch,loss,val_loss\n0,0.9,0.8\n1,0.5,0.6\n0,0.25,0.7\n",
    "pandas.csv": ",loss,val_loss\n0,0.9,0.8\n1,0.5,0.6\n2,0.25,0.7\n",
    "from one.csv": "Epoch,train/loss,val/loss\n1/3,0.9,0.8\n2/3,0.5,0.6\n3/3,0.25,0.7\n",
    "bare.csv": "loss,val_loss\n0.9,0.8\n0.5,0.6\n0.25,0.7\n",
    "fastai.csv": FASTAI_HEADER + "".join(FASTAI_ROWS),
    "lightning.csv": LIGHTNING,
    "lightning both ways.csv": LIGHTNING_BOTH_WAYS,
    "lightning validated after.csv": LIGHTNING + "3,,12,,0.6\n",
    "lightning best validated after.csv": LIGHTNING + "0,,0,,0.6\n",
    "history.json": json.dumps(HISTORY),
    "wrapped.json": json.dumps({"history": HISTORY}),
    "pandas.json": json.dumps({name: dict(enumerate(values)) for name, values in HISTORY.items()}),
    "trainer_state.json": json.dumps({"global_step": 30, "log_history": HUGGING_FACE}),
    "lines.jsonl": "".join(json.dumps(row) + "\n" for row in HUGGING_FACE) + '{"epoch": 4, "lo',
    "printed dicts.out": "\n".join(map(str, HUGGING_FACE)),
    "keras.txt": "".join(
        f"Epoch {at}/3\n 1/9 \x1b[37m=\x1b[0m 2s 9ms/step - loss: 7.0\r"
        f"9/9 \x1b[1m0s\x1b[0m 2ms/step - accuracy: 0.5 - loss: {a} - val_loss: {b:.3e}\n"
        f"Epoch {at}: val_loss improved from 9.0 to {b}, saving model\n"
        for at, (a, b) in enumerate(zip(TRAIN, VALIDATION, strict=True), 1)
    )
    + "Epoch 3: early stopping\n",
    "logger.log": "09:00:00,100 INFO 50000 rows\n"
    + "".join(
        f"09:0{at}:00,100 INFO Epoch [{at}/3] Train Loss: {a} | lr=1e-3\n  valid loss={b}\n"
        for at, (a, b) in enumerate(zip(TRAIN, VALIDATION, strict=True), 1)
    ),
    "table.txt": KERAS,
    "ultralytics.csv": "epoch,train/box_loss,train/cls_loss,val/box_loss,val/cls_loss\n"
    "1,0.5,0.4,0.5,0.3\n2,0.25,0.25,0.5,0.1\n3,0.2,0.05,0.4,0.3\n",
    "lr_find.csv": FASTAI_HEADER
    + "0,3.1,00:02\n1,9.4,#na#,00:01\n"
    + FASTAI_HEADER
    + "".join(FASTAI_ROWS),
    "log_history.json": json.dumps(HUGGING_FACE),
}


def read_log(path, options):
    (log,) = read_logs(path, options)[0].values()
    return log


@pytest.fixture
def read(tmp_path):
    def read(text, name="log.csv", train=None, validation=None, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_log(tmp_path / name, LogOptions(train=train, validation=validation))

    return read


def epochs(log):
    return [moment.epoch for moment in log.moments]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", SAME_RUN)
def test_every_format_gives_the_same_run(read, name, encoding):
    log = read(SAME_RUN[name], name, encoding=encoding)
    np.testing.assert_allclose([log.train_loss, log.validation_loss], [TRAIN, VALIDATION])
    assert (epochs(log), log.epochs) == ([1, 2, 3], 3)
    assert bool(log.notes) == (name in ("resumed.csv", "rerun.csv", "fitted twice.csv"))


@pytest.mark.parametrize(
    ("encoding", "name"), [("cp1251", "потери обучения"), ("cp1252", "coût d'entraînement")]
)
def test_a_logs_encoding_is_detected(read, encoding, name):
    log = read(KERAS.replace(",loss", f",{name}"), train=name, encoding=encoding)
    assert (log.train_column, log.train_loss.tolist()) == (name, TRAIN)


def test_a_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        sheet = book.add_worksheet()
        for place, (name, values) in enumerate(HISTORY.items()):
            sheet.write_column(0, place, [name, *values])
    log = read_log(tmp_path / "log.xlsx", LogOptions())
    assert log.validation_loss.tolist() == VALIDATION


def test_the_logs_own_numbering_is_kept(read):
    moment = read(LIGHTNING).moments[1]
    assert (moment.epoch, moment.logged_epoch, moment.step) == (2, 1, 7)


def test_named_columns(read):
    log = read("fit,Held Out\n0.9,0.8\n0.5,0.6\n", train="fit", validation="held out")
    assert (log.validation_column, log.validation_loss.tolist()) == ("Held Out", [0.8, 0.6])


def test_fastai_fine_tuning_appends_a_header_and_counts_again(read):
    log = read(FASTAI_HEADER + "0,1.5,1.2,0.4,00:02\n" + FASTAI_HEADER + "".join(FASTAI_ROWS))
    assert (epochs(log), log.train_loss.tolist()) == ([1, 2, 3, 4], [1.5, *TRAIN])


@pytest.mark.parametrize("blank", ["NA", "", "nan"])
def test_keras_validating_every_second_epoch(read, blank):
    rows = [f"{at},{1 - at / 10},{1 + at if at % 2 else blank}" for at in range(7)]
    log = read("\n".join(["epoch,loss,val_loss", *rows]))
    assert (epochs(log), log.epochs) == ([2, 4, 6], 7)
    assert (log.train_loss.tolist(), log.validation_loss.tolist()) == ([0.9, 0.7, 0.5], [2, 4, 6])


def test_a_keras_history_with_fewer_validations(read):
    log = read(json.dumps({"loss": [6, 5, 4, 3, 2, 1], "val_loss": [7, 8]}), "history.json")
    assert (epochs(log), log.train_loss.tolist()) == ([3, 6], [4, 1])


def test_hugging_face_fractions_and_a_rarely_logged_training_loss(read):
    rows = [
        {"epoch": 0, "eval_loss": 1.0, "step": 0},
        {"epoch": 0.4, "loss": 0.9, "step": 4},
        {"epoch": 0.4, "eval_loss": 0.8, "step": 4},
        {"epoch": 0.8, "eval_loss": 0.7, "step": 8},
        {"epoch": 1.2, "loss": 0.5, "step": 12},
        {"epoch": 1.2, "eval_loss": 0.6, "step": 12},
    ]
    log = read(json.dumps({"log_history": rows}), "trainer_state.json")
    assert epochs(log) == [0, 0.4, 0.8, 1.2]
    assert log.train_loss.tolist() == pytest.approx([0.9, 0.9, 0.7, 0.5])
    assert "beside 2 validations" in log.notes[0]


def test_hugging_face_validating_before_training_does_not_shift_the_epochs(read):
    rows = [{"epoch": 0, "eval_loss": 1.0, "step": 0}, *HUGGING_FACE[1:]]
    assert epochs(read(json.dumps(rows), "trainer_state.json")) == [0, 1, 2, 3]


def test_lightning_validating_twice_an_epoch(read):
    text = "epoch,step,train_loss,val_loss\n0,1,,4\n0,3,,3\n0,3,5,\n1,5,,2\n1,7,,1\n1,7,3,\n"
    assert epochs(read(text)) == [0.5, 1, 1.5, 2]


def test_steps_without_epochs(read):
    log = read("step,loss,eval_loss\n10,3,\n20,1,4\n30,1,\n40,0.5,2\n")
    assert [moment.step for moment in log.moments] == [20, 40]
    assert log.train_loss.tolist() == [2, 0.75]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("keras.csv", KERAS + "3,0.5,nan,nan\n"),
        ("overflow.csv", KERAS + "3,0.5,inf,inf\n"),
        ("commas.csv", SAME_RUN["semicolons.csv"] + "3;0,5;nan;nan\n"),
        ("pandas.csv", SAME_RUN["pandas.csv"] + "3,,\n"),
        ("before validating.csv", LIGHTNING + "3,,13,nan,\n"),
        (
            "trainer_state.json",
            json.dumps([*HUGGING_FACE[:7], {"epoch": 4, "step": 40, "loss": 0.0}]),
        ),
        ("history.json", json.dumps({"loss": [1, math.nan], "val_loss": [1, math.nan]})),
    ],
)
def test_divergence_is_not_read_as_a_blank(read, name, text):
    log = read(text, name)
    assert np.isfinite(log.train_loss).tolist() == [True] * (len(log.moments) - 1) + [False]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "epoch,loss\n0,1\n", "no validation loss in a.csv.*'loss'.*--validation"),
        ("a.csv", "x,y\n0,1\n", "no training loss in a.csv.*--train"),
        ("a.csv", "epoch,loss,val_loss\n0,1,NA\n1,1,NA\n", "'val_loss' has no values"),
        ("a.csv", "epoch,loss,val_loss\n", "'loss' has no values"),
        ("a.csv", "epoch,loss,val_loss\n0,1,2\n1,O.5,1\n", "'loss' of a.csv.*found 'O.5'"),
        ("a.csv", "epoch;loss;val_loss\n0;1,234;1,500\n1;950;990\n", "decimals or thousands"),
        ("a.csv", "", "empty"),
        ("a.log", "Starting, at last\nall is well\n", "no losses in a form.*JSON lines"),
        (
            "a.json",
            json.dumps({"loss": [1] * 24, "val_loss": [1] * 4}),
            "--validation-freq, from 5 to 6",
        ),
        ("a.json", "{'loss': [1]}", "not valid JSON"),
        ("a.json", "[1, 2]", "holds no losses"),
        ("a.json", '{"log_history": []}', "holds no losses"),
        ("a.json", '{"loss": [4, 3, 2, 1], "val_loss": [3, 2, 1]}', "4 epochs but 3 values"),
    ],
)
def test_what_cannot_be_read_is_named(read, name, text, message):
    with pytest.raises(SnugfitError, match=message):
        read(text, name)


def test_a_misnamed_column_gets_a_suggestion(read):
    with pytest.raises(SnugfitError, match="Did you mean 'val_loss'"):
        read(KERAS, validation="val_los")
    with pytest.raises(SnugfitError, match="a column each"):
        read(KERAS, validation="loss")


def test_an_accuracy_is_not_taken_for_a_loss(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text(KERAS, encoding="utf-8")
    with pytest.raises(SnugfitError, match="'accuracy' is a score"):
        read_log(path, LogOptions(train="accuracy"))


def test_interleaved_runs_are_pointed_out(tmp_path):
    path = tmp_path / "log.csv"
    rows = [f"{epoch},{1 / epoch},{run / epoch}\n" for epoch in (1, 2, 3) for run in (2, 3)]
    path.write_text("".join(["epoch,loss,val_loss\n", *rows]), encoding="utf-8")
    (note,) = read_log(path, LogOptions()).notes
    assert "several runs or folds" in note


def test_a_keras_history_takes_the_frequency_that_it_is_told(tmp_path):
    (path := tmp_path / "history.json").write_text(
        json.dumps({"loss": [1] * 24, "val_loss": [1] * 4})
    )
    assert epochs(read_log(path, LogOptions(validation_freq=5))) == [5, 10, 15, 20]


@pytest.mark.parametrize(
    "epoch",
    [
        "Epoch {n}: train loss {t}, val loss {v} (best val loss 0.01)",
        "Epoch {n}: train loss {t}, val loss {v}\nBest val loss: 0.01",
        "Epoch: 0{n}\n\tTrain Loss: {t} | Train Acc: 80%\n\t Val. Loss: {v} | Val. Acc: 75%",
        "Train Epoch: {n} [0/60 (0%)]\tLoss: {t}\n\nTest set: Average loss: {v}, Accuracy: 9/10",
        "Epoch {n}\n---\nloss: {t}  [ 6/60]\nTest Error: \n Accuracy: 70.1%, Avg loss: {v} \n",
        "EPOCH {n}:\nLOSS train {t} valid {v}",
        "epoch {n}: train {t} val {v}",
        "{{'epoch': {n}, 'train_loss': np.float64({t}), 'val_loss': np.float32({v})}}",
        "Epoch {n}/3\n5/5 - 2ms/step - loss: {t} - val_loss: {v}\n7/7 - 1ms/step - loss: 0.01",
    ],
)
def test_loops_as_people_print_them(epoch, read):
    lines = (epoch.format(n=n, t=f"0.{9 - n}", v=f"1.{n}") for n in (1, 2, 3))
    log = read("\n".join(lines), "train.log")
    assert log.train_loss.tolist() == [0.8, 0.7, 0.6]
    assert (log.validation_loss.tolist(), log.notes) == ([1.1, 1.2, 1.3], ())


def test_validation_by_epoch_beside_training_by_step(read):
    rows = [f"{at},{at},{at if at <= 3 else ''}" for at in range(1, 31)]
    log = read("\n".join(["step,loss,val_loss", *rows]))
    assert log.train_loss.tolist() == [5.5, 15.5, 25.5]
    assert log.validation_loss.tolist() == [1, 2, 3]


def test_a_whole_runs_mean_is_no_training_curve(read):
    rows = [{"epoch": at, "eval_loss": 1 / at} for at in (1, 2, 3)]
    assert read(json.dumps([*rows, {"epoch": 3, "train_loss": 0.3}]), "a.json").train_loss is None


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("epoch,train/box_loss,train/cls_loss,val/box_loss,val/cls_loss", "{},1,1,{},0"),
        ("  epoch,  train/loss,  metrics/accuracy_top1,  val/loss", "  {},  2,  0,  {}"),
    ],
)
@pytest.mark.parametrize("losses", [[0, 0, 0, 0.4], [0.9, 0, 0, 0.4], [0, 0.5, 0, 0.4, 0]])
def test_zeros_that_stand_for_no_validation(read, header, row, losses):
    log = read("\n".join([header, *(row.format(*pair) for pair in enumerate(losses, 1))]))
    validated = {at: loss for at, loss in enumerate(losses, 1) if loss}
    assert dict(zip(epochs(log), log.validation_loss, strict=True)) == validated
    assert (log.epochs, "not validated" in log.notes[0]) == (len(losses), True)


def test_a_loss_may_fall_to_zero_but_not_stay_there_from_the_start(read):
    assert read("loss,val_loss\n3,0.2\n2,0.1\n1,0\n").validation_loss.tolist() == [0.2, 0.1, 0]
    with pytest.raises(SnugfitError, match="'val_loss' has no values"):
        read("loss,val_loss\n3,0\n2,0\n1,0\n")


def test_a_restarted_count_is_given_as_the_log_has_it(read):
    last = read(SAME_RUN["fitted twice.csv"]).moments[-1]
    assert (last.epoch, last.logged_epoch) == (3, 0)
