"""AutoGluon with the time that is left as its limit. It makes its own validation split.

Texts go to `MultiModalPredictor`, which fine-tunes the last of the encoders. Texts with columns go
to `TabularPredictor`, whose best model is then trained on all rows."""

import tempfile

import pandas as pd
from files import JOB, rows_of, seconds_left, write_answers

METRIC = {"macro_f1": "f1_macro", "kappa": "quadratic_kappa"}.get(JOB.metric, JOB.metric)


def frame_of(*splits):
    frame = pd.DataFrame(rows_of(*splits))[[*JOB.texts, *JOB.columns, "label"]]
    for name in JOB.numbers:
        frame[name] = pd.to_numeric(frame[name])
    if JOB.order:
        frame["label"] = frame["label"].map(JOB.order.index)
    return frame


train, test = frame_of("train", "validation"), frame_of("test").drop(columns="label")
problem = "binary" if train["label"].nunique() == 2 else "multiclass"
with tempfile.TemporaryDirectory() as scratch:
    shared = {"label": "label", "problem_type": problem, "eval_metric": METRIC, "path": scratch}
    if JOB.columns:
        from autogluon.tabular import TabularPredictor

        predictor = TabularPredictor(**shared).fit(
            train, time_limit=seconds_left(), refit_full=True, set_best_to_refit_full=True
        )
    else:
        from autogluon.multimodal import MultiModalPredictor

        # Its defaults are for a GPU and for hours: with half precision, batches of 128 and a
        # schedule of 20 epochs, a CPU's minutes end in the warm-up. Augmenting downloads data.
        settings = {
            "model.hf_text.checkpoint_name": JOB.encoders[-1],
            "model.hf_text.text_trivial_aug_maxscale": 0,
            "optim.max_epochs": 2,
            "env.precision": 32,
            "env.batch_size": 16,
            "env.per_gpu_batch_size": 16,
            "env.num_workers": 0,
            "env.num_workers_inference": 0,
        }
        predictor = MultiModalPredictor(**shared).fit(
            train, time_limit=int(seconds_left()), hyperparameters=settings
        )
    found = predictor.predict(test)
write_answers([JOB.order[rank] for rank in found] if JOB.order else found)
