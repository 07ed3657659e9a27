"""SetFit on the first of the encoders. Its default, every pair of texts, would take days on these
sets, so the contrastive tuning gets as many steps as the time allows. The head sees every text."""

import tempfile
import time

from datasets import Dataset
from files import JOB, seconds_left, texts_and_labels, write_answers
from setfit import SetFitModel, Trainer, TrainingArguments
from transformers import TrainerCallback

TEXTS_PER_STEP = 32
STEP_COST = 6  # of a text in a padded training step, against encoding it

texts, labels = texts_and_labels("train", "validation")
tested = texts_and_labels("test")[0]
model = SetFitModel.from_pretrained(JOB.encoders[0], device="cpu")
began = time.monotonic()
model.encode(texts[:256])
seconds_per_text = (time.monotonic() - began) / 256
reserved = seconds_per_text * (len(texts) + len(tested))
steps = (seconds_left() - reserved) / (STEP_COST * TEXTS_PER_STEP * seconds_per_text)


class StopInTime(TrainerCallback):
    def on_step_end(self, arguments, state, control, **_):
        control.should_training_stop |= seconds_left() < reserved


with tempfile.TemporaryDirectory() as scratch:
    arguments = TrainingArguments(
        output_dir=scratch,
        max_steps=max(1, int(steps)),
        num_iterations=1,
        save_strategy="no",
        report_to="none",
    )
    rows = Dataset.from_dict({"text": texts, "label": labels})
    Trainer(model=model, args=arguments, train_dataset=rows, callbacks=[StopInTime()]).train()
write_answers(model.predict(tested))
