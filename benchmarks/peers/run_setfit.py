"""SetFit on the first of the encoders. Its default, every pair of texts, would take days on these
sets, so the contrastive tuning stops after 100 steps or two minutes. The head sees every text."""

import tempfile
import time

from datasets import Dataset
from files import ENCODERS, texts_and_labels, write_answers
from setfit import SetFitModel, Trainer, TrainingArguments
from transformers import TrainerCallback

STEPS, SECONDS = 100, 120  # a step has 16 pairs


class StopInTime(TrainerCallback):
    def on_train_begin(self, *_, **__):
        self.began = time.monotonic()

    def on_step_end(self, arguments, state, control, **_):
        control.should_training_stop |= time.monotonic() - self.began > SECONDS


texts, labels = texts_and_labels("train", "validation")
model = SetFitModel.from_pretrained(ENCODERS[0], device="cpu")
with tempfile.TemporaryDirectory() as scratch:
    arguments = TrainingArguments(
        output_dir=scratch, max_steps=STEPS, num_iterations=1, save_strategy="no", report_to="none"
    )
    rows = Dataset.from_dict({"text": texts, "label": labels})
    Trainer(model=model, args=arguments, train_dataset=rows, callbacks=[StopInTime()]).train()
write_answers(model.predict(texts_and_labels("test")[0]))
